"""What the detector answers."""

from __future__ import annotations

from dataclasses import dataclass

from whowhere.geometry import Box
from whowhere.v1 import detector_pb2


@dataclass(frozen=True)
class Detection:
    box: Box
    score: float


@dataclass(frozen=True)
class Detections:
    """The people in one frame, best first. `blind` while no background fits the view."""

    present: bool
    people: tuple[Detection, ...] = ()
    blind: bool = False

    def to_proto(self) -> detector_pb2.Detections:
        people = [
            detector_pb2.Detection(box=found.box.to_proto(), score=found.score) for found in self.people
        ]
        return detector_pb2.Detections(present=self.present, people=people, blind=self.blind)

    @classmethod
    def from_proto(cls, message: detector_pb2.Detections) -> Detections:
        people = tuple(Detection(Box.from_proto(found.box), found.score) for found in message.people)
        return cls(message.present, people, message.blind)
