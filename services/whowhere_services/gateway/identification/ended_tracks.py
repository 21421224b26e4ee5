"""Keeps the crops of people who have just left, so that an operator can still name them.

The crops are personal data. They are kept in memory only, and never of somebody who has had a name.
"""

from collections.abc import Sequence
from typing import NamedTuple

from whowhere_services.common.sampling import even_sample
from whowhere_services.gateway.identification.appearance import ClearCrop
from whowhere_services.gateway.identification.config import EndedTracksConfig
from whowhere_services.gateway.identification.label_memory import LabelledPerson


class _EndedTrack(NamedTuple):
    ended_ns: int
    person: LabelledPerson | None
    crops: list[ClearCrop]


class EndedTracks:
    """Holds some clear crops of each nameless track that ended in the last few minutes."""

    def __init__(self, config: EndedTracksConfig) -> None:
        self._config = config
        self._tracks: dict[int, _EndedTrack] = {}
        """The tracks are in the order in which they ended."""

    def __contains__(self, track: int) -> bool:
        return track in self._tracks

    def add(
        self, track: int, stamp_ns: int, person: LabelledPerson | None, crops: Sequence[ClearCrop]
    ) -> None:
        """Keep an even sample of an ended track's crops. If there is no room, the oldest track goes."""
        if not crops or (person and person.name):
            return
        self._tracks[track] = _EndedTrack(stamp_ns, person, even_sample(crops, self._config.crops_per_track))
        while sum(len(each.crops) for each in self._tracks.values()) > self._config.most_crops:
            del self._tracks[next(iter(self._tracks))]

    def crops(self, track: int) -> list[ClearCrop]:
        """Return the crops of a track, which are none if it is not kept."""
        return self._tracks[track].crops if track in self._tracks else []

    def with_label(self, label: str) -> int | None:
        """Return the track that has the most crops of a labelled person, or None if none is kept."""
        own = [number for number, each in self._tracks.items() if each.person and each.person.label == label]
        return max(reversed(own), key=lambda number: len(self.crops(number)), default=None)

    def note_name(self, track: int, name: str) -> None:
        """Note that the person of an ended track has been named, and drop the track."""
        if (ended := self._tracks.pop(track, None)) and ended.person:
            ended.person.name = name

    def drop(self, track: int) -> None:
        """Drop a track, if it is kept."""
        self._tracks.pop(track, None)

    def expire(self, stamp_ns: int) -> None:
        """Drop the tracks that ended long ago, and those whose person has been named since."""
        self._tracks = {
            number: each
            for number, each in self._tracks.items()
            if abs(stamp_ns - each.ended_ns) <= self._config.kept_ns
            and not (each.person and each.person.name)
        }

    def clear(self) -> None:
        """Drop every track."""
        self._tracks.clear()
