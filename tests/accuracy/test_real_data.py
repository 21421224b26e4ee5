"""On real recordings. The bounds guard what was measured; docs/figures.md has the figures."""

import csv
import math
import zipfile

import numpy as np
import pytest

from support.helpers import json_lines, refusal, succeed
from whowhere import Box


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_people_enrolled_in_one_classroom_recording_are_found_and_named_in_the_other(shared, tmp_path):
    crowd, queue = (shared / "recordings" / name for name in ("classroom_crowd", "classroom_queue"))
    succeed("enroll", crowd, "--labels", crowd / "truth.csv", "--gallery", tmp_path / "g.db")
    results = {
        each["stamp_ns"]: each["people"]
        for each in json_lines(succeed("replay", queue, "--gallery", tmp_path / "g.db"))
    }
    found, right = [], []
    for row in rows(queue / "truth.csv"):
        at = float(row["x"]), float(row["y"])
        near = [
            each for each in results[int(row["stamp_ns"])] if math.dist(at, (each["x"], each["y"])) < 0.75
        ]
        found.append(bool(near))
        right.append(row["person"] in [each["name"] for each in near])
    assert len(results) == 108
    assert np.mean(found) > 0.92
    assert np.mean(right) > 0.7


def test_a_real_lasers_track_projects_onto_the_motion_captured_person(shared):
    recording = shared / "recordings" / "hokuyo_walker"
    truth, last = rows(recording / "truth.csv")[-1], json_lines(succeed("replay", recording))[-1]
    (walker,) = (
        each
        for each in last["people"]
        if math.dist((each["x"], each["y"]), (float(truth["x"]), float(truth["y"]))) < 0.1
    )
    assert (
        Box(*walker["box"]).overlap(Box(*(float(truth[key]) for key in ("u_min", "v_min", "u_max", "v_max"))))
        > 0.7
    )


def test_a_real_video_gives_tracked_and_named_boxes(shared, tmp_path):
    pets = shared / "identity" / "pets"
    with zipfile.ZipFile(pets / "crops.zip") as crops:
        for row in rows(pets / "index.csv"):
            if int(row["frame"]) <= 300 and float(row["visible"]) >= 0.7:
                crops.extract(row["file"], tmp_path / "known" / row["person"])
    succeed("enroll", "known", cwd=tmp_path)
    results = json_lines(succeed("replay", pets / "video.avi", "--gallery", tmp_path / "gallery.db"))
    found, right = [], []
    for row in rows(pets / "tracks.csv"):
        if int(row["frame"]) > 300 and row["scored"] == "1":
            x, y, w, h = (float(row[key]) for key in "xywh")
            near = [
                each
                for each in results[int(row["frame"]) - 1]["people"]
                if Box(*each["box"]).overlap(Box(x, y, x + w, y + h)) >= 0.5
            ]
            found.append(bool(near))
            right += [
                each["name"] == row["person"]
                for each in near
                if each["name"] and (tmp_path / "known" / row["person"]).exists()
            ]
    assert len(results) == 795
    assert np.mean(found) > 0.7
    assert len(right) > 200
    assert np.mean(right) > 0.9


@pytest.mark.parametrize(
    ("name", "count", "frame"),
    [
        ("neato_follow", 189, "odom"),
        ("gazebo_bz2.bag", 131, "odom"),
        ("rplidar_360.bag", 97, "laser_hog"),
    ],
)
def test_bags_from_other_robots_replay(shared, name, count, frame):
    results = json_lines(succeed("replay", shared / "recordings" / "variety" / name))
    assert [each["frame"] for each in results] == [frame] * count


def test_a_bag_that_cannot_be_used_says_why(shared):
    assert "PointCloud2" in refusal("replay", shared / "recordings" / "variety" / "clouds_only.mcap")
