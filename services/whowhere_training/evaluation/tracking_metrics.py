"""Scores tracks against the truth. The library motrics computes CLEAR MOT and IDF1."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import motrics
import numpy as np

# A track matches a person only within this distance.
_GATE_M = 0.75
# An unmatched track this near to an ignored spot is left out.
_IGNORE_RADIUS_M = 0.5
_RANGE_BANDS_M = (0, 2, 4, 6, 8, math.inf)


class Moment(NamedTuple):
    """Holds the people and the tracks at one time, by id, as x + iy in metres from the robot."""

    people: Mapping[int, complex]
    tracks: Mapping[int, complex]
    ignored: Sequence[complex] = ()
    """These are the spots where a track is neither right nor wrong."""


class Scores(NamedTuple):
    """Holds the scores of one recording. A figure is None if the labels cannot give it."""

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


def _near(position: complex, others: Sequence[complex], radius_m: float) -> bool:
    return any(abs(position - other) <= radius_m for other in others)


def _similarity_tables(
    moments: Sequence[Moment],
) -> tuple[list[list[int]], list[list[int]], list[list[list[float]]]]:
    """Return each moment's ids of people, ids of tracks and similarities (people, tracks), for motrics.

    The similarity falls with the distance, and reaches the library's threshold of 0.5 at the gate.
    """
    similarities = [
        [
            [max(1 - abs(true - found) / (2 * _GATE_M), 0) for found in tracks.values()]
            for true in people.values()
        ]
        for people, tracks, _ in moments
    ]
    return [list(each.people) for each in moments], [list(each.tracks) for each in moments], similarities


def _without_ignored(moment: Moment) -> Moment:
    tracks = {
        number: position
        for number, position in moment.tracks.items()
        if _near(position, list(moment.people.values()), _GATE_M)
        or not _near(position, moment.ignored, _IGNORE_RADIUS_M)
    }
    return Moment(moment.people, tracks)


def _false_tracks(moments: Sequence[Moment]) -> int:
    """Return how many tracks are near nobody for most of their time."""
    balance: Counter[int] = Counter()
    for people, tracks, _ in moments:
        for number, position in tracks.items():
            balance[number] += -1 if _near(position, list(people.values()), _GATE_M) else 1
    return sum(count > 0 for count in balance.values())


def _recall_by_range(moments: Sequence[Moment]) -> dict[str, float]:
    recalls = {}
    for near, far in pairwise(_RANGE_BANDS_M):
        band = [
            Moment(
                {person: position for person, position in people.items() if near <= abs(position) < far},
                tracks,
            )
            for people, tracks, _ in moments
        ]
        if (clear := motrics.compute_clear_from_similarity(*_similarity_tables(band))).num_gt:
            recalls[f"{near} to {far} m" if far < math.inf else f"over {near} m"] = round(clear.clr_re, 3)
    return recalls


def score(moments: Sequence[Moment], seconds: float, complete: bool = True, named: bool = True) -> Scores:
    """Return the scores of these moments, which stand for `seconds` of the recording.

    `complete` says whether everybody in view has a label, and `named` whether the labels tell people apart.
    """
    moments = [_without_ignored(moment) for moment in moments]
    compared = _similarity_tables(moments)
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
