"""Scores tracks against the truth. The library motrics computes CLEAR MOT and IDF1."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import motrics
import numpy as np
from scipy.optimize import linear_sum_assignment

from whowhere_services.common.pose2d import Pose2D

# A track matches a person only within this distance.
_GATE_M = 0.75
# An unmatched track this near to an ignored spot is left out.
_IGNORE_RADIUS_M = 0.5
# A track that never gets this far from where it was first reported is unmoving.
_UNMOVING_M = 1.0
_RANGE_BANDS_M = (0, 2, 4, 6, 8, math.inf)


class Moment(NamedTuple):
    """Holds the people and the tracks at one time, by id, as x + iy in metres from the robot."""

    people: Mapping[int, complex]
    tracks: Mapping[int, complex]
    ignored: Sequence[complex] = ()
    """These are the spots where a track is neither right nor wrong."""
    stamp_s: float = 0.0
    pose: Pose2D | None = None
    """This converts the positions to a frame that is fixed to the floor, if there is one."""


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
    unmoving_tracks_per_minute: float | None
    """In a recording with no labels, these are the tracks that are most likely furniture."""
    tracks_per_moment: float
    people: int | None
    people_reported: int | None
    """This many of the people have a track at some time. The next two figures are medians over them."""
    first_report_delay_s: float | None
    """This is the time from a person's first label to the first one that has a track."""
    first_report_distance_m: float | None
    """The person is then this far from the robot."""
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
            [max(1 - abs(true - found) / (2 * _GATE_M), 0) for found in each.tracks.values()]
            for true in each.people.values()
        ]
        for each in moments
    ]
    return [list(each.people) for each in moments], [list(each.tracks) for each in moments], similarities


def _without_ignored(moment: Moment) -> Moment:
    tracks = {
        number: position
        for number, position in moment.tracks.items()
        if _near(position, list(moment.people.values()), _GATE_M)
        or not _near(position, moment.ignored, _IGNORE_RADIUS_M)
    }
    return moment._replace(tracks=tracks)


def _false_tracks(moments: Sequence[Moment]) -> int:
    """Return how many tracks are near nobody for most of their time."""
    balance: Counter[int] = Counter()
    for people, tracks, *_ in moments:
        for number, position in tracks.items():
            balance[number] += -1 if _near(position, list(people.values()), _GATE_M) else 1
    return sum(count > 0 for count in balance.values())


def _unmoving_tracks(moments: Sequence[Moment]) -> int | None:
    """Return how many tracks stay where they started, or None if the robot's own motion is unknown."""
    paths: defaultdict[int, list[complex]] = defaultdict(list)
    for moment in moments:
        if moment.pose is None:
            return None
        on_floor = moment.pose.apply(np.array(list(moment.tracks.values()), complex))
        for number, position in zip(moment.tracks, on_floor.tolist(), strict=True):
            paths[number].append(position)
    return sum(all(abs(position - path[0]) < _UNMOVING_M for position in path) for path in paths.values())


def _first_reports(moments: Sequence[Moment]) -> list[tuple[float, float]]:
    """Return the delay in seconds and the distance in metres at which each person first has a track."""
    first_label_s: dict[int, float] = {}
    reports: dict[int, tuple[float, float]] = {}
    for moment in moments:
        for person in moment.people:
            first_label_s.setdefault(person, moment.stamp_s)
        people = list(moment.people.items())
        gaps = np.abs(np.subtract.outer(list(moment.people.values()), list(moment.tracks.values())))
        # The match is one to one, so that a companion's track does not count as this person's.
        for row, column in zip(*linear_sum_assignment(np.where(gaps <= _GATE_M, gaps, 1e3)), strict=True):
            person, position = people[row]
            if gaps[row, column] <= _GATE_M:
                reports.setdefault(person, (moment.stamp_s - first_label_s[person], abs(position)))
    return list(reports.values())


def _recall_by_range(moments: Sequence[Moment]) -> dict[str, float]:
    recalls = {}
    for near, far in pairwise(_RANGE_BANDS_M):
        band = [
            Moment(
                {person: position for person, position in people.items() if near <= abs(position) < far},
                tracks,
            )
            for people, tracks, *_ in moments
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
    reports = _first_reports(moments) if named else []
    delay_s, distance_m = np.median(reports, axis=0).round(2).tolist() if reports else (None, None)

    def per_minute(count: int | None) -> float | None:
        return round(60 * count / seconds, 2) if count is not None and seconds else None

    return Scores(
        moments=len(moments),
        labels=clear.num_gt,
        mota=round(clear.mota, 3) if complete and clear.num_gt else None,
        idf1=round(identity.idf1, 3) if complete and named and clear.num_gt else None,
        misses=clear.num_misses,
        false_positives=clear.num_false_positives if complete else None,
        switches=clear.num_switches if named else None,
        false_tracks_per_minute=per_minute(_false_tracks(moments) if complete else None),
        unmoving_tracks_per_minute=per_minute(_unmoving_tracks(moments)),
        tracks_per_moment=round(float(np.mean([len(moment.tracks) for moment in moments])), 2),
        people=len({person for moment in moments for person in moment.people}) if named else None,
        people_reported=len(reports) if named else None,
        first_report_delay_s=delay_s,
        first_report_distance_m=distance_m,
        recall_by_range=_recall_by_range(moments),
    )
