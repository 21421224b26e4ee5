"""Defines the questions and answers about a site's past. Times are nanoseconds since 1970 UTC."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from whowhere.results.sightings import Event, EventKind
from whowhere.v1 import identity_pb2, site_pb2

# A track often breaks for a moment, as when somebody walks behind a pillar. A shorter gap than this does not
# end a visit, unless the person is seen somewhere else in it.
_LONGEST_GAP_NS = 30 * 10**9


@dataclass(frozen=True)
class EventFilter:
    """Chooses events. An event must pass every field that is set.

    It passes `kinds` if it has any of them, and `area` if it happened in that area or is about it. Its time
    must be `since_unix_ns` or later, and before `until_unix_ns`.
    """

    name: str = ""
    label: str = ""
    kinds: Collection[EventKind] = ()
    robot: str = ""
    area: str = ""
    strangers_only: bool = False
    since_unix_ns: int = 0
    until_unix_ns: int = 0
    person: int = 0
    """This is an id from `Profile.person`, to use in place of `name`."""

    def to_request(self) -> site_pb2.ListEventsRequest:
        fields: dict[str, Any] = vars(self) | {"kinds": [kind.value for kind in self.kinds]}
        return site_pb2.ListEventsRequest(**fields)


@dataclass(frozen=True)
class EventPage:
    """Holds one page of events. `next_token` asks for the next page, and is empty on the last."""

    events: tuple[Event, ...]
    next_token: str


@dataclass(frozen=True)
class Visit:
    """Records an unbroken time for which a person was seen in one area, and by which robots.

    `area` is empty for a time in which they were seen outside every area.
    """

    area: str
    map: str
    robots: tuple[str, ...]
    start_unix_ns: int
    end_unix_ns: int

    @property
    def duration_s(self) -> float:
        return (self.end_unix_ns - self.start_unix_ns) / 1e9

    def to_proto(self) -> site_pb2.Visit:
        return site_pb2.Visit(**vars(self))

    @classmethod
    def from_proto(cls, message: site_pb2.Visit) -> Visit:
        return cls(
            message.area, message.map, tuple(message.robots), message.start_unix_ns, message.end_unix_ns
        )


def joined_visits(parts: Iterable[Visit]) -> list[Visit]:
    """Return one person's visits in order. Parts in one place that overlap, or nearly do, are joined."""
    visits: list[Visit] = []
    newest_at: dict[tuple[str, str], int] = {}
    for part in sorted(parts, key=lambda each: (each.start_unix_ns, each.area)):
        if (index := newest_at.get((part.map, part.area))) is not None:
            visit = visits[index]
            gap_ns = part.start_unix_ns - visit.end_unix_ns
            was_elsewhere = any(
                visit.end_unix_ns <= other.start_unix_ns < part.start_unix_ns for other in visits[index + 1 :]
            )
            if gap_ns <= _LONGEST_GAP_NS and not was_elsewhere:
                robots = tuple(sorted({*visit.robots, *part.robots}))
                end_ns = max(visit.end_unix_ns, part.end_unix_ns)
                visits[index] = replace(visit, robots=robots, end_unix_ns=end_ns)
                continue
        newest_at[part.map, part.area] = len(visits)
        visits.append(part)
    return visits


@dataclass(frozen=True)
class RobotStatus:
    """Says how a live robot was at `unix_ns`, when a gateway last reported on it.

    `map` names the site's map that it is on. Its newest stream began at `connected_unix_ns`.
    """

    robot: str
    stream_id: str
    is_online: bool
    is_blind: bool
    map: str
    connected_unix_ns: int
    unix_ns: int

    def to_proto(self) -> identity_pb2.RobotStatus:
        return identity_pb2.RobotStatus(**vars(self))

    @classmethod
    def from_proto(cls, message: identity_pb2.RobotStatus) -> RobotStatus:
        return cls(**{name: getattr(message, name) for name in cls.__dataclass_fields__})
