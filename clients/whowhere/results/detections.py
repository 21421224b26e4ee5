"""Defines what the detector answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from whowhere.geometry import Box
from whowhere.results.problems import Problem
from whowhere.v1 import detector_pb2

LIKELY = 0.5
"""A detection with at least this score counts as a person."""


class Position(NamedTuple):
    """Gives the centre of a person's body, in metres.

    It is in the robot's base frame if the cameras' mounts were given, and otherwise in the optical frame.
    `deviation` is the standard deviation along the camera's ray, in metres.
    """

    x: float
    y: float
    z: float
    deviation: float

    def to_proto(self) -> detector_pb2.Position:
        return detector_pb2.Position(**self._asdict())

    @classmethod
    def from_proto(cls, message: detector_pb2.Position) -> Position:
        return cls(message.x, message.y, message.z, message.deviation)


class Evidence(NamedTuple):
    """Splits a score by sensor, into natural log-odds that add up to the score's logit.

    A part above 0 speaks for a person. It is None if that sensor was not given, or does not see the place.
    """

    color: float | None = None
    depth: float | None = None
    thermal: float | None = None

    def parts(self) -> dict[str, float]:
        """Return the parts that are not None, by the sensor's kind."""
        return {sensor: part for sensor, part in self._asdict().items() if part is not None}

    def to_proto(self) -> detector_pb2.Evidence:
        return detector_pb2.Evidence(**self.parts())

    @classmethod
    def from_proto(cls, message: detector_pb2.Evidence) -> Evidence:
        return cls(**{sensor.name: part for sensor, part in message.ListFields()})


@dataclass(frozen=True)
class Detection:
    """Describes one possible person in an image.

    `box` is in the pixels of the first image given, in the order colour, depth, thermal. `score` is the
    probability that it is a person. `position` is known only where depth and intrinsics give it.
    """

    box: Box
    score: float
    position: Position | None = None
    evidence: Evidence = field(default_factory=Evidence)

    def to_proto(self) -> detector_pb2.Detection:
        return detector_pb2.Detection(
            box=self.box.to_proto(),
            score=self.score,
            position=self.position.to_proto() if self.position else None,
            evidence=self.evidence.to_proto(),
        )

    @classmethod
    def from_proto(cls, message: detector_pb2.Detection) -> Detection:
        position = Position.from_proto(message.position) if message.HasField("position") else None
        return cls(
            Box.from_proto(message.box), message.score, position, Evidence.from_proto(message.evidence)
        )


@dataclass(frozen=True)
class Detections:
    """Lists the people in one moment's images, best first, including unlikely ones.

    `score` is the probability that somebody is present, and `count` is the number of likely people. `blind`
    means that an empty `people` proves nothing: no sensor could have seen anybody, or no background fits the
    view.
    """

    present: bool
    people: tuple[Detection, ...] = ()
    blind: bool = False
    count: int = 0
    score: float = 0.0
    evidence: Evidence = field(default_factory=Evidence)
    problems: tuple[Problem, ...] = ()
    """Each names an image that `skip_invalid_images` left out, by the sensor "depth" or "thermal"."""

    def to_proto(self) -> detector_pb2.Detections:
        return detector_pb2.Detections(
            present=self.present,
            people=[found.to_proto() for found in self.people],
            blind=self.blind,
            count=self.count,
            score=self.score,
            evidence=self.evidence.to_proto(),
            problems=[problem.to_proto() for problem in self.problems],
        )

    @classmethod
    def from_proto(cls, message: detector_pb2.Detections) -> Detections:
        people = tuple(map(Detection.from_proto, message.people))
        evidence = Evidence.from_proto(message.evidence)
        problems = tuple(map(Problem.from_proto, message.problems))
        return cls(message.present, people, message.blind, message.count, message.score, evidence, problems)
