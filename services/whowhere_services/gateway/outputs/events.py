"""From a stream's results to its events and sightings."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from whowhere.geometry import Transform
from whowhere.readings import MAP_FRAME
from whowhere.results import Identity, Mode, People, Person
from whowhere.results.sightings import Event, EventKind, Sighting

_SIGHTED_EVERY_NS = 10**9
# September 2001. A smaller stamp counts from a robot's start or a video's, and not from 1970.
_EARLIEST_UNIX_NS = 10**18


@dataclass
class _Entry:
    result: People
    person: Person
    """As last seen, and not as last predicted."""
    seen_unix_ns: int
    told: tuple[str | None, str] = (None, "")
    sighted_ns: int = 0

    def sighting(self, former_label: str = "") -> Sighting:
        result, person = self.result, self.person
        frame, x, y = result.frame, None, None
        if motion := person.track.motion:
            x, y = motion.x, motion.y
            if result.map:
                frame, (x, y, _) = MAP_FRAME, (result.map @ Transform(x, y)).translation
        key = result.robot, result.stream_id, person.track.number, result.stamp_ns
        return Sighting(
            *key, person.name, person.label or former_label, person.confidence, frame, x, y, self.seen_unix_ns
        )


class EventGenerator:
    def __init__(self) -> None:
        self._entries: dict[tuple[str, int], _Entry] = {}

    def note(
        self, result: People, former_labels: Callable[[], Mapping[int, str]] = dict
    ) -> list[Event | Sighting]:
        """`former_labels` gives, for each named track, the label that its person had as a stranger."""
        notes: list[Event | Sighting] = []
        # While blind, nobody is known to have left.
        if result.blind:
            return notes
        earlier, self._entries, now_ns = self._entries, {}, _unix_ns(result)
        for person in result.people:
            key = result.stream_id, person.track.number
            entry = earlier.pop(key, None)
            if entry is None:
                entry = _Entry(result, person, now_ns)
                notes.append(Event(EventKind.APPEARED, entry.sighting()))
            self._entries[key] = entry
            is_news = person.identity is not Identity.UNDECIDED and entry.told != (person.name, person.label)
            if person.track.seen or is_news:
                entry.result, entry.person, entry.seen_unix_ns = result, person, now_ns
            if is_news:
                entry.told, entry.sighted_ns = (person.name, person.label), result.stamp_ns
                kind = EventKind.IDENTIFIED if person.name else EventKind.STRANGER
                # The label ties the stranger's earlier events to the person, for `ForgetPerson`.
                notes.append(Event(kind, entry.sighting(former_labels().get(person.track.number, ""))))
            if person.name and (
                is_news or abs(entry.result.stamp_ns - entry.sighted_ns) >= _SIGHTED_EVERY_NS
            ):
                entry.sighted_ns = entry.result.stamp_ns
                notes.append(entry.sighting())
        return _departures(earlier) + notes

    def close(self) -> list[Event | Sighting]:
        """Every track ends with its stream."""
        return _departures(self._entries)


def _unix_ns(result: People) -> int:
    """Return when a result's people were there. For a recording, that is not when it is replayed."""
    now_ns = time.time_ns()
    is_dated = result.mode is Mode.REPLAY and _EARLIEST_UNIX_NS < result.stamp_ns < now_ns
    return result.stamp_ns if is_dated else now_ns


def _departures(entries: dict[tuple[str, int], _Entry]) -> list[Event | Sighting]:
    last = [entry.sighting() for entry in entries.values()]
    return [*(each for each in last if each.name), *(Event(EventKind.LEFT, each) for each in last)]
