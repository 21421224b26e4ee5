"""Turns a stream's results into events, such as "appeared" and "entered", and into sightings."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

from whowhere.geometry import Transform
from whowhere.maps import DEFAULT_LINGER_S
from whowhere.readings import MAP_FRAME, SensorKind
from whowhere.results import Identity, Mode, People, Person
from whowhere.results.sightings import Event, EventKind, Sighting

# A named person's sighting is updated this often.
_SIGHTED_EVERY_NS = 10**9
# A track that has been seen for this long without a verdict is reported as unidentified. Somebody who is
# clearly seen gets a verdict in about a fifth of this time.
_UNIDENTIFIED_AFTER_NS = 10 * 10**9
# This is in September 2001. A smaller stamp counts from a robot's start or a video's, and not from 1970.
_EARLIEST_UNIX_NS = 10**18
# The last sightings of this many nameless tracks are kept, in case an operator names one after its end.
_MOST_DEPARTED = 1000


@dataclass
class _TrackRecord:
    """One track as it was last seen, which may be earlier than its last prediction."""

    result: People
    person: Person
    seen_unix_ns: int
    reported: tuple[str | None, str] | None = None
    """The name and the label in the event of the track's last verdict."""
    sighted_ns: int = 0
    undecided_since_ns: int | None = None
    is_unidentified: bool = False
    entered_ns: dict[str, int] = field(default_factory=dict)
    """The stamp at which the track entered each area that it is in."""
    lingers_in: set[str] = field(default_factory=set)

    def becomes_unidentified(self, result: People, person: Person) -> bool:
        """Follow how long the track has been undecided, and say whether that has just become too long."""
        # With no colour camera nobody can be identified, and the event would say nothing.
        has_camera = any(each.kind is SensorKind.COLOR for each in result.sensors)
        if person.identity is not Identity.UNDECIDED or not has_camera:
            self.undecided_since_ns, self.is_unidentified = None, False
        elif self.undecided_since_ns is None:
            self.undecided_since_ns = result.stamp_ns
        elif person.track.seen and not self.is_unidentified:
            self.is_unidentified = result.stamp_ns - self.undecided_since_ns >= _UNIDENTIFIED_AFTER_NS
            return self.is_unidentified
        return False

    def is_news(self, name: str | None, label: str) -> bool:
        """Say whether a verdict differs from the last one. A label that is only withheld is no news."""
        return self.reported is None or name != self.reported[0] or label not in ("", self.reported[1])

    def sighting(self, former_label: str = "") -> Sighting:
        """Return where the track was last seen: in the map, if the robot is localised."""
        result, person = self.result, self.person
        frame, x, y = result.frame, None, None
        if motion := person.track.motion:
            x, y = motion.x, motion.y
            if result.map:
                frame, (x, y, _) = MAP_FRAME, (result.map @ Transform(x, y)).translation
        # Watchers take a label with no name for a stranger's, so that of an undecided person is left out.
        is_stranger = person.identity is Identity.STRANGER
        label = person.label if is_stranger else former_label
        key = result.robot, result.stream_id, person.track.number, result.stamp_ns
        return Sighting(
            *key,
            person.name,
            label,
            person.confidence,
            frame,
            x,
            y,
            self.seen_unix_ns,
            result.map_name,
            person.areas,
            is_stranger,
        )

    def event(self, kind: EventKind, former_label: str = "", area: str = "") -> Event:
        """Return an event of this track. One about an area says how long ago the track entered it."""
        stamp_ns, is_replay = self.result.stamp_ns, self.result.mode is Mode.REPLAY
        duration_s = max(stamp_ns - self.entered_ns.get(area, stamp_ns), 0) / 1e9
        return Event(kind, self.sighting(former_label), area=area, duration_s=duration_s, is_replay=is_replay)

    def area_events(self, linger_s: Callable[[str], float]) -> list[Event]:
        """Bring `entered_ns` up to date with the person's areas, and return the events that this brings."""
        stamp_ns, areas, events = self.result.stamp_ns, self.person.areas, []
        for area in [each for each in self.entered_ns if each not in areas]:
            events.append(self.event(EventKind.EXITED, area=area))
            del self.entered_ns[area]
            self.lingers_in.discard(area)
        for area in areas:
            if area not in self.entered_ns:
                self.entered_ns[area] = stamp_ns
                events.append(self.event(EventKind.ENTERED, area=area))
            elif area not in self.lingers_in and stamp_ns - self.entered_ns[area] >= linger_s(area) * 1e9:
                self.lingers_in.add(area)
                events.append(self.event(EventKind.LINGERING, area=area))
        return events

    def departure(self, *, is_cut_off: bool) -> list[Event | Sighting]:
        """Return the last sighting of a named person, and the events of exiting each area and of leaving."""
        last = [self.sighting()] if self.person.name else []
        self.person = replace(self.person, areas=())
        events = [
            *(self.event(EventKind.EXITED, area=area) for area in self.entered_ns),
            self.event(EventKind.LEFT),
        ]
        return [*last, *(replace(event, is_cut_off=is_cut_off) for event in events)]


