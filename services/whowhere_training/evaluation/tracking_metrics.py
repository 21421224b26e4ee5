"""How well tracks follow the truth. motrics gives CLEAR MOT and IDF1."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import motrics
import numpy as np

# Metres.
_GATE = 0.75
_DOUBTFUL = 0.5
_RANGES = (0, 2, 4, 6, 8, math.inf)


class Moment(NamedTuple):
    """Places are x + iy from the robot, by person and by track number."""

    people: Mapping[int, complex]
    tracks: Mapping[int, complex]
    doubtful: Sequence[complex] = ()
    """Spots where a track is neither right nor wrong."""


class Scores(NamedTuple):
    """A figure is None where the truth cannot give it."""

    moments: int
    labels: int
    mota: float | None
    idf1: float | None
    misses: int
    false_positives: int | None
    switches: int | None
    false_tracks_per_minute: float | None
    tracks_per_moment: float
    recall_by_range: dict[str, float]


def _near(place: complex, others: Sequence[complex], reach: float) -> bool:
    return any(abs(place - other) <= reach for other in others)


def _compared(moments: Sequence[Moment]) -> tuple[list[list[int]], list[list[int]], list[list[list[float]]]]:
    """A similarity of 0.5, the library's threshold, is the gate."""
    similarities = [
        [
            [max(1 - abs(true - found) / (2 * _GATE), 0) for found in tracks.values()]
            for true in people.values()
        ]
        for people, tracks, _ in moments
    ]
    return [list(each.people) for each in moments], [list(each.tracks) for each in moments], similarities


def _without_doubtful(moment: Moment) -> Moment:
    tracks = {
        number: place
        for number, place in moment.tracks.items()
        if _near(place, list(moment.people.values()), _GATE) or not _near(place, moment.doubtful, _DOUBTFUL)
    }
    return Moment(moment.people, tracks)


def _false_tracks(moments: Sequence[Moment]) -> int:
    """Those that are near nobody for most of their time."""
    astray: Counter[int] = Counter()
    for people, tracks, _ in moments:
        for number, place in tracks.items():
            astray[number] += -1 if _near(place, list(people.values()), _GATE) else 1
    return len(+astray)


def _recall_by_range(moments: Sequence[Moment]) -> dict[str, float]:
    recalls = {}
    for near, far in pairwise(_RANGES):
        band = [
            Moment({person: place for person, place in people.items() if near <= abs(place) < far}, tracks)
            for people, tracks, _ in moments
        ]
        if (clear := motrics.compute_clear_from_similarity(*_compared(band))).num_gt:
            recalls[f"{near} to {far} m" if far < math.inf else f"over {near} m"] = round(clear.clr_re, 3)
    return recalls


def score(moments: Sequence[Moment], seconds: float, complete: bool = True, named: bool = True) -> Scores:
    """`complete` is whether everybody in view has a label, and `named` whether labels tell people apart."""
    moments = [_without_doubtful(moment) for moment in moments]
    compared = _compared(moments)
    clear = motrics.compute_clear_from_similarity(*compared)
    identity = motrics.compute_identity_from_similarity(*compared)
    return Scores(
        moments=len(moments),
        labels=clear.num_gt,
        mota=round(clear.mota, 3) if complete and clear.num_gt else None,
        idf1=round(identity.idf1, 3) if complete and named and clear.num_gt else None,
        misses=clear.num_misses,
        false_positives=clear.num_false_positives if complete else None,
        switches=clear.num_switches if named else None,
        false_tracks_per_minute=round(60 * _false_tracks(moments) / seconds, 2)
        if complete and seconds
        else None,
        tracks_per_moment=round(float(np.mean([len(moment.tracks) for moment in moments])), 2),
        recall_by_range=_recall_by_range(moments),
    )
