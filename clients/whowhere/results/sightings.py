"""Defines the records of where people were seen, and of what happened to their tracks."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from whowhere.enums import OpenEnum
from whowhere.v1 import identity_pb2


@dataclass(frozen=True)
class Sighting:
    """Records a track at one moment.

    `stamp_ns` is nanoseconds on the robot's clock. `unix_ns` is nanoseconds since 1970 UTC, on the gateway's
    clock or, in a replay, the recording's. `x` and `y` are metres in the coordinate frame that `frame` names.
    They are None in the frame "image". `map` names the site's map that the robot was on, and `areas` those
    that the person was in.
    """

    robot: str
    stream_id: str
    track: int
    stamp_ns: int
    name: str | None = None
    label: str = ""
    confidence: float = 0.0
    frame: str = ""
    x: float | None = None
    y: float | None = None
    unix_ns: int = 0
    map: str = ""
    areas: tuple[str, ...] = ()
    is_stranger: bool = False

    def to_proto(self) -> identity_pb2.Sighting:
        return identity_pb2.Sighting(**asdict(self))

    @classmethod
    def from_proto(cls, message: identity_pb2.Sighting) -> Sighting:
        return cls(
            message.robot,
            message.stream_id,
            message.track,
            message.stamp_ns,
            message.name or None,
            message.label,
            message.confidence,
            message.frame,
            message.x if message.HasField("x") else None,
            message.y if message.HasField("y") else None,
            message.unix_ns,
            message.map,
            tuple(message.areas),
            message.is_stranger,
        )


class EventKind(OpenEnum):
    """Says what happened to a track or to a robot. `identity.proto` describes each kind."""

    APPEARED = identity_pb2.EVENT_KIND_APPEARED
    IDENTIFIED = identity_pb2.EVENT_KIND_IDENTIFIED
    STRANGER = identity_pb2.EVENT_KIND_STRANGER
    LEFT = identity_pb2.EVENT_KIND_LEFT
    UNIDENTIFIED = identity_pb2.EVENT_KIND_UNIDENTIFIED
    ENTERED = identity_pb2.EVENT_KIND_ENTERED
    EXITED = identity_pb2.EVENT_KIND_EXITED
    LINGERING = identity_pb2.EVENT_KIND_LINGERING
    ROBOT_ONLINE = identity_pb2.EVENT_KIND_ROBOT_ONLINE
    ROBOT_OFFLINE = identity_pb2.EVENT_KIND_ROBOT_OFFLINE
    ROBOT_BLIND = identity_pb2.EVENT_KIND_ROBOT_BLIND
    ROBOT_SEEING = identity_pb2.EVENT_KIND_ROBOT_SEEING


@dataclass(frozen=True)
class Event:
    """Records what happened to a track. Give its `cursor` to `IdentityClient.events` to go on after it.

    In an event about a robot, the sighting has the robot, its map and the time, and its `track` is 0.
    """

    kind: EventKind
    sighting: Sighting
    cursor: int = 0
    area: str = ""
    """This names the area that was entered, exited or lingered in."""
    duration_s: float = 0.0
    """For EXITED and LINGERING, this is the time since the area was entered."""
    is_cut_off: bool = False
    """This is set on LEFT and EXITED if the stream ended. The person may then still be there."""
    is_replay: bool = False
    id: str = field(default="", compare=False)
    """The service derives this from the event, so it is the same wherever and whenever the event is read."""

    def to_proto(self) -> identity_pb2.Event:
        fields: dict[str, Any] = vars(self) | {"kind": self.kind.value, "sighting": self.sighting.to_proto()}
        return identity_pb2.Event(**fields)

    @classmethod
    def from_proto(cls, message: identity_pb2.Event) -> Event:
        return cls(
            EventKind(message.kind),
            Sighting.from_proto(message.sighting),
            message.cursor,
            message.area,
            message.duration_s,
            message.is_cut_off,
            message.is_replay,
            message.id,
        )
