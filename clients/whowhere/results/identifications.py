"""Defines what the identity service answers about a crop."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from whowhere.v1 import identity_pb2

Signature = NDArray[np.float32]
"""A person's appearance, as a vector of shape (dimensions,)."""


def signature_bytes(signature: Signature | None) -> bytes:
    """Encode a signature as little-endian float32. With no signature, the result is empty."""
    return b"" if signature is None else np.asarray(signature, "<f4").tobytes()


@dataclass(frozen=True)
class Candidate:
    """Rates how much a crop resembles one enrolled person. `score` is from 0 to 1, but is no probability."""

    name: str
    score: float
    log_ratio: float = 0.0
    """This is the log-likelihood ratio: ln(p(crop | this person) / p(crop | a stranger))."""


@dataclass(frozen=True)
class Identification:
    """Says who a crop shows. `name` is None for a stranger. `candidates` come best first in either case."""

    name: str | None
    candidates: tuple[Candidate, ...]
    signature: Signature | None = field(default=None, compare=False, repr=False)
    """This is the crop's embedding, if it was asked for. It is a unit vector of shape (dimensions,).

    Crops of one person have a high dot product. It does not depend on the gallery.
    """

    def to_proto(self) -> identity_pb2.Identification:
        candidates = [
            identity_pb2.Candidate(name=each.name, score=each.score, log_ratio=each.log_ratio)
            for each in self.candidates
        ]
        signature = signature_bytes(self.signature)
        return identity_pb2.Identification(name=self.name, candidates=candidates, signature=signature)

    @classmethod
    def from_proto(cls, message: identity_pb2.Identification) -> Identification:
        return cls(
            message.name or None,
            tuple(Candidate(each.name, each.score, each.log_ratio) for each in message.candidates),
            np.frombuffer(message.signature, "<f4") if message.signature else None,
        )
