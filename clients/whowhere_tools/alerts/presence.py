"""Follows, from events alone, who is in which area and which robots are offline or blind."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from whowhere.results.sightings import Event, EventKind
from whowhere_tools.alerts.rules import Kind

ANYWHERE = ""
"""This is the area of the stay that lasts as long as a track, or as a robot's state."""

_ROBOT_STATES = {
    EventKind.ROBOT_OFFLINE: Kind.OFFLINE,
    EventKind.ROBOT_BLIND: Kind.BLIND,
    EventKind.ROBOT_ONLINE: None,
    EventKind.ROBOT_SEEING: None,
}
# A track that is in doubt gets another verdict or the event "unidentified" within 10 s. If neither has come
# after this time, its name came back, which raises no event.
_DOUBT_NS = 11 * 10**9
# Past this many, the oldest are dropped. Only tracks whose end was never stored can add up to it.
_MAX_SUBJECTS = 10_000


@dataclass
class Stay:
    """Records an unbroken time in one area. `event_id` is that of the event that began it."""

    event_id: str
    since_unix_ns: int
    alerted: set[str] = field(default_factory=set)
    """These name the rules that have raised their alert for this stay."""
    held_until_ns: dict[str, int] = field(default_factory=dict)
    """This is the end of the cool-down that holds a rule's alert back, by the rule's name."""


@dataclass
class Subject:
    """Holds what an alert can be about: a track, or a robot while it is offline or blind."""

    event: Event
    """This is as in `Alert`."""
    kind: Kind
    sure_from_ns: int
    """No alert is dated earlier than this, which is when the verdict was reached."""
    stays: dict[str, Stay] = field(default_factory=dict)
    is_suspended: bool = False
    """This is set on a track while its robot is offline."""

    def follow(self, event: Event) -> None:
        """Take in an event of this track."""
        seen, self.is_suspended = event.sighting, False
        if kind := _verdict(event):
            if (kind, seen.name) != (self.kind, self.event.sighting.name) or self.sure_from_ns > seen.unix_ns:
                self.sure_from_ns = seen.unix_ns
            self.event, self.kind = event, kind
        elif self.kind is Kind.KNOWN:
            # A wrong name is worse than a late one.
            self.sure_from_ns = seen.unix_ns + _DOUBT_NS
        elif self.kind is not Kind.STRANGER:
            self.event = event
        self.stays = {
            area: self.stays.get(area) or Stay(event.id, seen.unix_ns) for area in (ANYWHERE, *seen.areas)
        }


def _verdict(event: Event) -> Kind | None:
    if event.sighting.name:
        return Kind.KNOWN
    if event.sighting.is_stranger or event.kind is EventKind.STRANGER:
        return Kind.STRANGER
    return Kind.UNIDENTIFIED if event.kind is EventKind.UNIDENTIFIED else None


def _key(event: Event) -> tuple[str, str, int]:
    seen = event.sighting
    return (seen.robot, "", 0) if event.kind in _ROBOT_STATES else (seen.robot, seen.stream_id, seen.track)


class Presence:
    """Holds the subjects of a site. Iterating gives them, oldest first."""

    def __init__(self, subjects: Iterable[Subject] = ()) -> None:
        self._subjects = {_key(each.event): each for each in subjects}

    def __iter__(self) -> Iterator[Subject]:
        return iter(list(self._subjects.values()))

    def affected_by(self, event: Event) -> list[Subject]:
        """Return the subjects that an event is about. One about a robot is about its tracks too."""
        if event.kind in _ROBOT_STATES:
            return [each for each in self if each.event.sighting.robot == event.sighting.robot]
        return [subject] if (subject := self._subjects.get(_key(event))) else []

    def goes_on(self, subject: Subject, area: str) -> bool:
        """Say whether a subject is still known to be in an area."""
        return _key(subject.event) in self._subjects and area in subject.stays and not subject.is_suspended

    def follow(self, event: Event) -> None:
        """Take in the next event."""
        key, seen = _key(event), event.sighting
        if event.kind in (EventKind.APPEARED, EventKind.ROBOT_ONLINE):
            self._end_earlier_streams(event)
        if event.kind in _ROBOT_STATES:
            self._follow_robot(event)
        elif event.kind is EventKind.LEFT:
            self._subjects.pop(key, None)
        # An event of a kind that a newer service has added may be about anything.
        elif event.kind.is_recognized:
            self._subjects.setdefault(key, Subject(event, Kind.UNDECIDED, seen.unix_ns)).follow(event)
        if len(self._subjects) > _MAX_SUBJECTS:
            del self._subjects[next(iter(self._subjects))]

    def remove(self, is_gone: Callable[[Subject], bool]) -> None:
        self._subjects = {key: each for key, each in self._subjects.items() if not is_gone(each)}

    def _end_earlier_streams(self, event: Event) -> None:
        """End the tracks of the robot's earlier streams, since a gateway that is killed cannot."""
        seen = event.sighting
        for (robot, stream_id, track), subject in list(self._subjects.items()):
            is_other_stream = robot == seen.robot and stream_id not in ("", seen.stream_id)
            if is_other_stream and subject.event.sighting.unix_ns <= seen.unix_ns and not event.is_replay:
                del self._subjects[robot, stream_id, track]

    def _follow_robot(self, event: Event) -> None:
        state, unix_ns = _ROBOT_STATES[event.kind], event.sighting.unix_ns
        self._subjects.pop(_key(event), None)
        # A robot may only have seemed offline, while its gateway could not reach the database. Its stream
        # then comes back with the same tracks, so they are kept.
        for track in self.affected_by(event):
            track.is_suspended = state is Kind.OFFLINE
        if state:
            self._subjects[_key(event)] = Subject(event, state, unix_ns, {ANYWHERE: Stay(event.id, unix_ns)})
