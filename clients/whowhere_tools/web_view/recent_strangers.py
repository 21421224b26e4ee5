"""Remembers the strangers whom the robots have met lately, with a picture of each, in memory only."""

import itertools
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from whowhere.results import Identity, People, Person
from whowhere.results.sightings import Sighting
from whowhere_tools.web_view.watching import STALE_S

KEPT_S = 300.0
"""A stranger is kept for this long after they were last seen. The gateway keeps their crops as long."""
MOST_STRANGERS = 200
"""Past this many, those seen longest ago are dropped. A picture is a JPEG of at most 320 x 320 pixels."""
# A picture is replaced only by one that is better by this factor, so that it does not change all the time.
_BETTER = 1.2


@dataclass(eq=False)
class Stranger:
    """Describes one stranger as a robot last saw them. Times are those of the list's clock, in seconds."""

    id: int
    robot: str
    stream_id: str
    person: Person
    label: str = ""
    map: str = ""
    seen_s: float = 0.0
    stamp_ns: int = 0
    """This is the same moment as `seen_s`, on the robot's clock."""
    is_dismissed: bool = False
    picture: bytes = field(default=b"", repr=False)
    picture_quality: float = 0.0
    picture_version: int = 0

    def wants_picture(self, quality: float) -> bool:
        return not self.is_dismissed and (not self.picture or quality > _BETTER * self.picture_quality)

    def keep_picture(self, jpeg: bytes, quality: float) -> None:
        # The stranger may have been dismissed while the picture was being cut.
        if not self.is_dismissed:
            self.picture, self.picture_quality = jpeg, quality
            self.picture_version += 1


class RecentStrangers:
    """Keeps one entry for each stranger of each stream. It follows their label from track to track."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._ids = clock, itertools.count(1)
        self._strangers: list[Stranger] = []

    def update(self, result: People) -> None:
        """Take in a robot's newest result."""
        now_s = self._clock()
        own = [each for each in self._strangers if each.stream_id == result.stream_id]
        own.sort(key=lambda each: each.seen_s)
        by_label = {each.label: each for each in own if each.label}
        # Once a label has been away for a while, its last track may have passed to somebody else.
        by_track = {
            each.person.track.number: each for each in own if not each.label or now_s - each.seen_s < STALE_S
        }
        labels = {person.label for person in result.people if person.label}
        for person in result.people:
            on_track = by_track.get(person.track.number)
            if on_track and on_track.label in labels - {person.label}:
                on_track = None
            if person.name:
                if on_track:
                    self._strangers.remove(on_track)
                continue
            stranger = by_label.get(person.label)
            if on_track and not (on_track.label and person.label):
                if stranger is None:
                    stranger = on_track
                else:
                    # The track has turned out to be somebody who already has an entry.
                    self._strangers.remove(on_track)
            if stranger is None and person.identity is Identity.STRANGER:
                stranger = Stranger(next(self._ids), result.robot, result.stream_id, person)
                self._strangers.append(stranger)
            if stranger and (person.label or person.identity is Identity.STRANGER):
                stranger.person, stranger.label = person, person.label or stranger.label
                stranger.map, stranger.seen_s, stranger.stamp_ns = result.map_name, now_s, result.stamp_ns

    def expire(self) -> None:
        """Drop those who left too long ago, and the oldest ones past the limit."""
        newest_first = sorted(self._strangers, key=self.unseen_s)
        self._strangers = [each for each in newest_first[:MOST_STRANGERS] if self.unseen_s(each) < KEPT_S]

    def unseen_s(self, stranger: Stranger) -> float:
        return self._clock() - stranger.seen_s

    def to_review(self) -> list[Stranger]:
        """Return those who were not dismissed, starting with the one who came last."""
        return sorted((each for each in self._strangers if not each.is_dismissed), key=lambda each: -each.id)

    def dismiss(self, ids: Iterable[int]) -> None:
        """Erase these strangers' pictures. They stay off the list for as long as they keep being seen."""
        dismissed = set(ids)
        for stranger in self._strangers:
            if stranger.id in dismissed:
                stranger.is_dismissed, stranger.picture = True, b""

    def remove_named(self, stream_id: str, track: int, label: str) -> None:
        """Drop the stranger who has just been given a name."""
        self._strangers = [
            each
            for each in self._strangers
            if each.stream_id != stream_id
            or (each.label != label if label else each.person.track.number != track)
        ]

    def remove_identified(self, sightings: Iterable[Sighting]) -> None:
        """Drop those whose label has got a name since they were last seen. These are `identified` events."""
        named_ns: dict[tuple[str, str], int] = {}
        for seen in (each for each in sightings if each.label):
            key = seen.stream_id, seen.label
            named_ns[key] = max(seen.stamp_ns, named_ns.get(key, 0))
        self._strangers = [
            each for each in self._strangers if named_ns.get((each.stream_id, each.label), -1) < each.stamp_ns
        ]

    def robots_with_one_in_view(self) -> set[str]:
        return {
            each.robot
            for each in self.to_review()
            if each.person.track.boxes and self.unseen_s(each) < STALE_S
        }

    def in_result(self, result: People) -> dict[int, Stranger]:
        """Return the strangers who are surely on a result's tracks, by the track's number."""
        own = {
            each.label or each.person.track.number: each
            for each in self._strangers
            if each.stream_id == result.stream_id
        }
        return {
            person.track.number: stranger
            for person in result.people
            if not person.name and (stranger := own.get(person.label or person.track.number))
        }