class EventGenerator:
    """Compares each of a stream's results with the one before, and describes what has changed."""

    def __init__(
        self, linger_s: Callable[[str], float] = lambda _: DEFAULT_LINGER_S, recorded_unix_ns: int = 0
    ) -> None:
        """`linger_s` gives each area's time for lingering. `recorded_unix_ns` is as in the message `Open`."""
        self._linger_s, self._recorded_unix_ns = linger_s, recorded_unix_ns
        self._first_stamp_ns: int | None = None
        self._records: dict[tuple[str, int], _TrackRecord] = {}
        self._stream_id = ""
        self._departed: deque[Sighting] = deque(maxlen=_MOST_DEPARTED)

    def update(
        self, result: People, former_labels: Callable[[], Mapping[int, str]] = dict
    ) -> list[Event | Sighting]:
        """Return the events and sightings that a result brings.

        `former_labels` gives, for each named track, the label that its person had as a stranger.
        """
        items: list[Event | Sighting] = []
        now_ns, self._stream_id = self._unix_ns(result), result.stream_id
        # While blind, nobody is known to have left.
        if result.blind:
            return items
        earlier, self._records = self._records, {}
        former = former_labels()
        for person in result.people:
            key = result.stream_id, person.track.number
            record = earlier.pop(key, None)
            if record is None:
                record = _TrackRecord(result, person, now_ns)
                items.append(record.event(EventKind.APPEARED))
            self._records[key] = record
            label = former.get(person.track.number, "") if person.name else person.label
            has_new_verdict = person.identity is not Identity.UNDECIDED and record.is_news(person.name, label)
            if person.track.seen or has_new_verdict or person.areas != record.person.areas:
                record.result, record.person, record.seen_unix_ns = result, person, now_ns
            if has_new_verdict:
                record.reported, record.sighted_ns = (person.name, label), result.stamp_ns
                kind = EventKind.IDENTIFIED if person.name else EventKind.STRANGER
                # The label ties the stranger's earlier events to the person, for `ForgetPerson`.
                items.append(record.event(kind, label))
            if record.becomes_unidentified(result, person):
                # Whoever acts on this event must hear of the next verdict, even if it repeats the last one.
                record.reported = None
                items.append(record.event(EventKind.UNIDENTIFIED))
            items += record.area_events(self._linger_s)
            if person.name and (
                has_new_verdict or abs(record.result.stamp_ns - record.sighted_ns) >= _SIGHTED_EVERY_NS
            ):
                record.sighted_ns = record.result.stamp_ns
                items.append(record.sighting())
        self._departed.extend(
            replace(each.sighting(), label=each.reported[1] if each.reported else "")
            for each in earlier.values()
            if not each.person.name
        )
        # The stream id changes when the tracker is lost, and nobody has then left.
        ended = (each.departure(is_cut_off=key[0] != result.stream_id) for key, each in earlier.items())
        return [*chain.from_iterable(ended), *items]

    def name_departed(self, track: int, name: str) -> list[Sighting]:
        """Return the last sighting of a track that has ended, under the name that an operator has given it.

        It ties the track's stored events to the person, for their visits and for `ForgetPerson`. There is no
        event, since watchers would take that for a sign that the track goes on.
        """
        return [
            replace(each, name=name, confidence=1.0, is_stranger=False)
            for each in self._departed
            if (each.stream_id, each.track) == (self._stream_id, track)
        ]

    def close(self) -> list[Event | Sighting]:
        """Return the events of every track's leaving, because the stream has ended."""
        return [item for record in self._records.values() for item in record.departure(is_cut_off=True)]

    def _unix_ns(self, result: People) -> int:
        """Return when a result's people were there. For a recording, that is not when it is replayed."""
        now_ns = time.time_ns()
        if self._recorded_unix_ns:
            if self._first_stamp_ns is None:
                self._first_stamp_ns = result.stamp_ns
            return min(max(self._recorded_unix_ns + result.stamp_ns - self._first_stamp_ns, 1), now_ns)
        is_dated = result.mode is Mode.REPLAY and _EARLIEST_UNIX_NS < result.stamp_ns < now_ns
        return result.stamp_ns if is_dated else now_ns
