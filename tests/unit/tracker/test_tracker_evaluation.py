"""Tests the scores of tracks, and the reading of labelled laser recordings."""

import motrics
import numpy as np
import pytest

from whowhere import InvalidInputError
from whowhere_services.common.pose2d import Pose2D
from whowhere_training.datasets.laser_clips import Clip
from whowhere_training.evaluation.tracking import _nearest_stamps
from whowhere_training.evaluation.tracking_metrics import Moment, score


def test_scores_of_a_case_worked_by_hand():
    moments = [
        Moment({1: 1, 2: 5}, {7: 1.7, 8: 5}),
        Moment({1: 1, 2: 5}, {7: 1.8, 8: 5, 9: 3j}),
        Moment({1: 1, 2: 5}, {7: 1, 6: 5, 5: -4j}, ignored=[-4.2j]),
        Moment({}, {}),
    ]
    assert score(moments, seconds=30)._asdict() == {
        "moments": 4,
        "labels": 6,
        "mota": 0.333,
        "idf1": 0.615,
        "misses": 1,
        "false_positives": 2,
        "switches": 1,
        "false_tracks_per_minute": 2,
        "unmoving_tracks_per_minute": None,
        "tracks_per_moment": 1.75,
        "people": 2,
        "people_reported": 2,
        "first_report_delay_s": 0,
        "first_report_distance_m": 3,
        "recall_by_range": {"0 to 2 m": 0.667, "4 to 6 m": 1},
    }
    partial = score(moments, seconds=30, complete=False)
    assert (partial.mota, partial.false_tracks_per_minute, partial.misses) == (None, None, 1)


@pytest.mark.parametrize("seed", range(5))
def test_the_sparse_idf1_equals_that_of_motrics(seed):
    rng = np.random.default_rng(seed)

    def somewhere(ids):
        return {
            each: complex(*rng.uniform(0, 3, 2)) for each in rng.permutation(ids)[: rng.integers(5)].tolist()
        }

    moments = [Moment(somewhere(4 + 3 * seed), somewhere(9)) for _ in range(40)]
    is_near = [
        [[abs(a - b) <= 0.75 for b in each.tracks.values()] for a in each.people.values()] for each in moments
    ]
    ids = [list(each.people) for each in moments], [list(each.tracks) for each in moments]
    assert (
        score(moments, 4).idf1 == round(motrics.compute_identity_from_similarity(*ids, is_near).idf1, 3) > 0
    )


def test_a_label_gets_the_nearest_result_even_if_the_clock_jumped_back():
    indices, gaps = _nearest_stamps(np.array([50.0, 60, 10, 20, 20]), np.array([0.0, 15, 21, 56, 99]))
    assert (indices.tolist(), gaps.tolist()) == ([2, 2, 3, 1, 1], [10, 5, 1, 4, 39])


def test_a_person_is_first_reported_when_they_have_a_track_of_their_own():
    moments = [
        Moment({}, {}, stamp_s=9),
        Moment({1: 6, 2: 6 + 0.6j}, {}, stamp_s=10),
        Moment({1: 5, 2: 5 + 0.6j}, {7: 5 + 3j}, stamp_s=10.5),
        Moment({1: 4, 2: 4 + 0.6j}, {8: 4 + 0.1j}, stamp_s=11.5),
        Moment({1: 3, 2: 3 + 0.6j}, {8: 3}, stamp_s=12),
    ]
    scores = score(moments, seconds=3)
    assert (scores.people, scores.people_reported) == (2, 1)
    assert (scores.first_report_delay_s, scores.first_report_distance_m) == (1.5, 4)
    assert score(moments, seconds=3, named=False).first_report_delay_s is None


def test_a_track_is_unmoving_if_it_stays_put_on_the_floor_while_the_robot_drives():
    moments = [Moment({}, {1: 5 - x, 2: 2, 3: 1j}, pose=Pose2D(translation=x)) for x in range(4)]
    assert score(moments, seconds=30, complete=False).unmoving_tracks_per_minute == 2


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"weights": [1]}, "stamps, ranges"),
        ({"stamps": [0, 1], "ranges": np.ones((3, 9)), "angle_min": 0, "angle_increment": 0.1}, "2 scans"),
        ({"stamps": [0], "ranges": np.ones((1, 9)), "angle_min": 0, "angle_increment": 0}, "angle_increment"),
    ],
)
def test_a_file_that_is_no_recording_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InvalidInputError, match=cause):
        Clip.load(tmp_path / "a.npz")
