"""Defines the records of where people were seen, and of what happened to their tracks."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from whowhere.enums import OpenEnum
from whowhere.v1 import identity_pb2


@dataclass(frozen=True)
class Sighting:
    """Records a track at one moment.

    `stamp_ns` is nanoseconds on the robot's clock. `unix_ns` is nanoseconds since 1970 UTC, on the gateway's
    clock or, in a replay, the recording's. `x` and `y` are metres in the coordinate frame that `frame` names.
    They are None in the frame "image".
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
        )


class EventKind(OpenEnum):
    """Says what happened to a track. `docs/gallery.md` describes each kind."""

    APPEARED = identity_pb2.EVENT_KIND_APPEARED
    IDENTIFIED = identity_pb2.EVENT_KIND_IDENTIFIED
    STRANGER = identity_pb2.EVENT_KIND_STRANGER
    LEFT = identity_pb2.EVENT_KIND_LEFT
    UNIDENTIFIED = identity_pb2.EVENT_KIND_UNIDENTIFIED


@dataclass(frozen=True)
class Event:
    """Records what happened to a track. Give its `cursor` to `IdentityClient.events` to go on after it."""

    kind: EventKind
    sighting: Sighting
    cursor: int = 0

    def to_proto(self) -> identity_pb2.Event:
        return identity_pb2.Event(kind=self.kind.value, sighting=self.sighting.to_proto(), cursor=self.cursor)

    @classmethod
    def from_proto(cls, message: identity_pb2.Event) -> Event:
        return cls(EventKind(message.kind), Sighting.from_proto(message.sighting), message.cursor)
