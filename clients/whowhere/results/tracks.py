"""What the tracker answers."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from whowhere.geometry import Box, Floats
from whowhere.v1 import tracker_pb2


@dataclass(frozen=True)
class Motion:
    """Metres and metres a second, with the 4x4 covariance of (x, y, vx, vy)."""

    x: float
    y: float
    vx: float
    vy: float
    covariance: Floats = field(repr=False, compare=False)

    def position_after(self, seconds: float) -> tuple[float, float]:
        return self.x + self.vx * seconds, self.y + self.vy * seconds

    def to_proto(self) -> tracker_pb2.Motion:
        covariance = self.covariance.astype("<f8", copy=False).tobytes()
        return tracker_pb2.Motion(x=self.x, y=self.y, vx=self.vx, vy=self.vy, covariance=covariance)

    @classmethod
    def from_proto(cls, message: tracker_pb2.Motion) -> Motion:
        covariance = np.frombuffer(message.covariance, "<f8").reshape(4, 4)
        return cls(message.x, message.y, message.vx, message.vy, covariance)


@dataclass(frozen=True)
class Track:
    """`seen` is false while the track is only predicted. In the frame "image" there is no `motion`."""

    number: int
    seen: bool
    motion: Motion | None = None
    box: Box | None = None

    def to_proto(self) -> tracker_pb2.Track:
        return tracker_pb2.Track(
            number=self.number,
            seen=self.seen,
            motion=self.motion.to_proto() if self.motion else None,
            box=self.box.to_proto() if self.box else None,
        )

    @classmethod
    def from_proto(cls, message: tracker_pb2.Track) -> Track:
        return cls(
            message.number,
            message.seen,
            Motion.from_proto(message.motion) if message.HasField("motion") else None,
            Box.from_proto(message.box) if message.HasField("box") else None,
        )


@dataclass(frozen=True)
class Tracks:
    stamp_ns: int
    frame: str
    tracks: tuple[Track, ...]

    def to_proto(self) -> tracker_pb2.Tracks:
        tracks = [track.to_proto() for track in self.tracks]
        return tracker_pb2.Tracks(stamp_ns=self.stamp_ns, frame=self.frame, tracks=tracks)

    @classmethod
    def from_proto(cls, message: tracker_pb2.Tracks) -> Tracks:
        return cls(message.stamp_ns, message.frame, tuple(map(Track.from_proto, message.tracks)))
