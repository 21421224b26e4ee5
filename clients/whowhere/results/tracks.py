"""Defines what the tracker answers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from whowhere.faults import Fault
from whowhere.geometry import Box, Floats, Transform
from whowhere.prediction import WALKING_PROCESS_NOISE, Prediction, constant_velocity
from whowhere.v1 import tracker_pb2


@dataclass(frozen=True)
class Motion:
    """Gives a track's position in metres and its velocity in metres a second.

    Both are in the frame, and at the stamp, of the enclosing result. `covariance` is the (4, 4) covariance of
    (x, y, vx, vy).
    """

    x: float
    y: float
    vx: float
    vy: float
    covariance: Floats = field(repr=False, compare=False)

    def position_after(self, seconds: float) -> tuple[float, float]:
        """Predict x and y after this many seconds, at constant velocity."""
        return self.x + self.vx * seconds, self.y + self.vy * seconds

    def predict(self, seconds: float, process_noise: float = WALKING_PROCESS_NOISE) -> Prediction:
        """Predict the same position with its uncertainty. `process_noise` is in m²/s³."""
        state = np.array([self.x, self.y, self.vx, self.vy])
        return constant_velocity(state, self.covariance, seconds, process_noise)

    def to_proto(self) -> tracker_pb2.Motion:
        covariance = self.covariance.astype("<f8", copy=False).tobytes()
        return tracker_pb2.Motion(x=self.x, y=self.y, vx=self.vx, vy=self.vy, covariance=covariance)

    @classmethod
    def from_proto(cls, message: tracker_pb2.Motion) -> Motion:
        covariance = np.frombuffer(message.covariance, "<f8").reshape(4, 4)
        return cls(message.x, message.y, message.vx, message.vy, covariance)


@dataclass(frozen=True)
class Track:
    """Describes one tracked person. A stream never uses a `number` twice.

    `seen` is False while the track is only predicted. `motion` is None in the frame "image", and `box` is
    None unless the first camera sees the person. `probability` is how likely it is that this is a person.
    `sensors` names the sensors that found them in the last second.
    """

    number: int
    seen: bool
    motion: Motion | None = None
    box: Box | None = None
    probability: float = 1.0
    sensors: tuple[str, ...] = ()
    boxes: Mapping[str, Box] = field(default_factory=dict, hash=False)
    """In the gateway's results, this has their box in each camera that sees them, by the camera's name."""

    def to_proto(self) -> tracker_pb2.Track:
        return tracker_pb2.Track(
            number=self.number,
            seen=self.seen,
            motion=self.motion.to_proto() if self.motion else None,
            box=self.box.to_proto() if self.box else None,
            probability=self.probability,
            sensors=self.sensors,
            boxes=[
                tracker_pb2.CameraBox(camera=name, box=box.to_proto()) for name, box in self.boxes.items()
            ],
        )

    @classmethod
    def from_proto(cls, message: tracker_pb2.Track) -> Track:
        return cls(
            message.number,
            message.seen,
            Motion.from_proto(message.motion) if message.HasField("motion") else None,
            Box.from_proto(message.box) if message.HasField("box") else None,
            message.probability,
            tuple(message.sensors),
            {each.camera: Box.from_proto(each.box) for each in message.boxes},
        )


@dataclass(frozen=True)
class Tracks:
    """Holds the tracks after one reading, in the coordinate frame that `frame` names.

    `stamp_ns` is the reading's stamp, in nanoseconds on the robot's clock. `matches` gives, for each
    observation or box in the request, the number of the track that took it, or 0. `doubtful` counts
    the tentative tracks in a camera's last coverage, which are neither reported nor ruled out.
    """

    stamp_ns: int
    frame: str
    tracks: tuple[Track, ...]
    matches: tuple[int, ...] = ()
    doubtful: int = 0
    drift: Transform | None = None
    """This is how much the error of an estimated pose grew since the last scan, if scan matching found it."""
    faults: tuple[Fault, ...] = ()
    range_detections: Floats | None = field(default=None, repr=False, compare=False)
    """For a scan, these are the possible people in that scan alone, which no camera has influenced.

    The shape is (n, 4): x and y in metres, the probability of a person, and the novelty. That runs from -1,
    for something that has stood there a while, to 1, for something that has just come into free space.
    """
    doubtful_cameras: tuple[str, ...] = ()
    """These are the cameras in whose last coverage the `doubtful` tracks are."""

    def to_proto(self) -> tracker_pb2.Tracks:
        detections = self.range_detections
        return tracker_pb2.Tracks(
            stamp_ns=self.stamp_ns,
            frame=self.frame,
            tracks=[track.to_proto() for track in self.tracks],
            matches=self.matches,
            doubtful=self.doubtful,
            doubtful_cameras=self.doubtful_cameras,
            drift=self.drift.to_proto() if self.drift else None,
            faults=[fault.to_proto() for fault in self.faults],
            range_detections=None if detections is None else detections.astype("<f8", copy=False).tobytes(),
        )

    @classmethod
    def from_proto(cls, message: tracker_pb2.Tracks) -> Tracks:
        tracks = tuple(map(Track.from_proto, message.tracks))
        has_detections = message.HasField("range_detections")
        return cls(
            message.stamp_ns,
            message.frame,
            tracks,
            tuple(message.matches),
            message.doubtful,
            Transform.from_field(message, "drift", "the drift"),
            tuple(map(Fault.from_proto, message.faults)),
            np.frombuffer(message.range_detections, "<f8").reshape(-1, 4) if has_detections else None,
            tuple(message.doubtful_cameras),
        )
