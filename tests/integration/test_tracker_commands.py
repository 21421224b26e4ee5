"""Tests the commands `serve tracker` and `evaluate tracks`."""

import json

import pytest

from support.bags import writing
from support.helpers import refusal, started, succeed
from support.laser_scenes import person, placed, times, tracked, tracked_in_process
from whowhere import Problem, UnavailableError


def evaluated(*args):
    return json.loads(succeed("evaluate", "tracks", *args, "--json"))


@pytest.mark.parametrize("method", ["learned", "minima"])
def test_the_service_gives_the_answers_that_the_unit_tests_check(tmp_path, method):
    (tmp_path / "zones.yaml").write_text("frame: odom\nzones: {mirror: [[-1, 2], [1, 2], [1, 4], [-1, 4]]}")
    readings = [placed(t, person(3 - 1j, 1j, t) + person(3j)) for t in [*times(1), 0.5, 1.1]]
    with started("tracker", method=method, zones=tmp_path / "zones.yaml") as service:
        answers = tracked(service, readings)
    assert (isinstance(answers[-2], Problem), len(answers[-1].tracks)) == (True, 1)
    assert answers == tracked_in_process(readings, method=method, zones=tmp_path / "zones.yaml")


def test_the_service_does_not_start_on_bad_weights(tmp_path):
    (weights := tmp_path / "map.pgm").write_bytes(b"P5 1 1 255 0")
    with pytest.raises(UnavailableError, match="train laser"), started("tracker", weights=weights):
        pass


def test_a_bag_is_scored_against_its_truth_with_ranges_from_the_robot(tmp_path):
    rows = ["stamp_ns;Person;x;y"]
    with writing(tmp_path / "bag") as bag:
        for t in times(3):
            reading = placed(10 + t, person(6 - 1.5j, 1j, t), (3, 0, 1))
            bag.tf("/tf", reading.stamp_ns, "odom", "base_link", reading.laser)
            bag.scan(reading.scan, frame="base_link")
            rows += [f"{reading.stamp_ns + 10**6};walker;6;{t - 1.5}"] * (t >= 1)
    (tmp_path / "truth.csv").write_text("\n".join(rows))
    scores = evaluated(tmp_path / "bag", "--truth", tmp_path / "truth.csv")
    assert (scores["moments"], scores["mota"], scores["recall_by_range"]) == (21, 1, {"2 to 4 m": 1})
    assert "--truth" in refusal("evaluate", "tracks", tmp_path / "bag")


# The bounds guard what was measured; docs/methods/tracking.md has the figures.


def test_real_walkers_that_training_left_out_are_tracked(shared):
    scores = evaluated(shared / "laser" / "train" / "mcgill_walk_3.npz")
    assert scores["mota"] > 0.9
    assert scores["recall_by_range"]["6 to 8 m"] > 0.75


def test_a_real_empty_room_that_training_left_out_stays_empty(shared):
    assert evaluated(shared / "laser" / "train" / "mcgill_empty_right.npz")["false_tracks_per_minute"] < 1
