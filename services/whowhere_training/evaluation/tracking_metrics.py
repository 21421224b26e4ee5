"""Scores tracks against the truth. The library motrics computes CLEAR MOT."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import motrics
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_matrix, hstack, identity
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags, Pose2D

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


class _Comparison(NamedTuple):
    """Holds one moment's ids, and the distances between its people and its tracks."""

    people: list[int]
    tracks: list[int]
    gaps_m: Floats
    """The shape is (people, tracks)."""
    ranges_m: Floats
    """Each person is this far from the robot. The shape is (people,)."""

    @classmethod
    def of(cls, moment: Moment) -> "_Comparison":
        people = list(moment.people.values())
        gaps_m = _gaps_m(people, moment.tracks.values())
        return cls(list(moment.people), list(moment.tracks), gaps_m, np.abs(people))

    def within(self, near_m: float, far_m: float) -> "_Comparison":
        """Return the comparison of only those people whose range lies in this band."""
        is_in = (near_m <= self.ranges_m) & (self.ranges_m < far_m)
        people = list(compress(self.people, is_in.tolist()))
        return _Comparison(people, self.tracks, self.gaps_m[is_in], self.ranges_m[is_in])


def _gaps_m(these: Iterable[complex], those: Iterable[complex]) -> Floats:
    """Return the distance between each pair of positions, with shape (these, those)."""
    return np.asarray(np.abs(np.subtract.outer(np.fromiter(these, complex), np.fromiter(those, complex))))


def _has_any_within(gaps_m: Floats, radius_m: float) -> Flags:
    """Say for each row of distances whether one of them is within the radius."""
    return np.asarray((gaps_m <= radius_m).any(axis=1))


def _clear_mot(comparisons: Iterable[_Comparison]) -> motrics.ClearMetrics:
    people, tracks, gaps_m, _ = zip(*comparisons, strict=True)
    # The similarity falls with the distance, and reaches the library's threshold of 0.5 at the gate.
    similarities = [np.maximum(1 - each / (2 * _GATE_M), 0).tolist() for each in gaps_m]
    return motrics.compute_clear_from_similarity(people, tracks, similarities)


def _idf1(comparisons: Sequence[_Comparison]) -> float:
    """Return IDF1 (Ristani et al., 2016), which pairs each person with one track for the whole recording.

    The pairing maximises the moments in which a pair is within the gate. A person meets few of the tracks, so
    the matching is sparse. The dense one of motrics takes cubic time in the number of people and tracks.
    """
    together = Counter(
        (each.people[row], each.tracks[column])
        for each in comparisons
        for row, column in np.argwhere(each.gaps_m <= _GATE_M).tolist()
    )
    if not together:
        return 0.0
    rows, columns = (np.unique(ids, return_inverse=True)[1] for ids in zip(*together, strict=True))
    # Each person also gets a dummy track, so that a full matching exists. A weight of 0 would be no edge, so
    # all weights are raised by 1.
    counts = coo_matrix((np.array(list(together.values())) + 1, (rows, columns)))
    weights = hstack([counts, identity(counts.shape[0])], "csr")
    matched = weights[min_weight_full_bipartite_matching(weights, maximize=True)].sum() - counts.shape[0]
    return float(2 * matched / sum(len(each.people) + len(each.tracks) for each in comparisons))


def _without_ignored(moment: Moment) -> Moment:
    if not moment.ignored:
        return moment
    positions = moment.tracks.values()
    is_matched = _has_any_within(_gaps_m(positions, moment.people.values()), _GATE_M)
    is_ignored = _has_any_within(_gaps_m(positions, moment.ignored), _IGNORE_RADIUS_M)
    return moment._replace(tracks=dict(compress(moment.tracks.items(), is_matched | ~is_ignored)))


def _false_tracks(comparisons: Iterable[_Comparison]) -> int:
    """Return how many tracks are near nobody for most of their time."""
    balance: Counter[int] = Counter()
    for each in comparisons:
        for number, is_near in zip(
            each.tracks, _has_any_within(each.gaps_m.T, _GATE_M).tolist(), strict=True
        ):
            balance[number] += -1 if is_near else 1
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


def _first_reports(
    moments: Sequence[Moment], comparisons: Sequence[_Comparison]
) -> list[tuple[float, float]]:
    """Return the delay in seconds and the distance in metres at which each person first has a track."""
    first_label_s: dict[int, float] = {}
    reports: dict[int, tuple[float, float]] = {}
    for moment, (people, _, gaps, ranges_m) in zip(moments, comparisons, strict=True):
        if all(person in reports for person in people):
            continue
        for person in people:
            first_label_s.setdefault(person, moment.stamp_s)
        # The match is one to one, so that a companion's track does not count as this person's.
        for row, column in zip(*linear_sum_assignment(np.where(gaps <= _GATE_M, gaps, 1e3)), strict=True):
            if gaps[row, column] <= _GATE_M:
                reports.setdefault(people[row], (moment.stamp_s - first_label_s[people[row]], ranges_m[row]))
    return list(reports.values())


def _recall_by_range(comparisons: Sequence[_Comparison]) -> dict[str, float]:
    recalls = {}
    for near, far in pairwise(_RANGE_BANDS_M):
        if (clear := _clear_mot(each.within(near, far) for each in comparisons)).num_gt:
            recalls[f"{near} to {far} m" if far < math.inf else f"over {near} m"] = round(clear.clr_re, 3)
    return recalls


def score(moments: Sequence[Moment], seconds: float, complete: bool = True, named: bool = True) -> Scores:
    """Return the scores of these moments, which stand for `seconds` of the recording.

    `complete` says whether everybody in view has a label, and `named` whether the labels tell people apart.
    """
    moments = [_without_ignored(moment) for moment in moments]
    comparisons = [_Comparison.of(moment) for moment in moments]
    clear = _clear_mot(comparisons)
    reports = _first_reports(moments, comparisons) if named else []
    delay_s, distance_m = np.median(reports, axis=0).round(2).tolist() if reports else (None, None)

    def per_minute(count: int | None) -> float | None:
        return round(60 * count / seconds, 2) if count is not None and seconds else None

    return Scores(
        moments=len(moments),
        labels=clear.num_gt,
        mota=round(clear.mota, 3) if complete and clear.num_gt else None,
        idf1=round(_idf1(comparisons), 3) if complete and named and clear.num_gt else None,
        misses=clear.num_misses,
        false_positives=clear.num_false_positives if complete else None,
        switches=clear.num_switches if named else None,
        false_tracks_per_minute=per_minute(_false_tracks(comparisons) if complete else None),
        unmoving_tracks_per_minute=per_minute(_unmoving_tracks(moments)),
        tracks_per_moment=round(float(np.mean([len(moment.tracks) for moment in moments])), 2),
        people=len({person for moment in moments for person in moment.people}) if named else None,
        people_reported=len(reports) if named else None,
        first_report_delay_s=delay_s,
        first_report_distance_m=distance_m,
        recall_by_range=_recall_by_range(comparisons),
    )
