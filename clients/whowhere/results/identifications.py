"""Defines what the identity service answers about a crop or a portrait."""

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
    """This is the log-likelihood ratio: ln(p(crop | this person) / p(crop | a stranger)).

    It combines the next two, if a face was found. Each of them is 0 where it has nothing to go by.
    """
    clothes_log_ratio: float = 0.0
    face_log_ratio: float = 0.0
    has_clothes: bool = True
    has_face: bool = False
    """These two say what the gallery holds of the person."""

    def to_proto(self) -> identity_pb2.Candidate:
        return identity_pb2.Candidate(**vars(self))

    @classmethod
    def from_proto(cls, message: identity_pb2.Candidate) -> Candidate:
        return cls(
            message.name,
            message.score,
            message.log_ratio,
            message.clothes_log_ratio,
            message.face_log_ratio,
            message.has_clothes,
            message.has_face,
        )


@dataclass(frozen=True)
class Face:
    """Says what the face in a picture shows by itself, whatever the clothes are."""

    weight: float
    """This runs from 0 to 1, and is lower for a face that is small or turned away."""
    is_clear: bool
    """A clear face rules out the enrolled faces that it does not match."""
    name: str | None
    others_log_ratio: float = 0.0
    """Nobody who has a face enrolled and is not a candidate has a higher `face_log_ratio` than this."""

    def to_proto(self) -> identity_pb2.Face:
        return identity_pb2.Face(**vars(self))

    @classmethod
    def from_proto(cls, message: identity_pb2.Face) -> Face:
        return cls(message.weight, message.is_clear, message.name or None, message.others_log_ratio)


@dataclass(frozen=True)
class Identification:
    """Says who a crop shows. `name` is None for a stranger. `candidates` come best first in either case."""

    name: str | None
    candidates: tuple[Candidate, ...]
    signature: Signature | None = field(default=None, compare=False, repr=False)
    """This is the crop's embedding, if it was asked for. It is a unit vector of shape (dimensions,).

    Crops of one person have a high dot product. It does not depend on the gallery.
    """
    face: Face | None = None
    """This is None unless a face was looked for and found."""
    refusal: str = ""
    """If a portrait could not be used, this says why. It then has no name, and is no stranger either."""
    face_problem: str = ""
    """If faces are enrolled but could not be used, this says why. The answer then goes by the clothes."""

    def to_proto(self) -> identity_pb2.Identification:
        return identity_pb2.Identification(
            name=self.name,
            candidates=[each.to_proto() for each in self.candidates],
            signature=signature_bytes(self.signature),
            face=self.face.to_proto() if self.face else None,
            refusal=self.refusal,
        )

    @classmethod
    def from_proto(cls, message: identity_pb2.Identification, face_problem: str = "") -> Identification:
        return cls(
            message.name or None,
            tuple(map(Candidate.from_proto, message.candidates)),
            np.frombuffer(message.signature, "<f4") if message.signature else None,
            Face.from_proto(message.face) if message.HasField("face") else None,
            message.refusal,
            face_problem,
        )
