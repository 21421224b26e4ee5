"""The tracker's client sends scans, observations or image boxes, and gets tracks.

Stamps are nanoseconds on the robot's clock.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.geometry import Box, Transform
from whowhere.readings import IMAGE_FRAME, Scan, checked_frame
from whowhere.results import Problem, Tracks
from whowhere.results.identifications import Signature, signature_bytes
from whowhere.results.problems import unrecognized_answer
from whowhere.transport import Client
from whowhere.v1 import sensors_pb2, tracker_pb2, tracker_pb2_grpc

# A coordinate or covariance of this size is refused. No map is that large, and smaller values cannot
# overflow in the tracker's arithmetic.
_MAX_MAGNITUDE = 1e8
_MAX_SIGNATURE_LENGTH = 4096


def _checked_signature(data: bytes) -> Signature | None:
    """Return a request's signature as a unit vector, or None if it is empty."""
    if not data:
        return None
    limits.at_most(_MAX_SIGNATURE_LENGTH, len(data) // 4, "numbers in a signature")
    values = np.frombuffer(data, "<f4", len(data) // 4)
    if len(data) % 4 or not 1e-6 < np.abs(values).max() < _MAX_MAGNITUDE:
        raise InvalidInputError("a signature must be finite float32 values that are not all zero")
    return np.asarray(values / np.linalg.norm(values))


def _checked_box(message: sensors_pb2.Box) -> Box:
    box = Box.from_proto(message)
    if not (min(box.width, box.height) >= 1 and all(abs(edge) < 1e6 for edge in box)):
        raise InvalidInputError("a box must be finite, and at least a pixel wide and high")
    return box


@dataclass(frozen=True)
class PlacedScan:
    """Holds a scan together with the laser's pose at the scan's stamp.

    `frame` names the coordinate frame to track in, and `laser` is the laser frame in it. `map` is that frame
    in the map frame, if the robot is localised.
    """

    scan: Scan
    frame: str
    laser: Transform
    map: Transform | None = None
    is_estimate: bool = False
    """Set this if no odometry lies near the stamp. The tracker then checks `laser` by scan matching."""
    frame_is_on_robot: bool = False
    """Set this if `frame` moves with the robot, for lack of odometry. The laser's own frame implies it."""

    @property
    def stamp_ns(self) -> int:
        return self.scan.stamp_ns

    def to_request(self) -> tracker_pb2.TrackRequest:
        placed = tracker_pb2.PlacedScan(
            scan=self.scan.to_proto(),
            frame=self.frame,
            laser=self.laser.to_proto(),
            map=self.map.to_proto() if self.map else None,
            is_estimate=self.is_estimate,
            frame_is_on_robot=self.frame_is_on_robot,
        )
        return tracker_pb2.TrackRequest(scan=placed)

    @classmethod
    def from_proto(cls, message: tracker_pb2.PlacedScan) -> PlacedScan:
        scan = Scan.from_proto(message.scan)
        frame = checked_frame(message.frame or scan.sensor)
        laser = Transform.from_field(message, "laser", "the laser's pose") or Transform()
        in_map = Transform.from_field(message, "map", "the map pose")
        is_on_robot = message.frame_is_on_robot or not message.HasField("laser") or frame == scan.sensor
        return cls(scan, frame, laser, in_map, message.is_estimate, is_on_robot)


@dataclass(frozen=True)
class Observation:
    """Gives one person's position on the floor, as a sensor measured it.

    `x` and `y` are metres in the frame of the enclosing `Observations`. `xx`, `xy` and `yy` are their
    covariance, in square metres. `probability` is how likely it is that this is a person. A `signature`
    helps the tracker to tell people apart who are near each other.
    """

    x: float
    y: float
    xx: float
    xy: float
    yy: float
    probability: float
    signature: Signature | None = field(default=None, compare=False, repr=False)

    def to_proto(self) -> tracker_pb2.Observation:
        return tracker_pb2.Observation(
            x=self.x,
            y=self.y,
            xx=self.xx,
            xy=self.xy,
            yy=self.yy,
            probability=self.probability,
            signature=signature_bytes(self.signature),
        )

    @classmethod
    def from_proto(cls, message: tracker_pb2.Observation) -> Observation:
        values = x, y, xx, xy, yy = message.x, message.y, message.xx, message.xy, message.yy
        if not all(abs(value) < _MAX_MAGNITUDE for value in values):
            raise InvalidInputError(f"an observation holds NaN, infinity or a value past {_MAX_MAGNITUDE:g}")
        if xx <= 0 or xx * yy <= xy * xy:
            raise InvalidInputError("an observation's covariance must be positive definite")
        if not 0 <= message.probability <= 1:
            raise InvalidInputError("an observation's probability must lie from 0 to 1")
        return cls(x, y, xx, xy, yy, message.probability, _checked_signature(message.signature))


@dataclass(frozen=True)
class Coverage:
    """Describes the sector of the floor in which a sensor would have found a person.

    The sensor is at `x` and `y` metres in the frame of the enclosing `Observations`. The sector spans
    `half_angle` radians to each side of `heading`, and reaches from `near` to `far` metres.
    """

    x: float
    y: float
    heading: float
    half_angle: float
    near: float
    far: float

    def to_proto(self) -> tracker_pb2.Coverage:
        return tracker_pb2.Coverage(**vars(self))

    @classmethod
    def from_proto(cls, message: tracker_pb2.Coverage) -> Coverage:
        if not all(abs(value) < _MAX_MAGNITUDE for value in (message.x, message.y, message.heading)):
            raise InvalidInputError(f"the coverage holds NaN, infinity or a value past {_MAX_MAGNITUDE:g}")
        if not (0 <= message.half_angle <= math.tau and 0 <= message.near <= message.far):
            raise InvalidInputError("the coverage needs a half angle in radians, and 0 <= near <= far")
        return cls(message.x, message.y, message.heading, message.half_angle, message.near, message.far)


@dataclass(frozen=True)
class Observations:
    """Holds the people that a sensor other than a laser found at one moment.

    `frame` names the coordinate frame to track in, and `map` is that frame in the map frame. Without
    `coverage`, finding nobody is no evidence against a track.
    """

    stamp_ns: int
    frame: str
    people: Sequence[Observation]
    sensor: str
    coverage: Coverage | None = None
    map: Transform | None = None

    def to_request(self) -> tracker_pb2.TrackRequest:
        message = tracker_pb2.Observations(
            sensor=self.sensor,
            stamp_ns=self.stamp_ns,
            frame=self.frame,
            people=[person.to_proto() for person in self.people],
            coverage=self.coverage.to_proto() if self.coverage else None,
            map=self.map.to_proto() if self.map else None,
        )
        return tracker_pb2.TrackRequest(observations=message)

    @classmethod
    def from_proto(cls, message: tracker_pb2.Observations) -> Observations:
        limits.at_most(limits.TRACKS, len(message.people), "observations")
        return cls(
            message.stamp_ns,
            checked_frame(message.frame),
            [Observation.from_proto(person) for person in message.people],
            limits.checked_name(message.sensor, "the sensor's name"),
            Coverage.from_proto(message.coverage) if message.HasField("coverage") else None,
            Transform.from_field(message, "map", "the map pose"),
        )


class ImageMotion(NamedTuple):
    """Says how the background has moved between two images, because the camera has.

    A point is scaled, and rotated by `rotation` radians from x towards y, about the image's top left corner.
    It is then shifted by `x` and `y` pixels.
    """

    scale: float = 1.0
    rotation: float = 0.0
    x: float = 0.0
    y: float = 0.0

    def to_proto(self) -> tracker_pb2.ImageMotion:
        return tracker_pb2.ImageMotion(**self._asdict())

    @classmethod
    def from_proto(cls, message: tracker_pb2.ImageMotion) -> ImageMotion:
        motion = cls(message.scale, message.rotation, message.x, message.y)
        if not (0.5 <= motion.scale <= 2 and all(abs(value) < 1e6 for value in motion)):
            raise InvalidInputError("the camera's motion must be finite, with a scale from 0.5 to 2")
        return motion


@dataclass(frozen=True)
class ImageBoxes:
    """Holds the people found in one image of an uncalibrated camera. They are tracked in pixels.

    `scores` and `signatures` are either empty, or have one entry for each box. A score is the probability
    that the box is a person. `camera_motion` is the motion since the last image, if the camera moves.
    `followed` has the boxes to which optical flow has carried some tracks since then, by their numbers.
    """

    stamp_ns: int
    boxes: Sequence[Box]
    sensor: str = "color"
    scores: Sequence[float] = ()
    signatures: Sequence[Signature | None] = field(default=(), compare=False, repr=False)
    camera_motion: ImageMotion | None = None
    followed: Mapping[int, Box] = field(default_factory=dict, hash=False)

    frame = IMAGE_FRAME

    def to_request(self) -> tracker_pb2.TrackRequest:
        message = tracker_pb2.ImageBoxes(
            sensor=self.sensor,
            stamp_ns=self.stamp_ns,
            boxes=[box.to_proto() for box in self.boxes],
            scores=self.scores,
            signatures=map(signature_bytes, self.signatures),
            camera_motion=self.camera_motion.to_proto() if self.camera_motion else None,
            followed={number: box.to_proto() for number, box in self.followed.items()},
        )
        return tracker_pb2.TrackRequest(boxes=message)

    @classmethod
    def from_proto(cls, message: tracker_pb2.ImageBoxes) -> ImageBoxes:
        limits.at_most(limits.TRACKS, max(len(message.boxes), len(message.followed)), "boxes")
        boxes = list(map(_checked_box, message.boxes))
        followed = {number: _checked_box(box) for number, box in message.followed.items()}
        if not {len(message.scores), len(message.signatures)} <= {0, len(boxes)}:
            raise InvalidInputError("scores and signatures must be given for every box, or for none")
        if not all(0 <= score <= 1 for score in message.scores):
            raise InvalidInputError("a box's score must lie from 0 to 1")
        signatures = [_checked_signature(each) for each in message.signatures]
        motion = ImageMotion.from_proto(message.camera_motion) if message.HasField("camera_motion") else None
        return cls(
            message.stamp_ns, boxes, message.sensor, tuple(message.scores), signatures, motion, followed
        )


def outcome(response: tracker_pb2.TrackResponse) -> Tracks | Problem:
    """Return the tracks or the problem in one answer of `Track`."""
    if response.HasField("tracks"):
        return Tracks.from_proto(response.tracks)
    if response.HasField("problem"):
        return Problem.from_proto(response.problem)
    return unrecognized_answer("tracker")


class TrackerClient(Client):
    """Calls the tracker service, which follows people over time."""

    service = "tracker"

    def track(
        self, readings: Iterable[Scan | PlacedScan | Observations | ImageBoxes]
    ) -> Iterator[Tracks | Problem]:
        """Yield one answer for each reading, in order. A plain `Scan` is tracked in its laser's frame."""
        placed = (
            PlacedScan(each, each.sensor, Transform()) if isinstance(each, Scan) else each
            for each in readings
        )
        requests = (each.to_request() for each in placed)
        return map(outcome, self._exchange(tracker_pb2_grpc.TrackerStub(self._channel).Track, requests))
