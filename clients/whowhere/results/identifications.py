"""What the identity service says of a crop."""

from __future__ import annotations

from dataclasses import dataclass

from whowhere.v1 import identity_pb2


@dataclass(frozen=True)
class Candidate:
    name: str
    score: float


@dataclass(frozen=True)
class Identification:
    """`name` is None for a stranger. Candidates come best first, also for a stranger."""

    name: str | None
    candidates: tuple[Candidate, ...]

    def to_proto(self) -> identity_pb2.Identification:
        candidates = [identity_pb2.Candidate(name=each.name, score=each.score) for each in self.candidates]
        return identity_pb2.Identification(name=self.name, candidates=candidates)

    @classmethod
    def from_proto(cls, message: identity_pb2.Identification) -> Identification:
        return cls(
            message.name or None, tuple(Candidate(each.name, each.score) for each in message.candidates)
        )
