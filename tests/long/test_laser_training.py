"""Tests `whowhere train laser`."""

import numpy as np

from support.helpers import refusal, started, succeed
from support.laser_scenes import OFFICE, person, place_of, scan, times, tracked


def test_weights_that_a_user_trains_find_a_walker(tmp_path):
    stamps = times(4)
    scans = [scan(t, OFFICE + person(0.7 - 2j, 1j, t), degrees=1) for t in stamps]
    (tmp_path / "recordings").mkdir()
    np.savez(
        tmp_path / "recordings" / "office.npz",
        stamps=stamps,
        ranges=[each.ranges[::-1] for each in scans],
        angle_min=scans[0].angle_max,
        angle_increment=-scans[0].angle_increment,
        people=[(index, 1, 0.7, t - 2) for index, t in enumerate(stamps)],
    )
    weights = tmp_path / "laser.npz"
    succeed("train", "laser", tmp_path / "recordings", "--out", weights, "--clips", 150, "--epochs", 12)
    with started("tracker", weights=weights) as service:
        (walker,) = tracked(service, [scan(t, person(3 - 1j, 1j, t)) for t in times(3)])[-1].tracks
    assert abs(place_of(walker) - (3 + 2j)) < 0.3


def test_training_destroys_no_file(tmp_path):
    np.savez(tmp_path / "scans.npz", ranges=np.ones(3))
    (gallery := tmp_path / "gallery.db").write_text("precious")
    assert "exists, and is not" in refusal("train", "laser", tmp_path, "--out", gallery)
    assert gallery.read_text() == "precious"
