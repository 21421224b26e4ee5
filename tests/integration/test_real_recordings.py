"""These tests replay recordings from real robots. Scores on real data are in `tests/accuracy`."""

import csv
import math

import pytest

from support.helpers import json_lines, refusal, succeed
from whowhere import Box


def test_a_real_lasers_track_projects_onto_the_motion_captured_person(shared):
    recording = shared / "recordings" / "hokuyo_walker"
    with (recording / "truth.csv").open() as file:
        *_, truth = csv.DictReader(file)
    true_position = float(truth["x"]), float(truth["y"])
    true_box = Box(*(float(truth[key]) for key in ("u_min", "v_min", "u_max", "v_max")))

    people = json_lines(succeed("replay", recording))[-1]["people"]
    (walker,) = (each for each in people if math.dist((each["x"], each["y"]), true_position) < 0.1)
    assert Box(*walker["box"]).overlap(true_box) > 0.7


@pytest.mark.parametrize(
    ("name", "count", "frame_id"),
    [
        ("neato_follow", 189, "odom"),
        ("gazebo_bz2.bag", 131, "odom"),
        ("rplidar_360.bag", 97, "laser_hog"),
    ],
)
def test_bags_from_other_robots_replay(shared, name, count, frame_id):
    results = json_lines(succeed("replay", shared / "recordings" / "variety" / name))
    assert [each["frame"] for each in results] == [frame_id] * count


def test_a_bag_that_cannot_be_used_says_why(shared):
    assert "several PointCloud2 topics" in refusal(
        "replay", shared / "recordings" / "variety" / "clouds_only.mcap"
    )
