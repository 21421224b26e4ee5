"""Tests the scores of tracks, and the reading of labelled laser recordings."""

import numpy as np
import pytest

from whowhere import InvalidInputError
from whowhere_training.datasets.laser_clips import Clip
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
        "tracks_per_moment": 1.75,
        "recall_by_range": {"0 to 2 m": 0.667, "4 to 6 m": 1},
    }
    partial = score(moments, seconds=30, complete=False)
    assert (partial.mota, partial.false_tracks_per_minute, partial.misses) == (None, None, 1)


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
