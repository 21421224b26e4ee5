"""Defines what the gateway answers."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from whowhere.enums import OpenEnum
from whowhere.faults import Fault
from whowhere.geometry import Transform
from whowhere.readings import SensorKind
from whowhere.results.tracks import Track
from whowhere.v1 import gateway_pb2


class Mode(OpenEnum):
    """Says how a stream is scheduled. LIVE drops old readings to keep up, and REPLAY drops none."""

    LIVE = gateway_pb2.MODE_LIVE
    REPLAY = gateway_pb2.MODE_REPLAY


class Identity(enum.Enum):
    """Says what the gateway has decided about who a track is.

    KNOWN is an enrolled person, and STRANGER is somebody who is not enrolled. UNDECIDED claims neither. A
    state that this release does not know also reads as UNDECIDED.
    """

    UNDECIDED = gateway_pb2.IDENTITY_STATE_UNDECIDED
    KNOWN = gateway_pb2.IDENTITY_STATE_KNOWN
    STRANGER = gateway_pb2.IDENTITY_STATE_STRANGER

    @classmethod
    def _missing_(cls, value: object) -> Identity | None:
        # A state that this release does not know tells it nothing about who the person is.
        return cls.UNDECIDED if isinstance(value, int) else None


class SensorState(OpenEnum):
    """Says whether a sensor works. SILENT sends nothing usable, and DEGRADED cannot be used in full."""

    OK = gateway_pb2.SENSOR_STATE_OK
    SILENT = gateway_pb2.SENSOR_STATE_SILENT
    DEGRADED = gateway_pb2.SENSOR_STATE_DEGRADED


@dataclass(frozen=True)
class Person:
    """Joins a track with who it is.

    `name` is None unless `identity` is KNOWN. `confidence` is the probability of the identity and the name,
    and is 0 while undecided.

    `label` is an anonymous key, such as "person 3", for anybody with no name, whether stranger or undecided.
    It follows the person: it comes back with them, and moves when tracks swap. It is empty before their first
    clear crop, and while the gateway is in doubt about who is on the track. No two people have the same one.
    """

    track: Track
    identity: Identity = Identity.UNDECIDED
    name: str | None = None
    confidence: float = 0.0
    label: str = ""
    areas: tuple[str, ...] = ()
    """These name the site's areas that the person is in."""

    def to_proto(self) -> gateway_pb2.Person:
        return gateway_pb2.Person(
            track=self.track.to_proto(),
            identity=self.identity.value,
            name=self.name,
            confidence=self.confidence,
            label=self.label,
            areas=self.areas,
        )

    @classmethod
    def from_proto(cls, message: gateway_pb2.Person) -> Person:
        track, identity = Track.from_proto(message.track), Identity(message.identity)
        if identity is Identity.UNDECIDED:
            # A newer gateway may send a name with a new state, but it is then not a known person's name.
            return cls(track, label=message.label, areas=tuple(message.areas))
        return cls(
            track, identity, message.name or None, message.confidence, message.label, tuple(message.areas)
        )


@dataclass(frozen=True)
class SensorStatus:
    """Reports on one sensor.

    `age_s` is the time in seconds since its last usable reading, or None if there has been none. It is on the
    gateway's clock when live, and on the robot's in a replay. `cause` says why the sensor is degraded.
    """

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
    """Says who is where at one moment. If `blind`, an empty `people` does not mean that nobody is there.

    Positions are in the coordinate frame that `frame` names. `base` is the robot's base frame in that frame,
    and `map` is that frame in the map frame, where they are known. A track's `box` is in the first camera's
    colour image with the stamp `image_stamp_ns`. All stamps are nanoseconds on the robot's clock. `degraded`
    names the services that do not answer just now.
    """

    robot: str
    stream_id: str
    mode: Mode
    stamp_ns: int
    frame: str
    people: tuple[Person, ...]
    blind: bool
    sensors: tuple[SensorStatus, ...]
    image_stamp_ns: int | None
    degraded: tuple[str, ...] = ()
    base: Transform | None = None
    map: Transform | None = None
    faults: tuple[Fault, ...] = ()
    """These say what is wrong with the sensors, clocks, odometry or set-up just now."""
    image_stamps_ns: Mapping[str, int] = field(default_factory=dict, hash=False)
    """These are the stamps of the images that the tracks' `boxes` are in, by the camera's name."""
    map_name: str = ""
    """This names the site's map that the robot says it is on."""

    @property
    def cameras(self) -> tuple[str, ...]:
        """Return the names of the robot's colour cameras, starting with the first."""
        return tuple(status.sensor for status in self.sensors if status.kind is SensorKind.COLOR)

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
            degraded=self.degraded,
            base=self.base.to_proto() if self.base else None,
            map=self.map.to_proto() if self.map else None,
            faults=[fault.to_proto() for fault in self.faults],
            map_name=self.map_name,
            images=[
                gateway_pb2.CameraImage(camera=name, stamp_ns=stamp_ns)
                for name, stamp_ns in self.image_stamps_ns.items()
            ],
        )

    @classmethod
    def from_proto(cls, message: gateway_pb2.People) -> People:
        return cls(
            message.robot,
            message.stream_id,
            Mode(message.mode or gateway_pb2.MODE_LIVE),
            message.stamp_ns,
            message.frame,
            tuple(map(Person.from_proto, message.people)),
            message.blind,
            tuple(map(SensorStatus.from_proto, message.sensors)),
            message.image_stamp_ns if message.HasField("image_stamp_ns") else None,
            tuple(message.degraded),
            Transform.from_field(message, "base", "the base"),
            Transform.from_field(message, "map", "the map pose"),
            tuple(map(Fault.from_proto, message.faults)),
            {each.camera: each.stamp_ns for each in message.images},
            message.map_name,
        )
