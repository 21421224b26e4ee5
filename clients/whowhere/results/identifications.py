"""What the identity service says of a crop."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from whowhere.v1 import identity_pb2


@dataclass(frozen=True)
class Candidate:
    name: str
    score: float
    log_ratio: float = 0.0
    """The natural logarithm of how much likelier the crop is to show this person than a stranger."""


@dataclass(frozen=True)
class Identification:
    """`name` is None for a stranger. Candidates come best first, also for a stranger."""

    name: str | None
    candidates: tuple[Candidate, ...]
    signature: NDArray[np.float32] | None = field(default=None, compare=False, repr=False)
    """If asked for: a unit vector that no gallery affects. Crops of one person have a high dot product."""

    def to_proto(self) -> identity_pb2.Identification:
        candidates = [
            identity_pb2.Candidate(name=each.name, score=each.score, log_ratio=each.log_ratio)
            for each in self.candidates
        ]
        signature = b"" if self.signature is None else self.signature.astype("<f4").tobytes()
        return identity_pb2.Identification(name=self.name, candidates=candidates, signature=signature)

    @classmethod
    def from_proto(cls, message: identity_pb2.Identification) -> Identification:
        return cls(
            message.name or None,
            tuple(Candidate(each.name, each.score, each.log_ratio) for each in message.candidates),
            np.frombuffer(message.signature, "<f4") if message.signature else None,
        )
