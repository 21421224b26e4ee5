"""What the services answer. The `.proto` files give each field's unit, frame and clock."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

import numpy as np

from whowhere import limits
from whowhere.geometry import Box, Floats
from whowhere.readings import SensorKind
from whowhere.v1 import detector_pb2, gateway_pb2, identity_pb2, sensors_pb2, tracker_pb2


class Mode(enum.Enum):
    LIVE = gateway_pb2.MODE_LIVE
    REPLAY = gateway_pb2.MODE_REPLAY


class Identity(enum.Enum):
    UNDECIDED = gateway_pb2.IDENTITY_STATE_UNDECIDED
    KNOWN = gateway_pb2.IDENTITY_STATE_KNOWN
    STRANGER = gateway_pb2.IDENTITY_STATE_STRANGER


class SensorState(enum.Enum):
    OK = gateway_pb2.SENSOR_STATE_OK
    SILENT = gateway_pb2.SENSOR_STATE_SILENT
    DEGRADED = gateway_pb2.SENSOR_STATE_DEGRADED


@dataclass(frozen=True)
class Problem:
    """A reading that could not be used, or not in full."""

    sensor: str
    stamp_ns: int
    cause: str

    def to_proto(self) -> sensors_pb2.Problem:
        sensor = self.sensor[: limits.NAME_CHARACTERS]
        return sensors_pb2.Problem(sensor=sensor, stamp_ns=self.stamp_ns, cause=self.cause)

    @classmethod
    def from_proto(cls, message: sensors_pb2.Problem) -> Problem:
        return cls(message.sensor, message.stamp_ns, message.cause)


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


@dataclass(frozen=True)
class Person:
    """`name` is None unless `identity` is KNOWN."""

    track: Track
    identity: Identity = Identity.UNDECIDED
    name: str | None = None
    confidence: float = 0.0

    def to_proto(self) -> gateway_pb2.Person:
        return gateway_pb2.Person(
            track=self.track.to_proto(),
            identity=self.identity.value,
            name=self.name,
            confidence=self.confidence,
        )

    @classmethod
    def from_proto(cls, message: gateway_pb2.Person) -> Person:
        track = Track.from_proto(message.track)
        return cls(track, Identity(message.identity), message.name or None, message.confidence)


@dataclass(frozen=True)
class SensorStatus:
    sensor: str
    kind: SensorKind
    state: SensorState
    age_s: float | None
    cause: str = ""

    def to_proto(self) -> gateway_pb2.SensorStatus:
        return gateway_pb2.SensorStatus(
            sensor=self.sensor,
            kind=self.kind.value,
            state=self.state.value,
            age_s=self.age_s,
            cause=self.cause,
        )

    @classmethod
    def from_proto(cls, message: gateway_pb2.SensorStatus) -> SensorStatus:
        age = message.age_s if message.HasField("age_s") else None
        return cls(message.sensor, SensorKind(message.kind), SensorState(message.state), age, message.cause)


@dataclass(frozen=True)
class People:
    """Who is where at one moment. When `blind`, an empty `people` does not mean that nobody is there."""

    robot: str
    stream_id: str
    mode: Mode
    stamp_ns: int
    frame: str
    people: tuple[Person, ...]
    blind: bool
    sensors: tuple[SensorStatus, ...]
    image_stamp_ns: int | None

    def to_proto(self) -> gateway_pb2.People:
        return gateway_pb2.People(
            robot=self.robot,
            stream_id=self.stream_id,
            mode=self.mode.value,
            stamp_ns=self.stamp_ns,
            frame=self.frame,
            people=[person.to_proto() for person in self.people],
            blind=self.blind,
            sensors=[sensor.to_proto() for sensor in self.sensors],
            image_stamp_ns=self.image_stamp_ns,
        )

    @classmethod
    def from_proto(cls, message: gateway_pb2.People) -> People:
        return cls(
            message.robot,
            message.stream_id,
            Mode(message.mode),
            message.stamp_ns,
            message.frame,
            tuple(map(Person.from_proto, message.people)),
            message.blind,
            tuple(map(SensorStatus.from_proto, message.sensors)),
            message.image_stamp_ns if message.HasField("image_stamp_ns") else None,
        )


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
