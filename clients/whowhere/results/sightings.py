"""Where people were seen, and what happened to their tracks."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from whowhere.enums import OpenEnum
from whowhere.v1 import identity_pb2


@dataclass(frozen=True)
class Sighting:
    """A track at one moment. `stamp_ns` is on the robot's clock, and `unix_ns` on the servers'."""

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
    APPEARED = identity_pb2.EVENT_KIND_APPEARED
    IDENTIFIED = identity_pb2.EVENT_KIND_IDENTIFIED
    STRANGER = identity_pb2.EVENT_KIND_STRANGER
    LEFT = identity_pb2.EVENT_KIND_LEFT


@dataclass(frozen=True)
class Event:
    """Keep the `cursor` of the last event that you dealt with, to go on from there."""

    kind: EventKind
    sighting: Sighting
    cursor: int = 0

    def to_proto(self) -> identity_pb2.Event:
        return identity_pb2.Event(kind=self.kind.value, sighting=self.sighting.to_proto(), cursor=self.cursor)

    @classmethod
    def from_proto(cls, message: identity_pb2.Event) -> Event:
        return cls(EventKind(message.kind), Sighting.from_proto(message.sighting), message.cursor)
