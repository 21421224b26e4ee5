"""Tests the tracking of people whose legs give few returns, and of people who stand alone on free floor."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import minimum_filter1d

from support.laser_scenes import (
    ROOM,
    all_numbers,
    person,
    place_of,
    placed,
    post,
    scan,
    times,
    tracked_in_process,
)
from whowhere import Transform
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.filtering.multi_sensor_tracker import MultiSensorTracker
from whowhere_services.tracker.laser.leg_network import LegNetwork
from whowhere_services.tracker.laser.polar_scan import PolarScan
from whowhere_services.tracker.laser.scan_history import ScanHistory, circular_minimum
from whowhere_services.tracker.range_detector import RangeDetections, RangeResult
from whowhere_training.laser.scanners import too_faint


def dark_walker(seconds):
    """Return a scan of a walker who nears a driving robot. One leg gives 3 returns, in two scans of three."""
    index, pose = round(seconds * 10), (0.5 * seconds, 0, 0)
    legs, options = person(7 + 1j, -1.2, seconds), {"degrees": 0.35, "field": 270}
    reading = placed(seconds, legs, pose, **options)
    on_legs = np.isfinite(scan(seconds, legs, pose, room=[], **options).ranges).nonzero()[0]
    ranges = reading.scan.ranges.copy()
    ranges[on_legs[3 if index % 3 else 0 :]] = np.inf
    return replace(reading, scan=replace(reading.scan, ranges=ranges))


def test_a_walker_in_dark_trousers_is_reported_while_still_far_away():
    answers = tracked_in_process(dark_walker(t) for t in times(2.5))
    assert all_numbers(answers) == {1}
    assert all(answer.tracks for answer in answers[15:])
    assert abs(place_of(answers[-1].tracks[0]) - (4 + 1j)) < 0.4


@pytest.mark.parametrize(("clearance_m", "is_reported"), [(None, False), (0.6, False), (3.0, True)])
def test_a_fair_detection_among_clutter_is_believed_only_if_it_stands_alone(clearance_m, is_reported):
    positions, log_odds = np.array([3, 5j, 1 + 5j, 2 + 5j, 3 + 5j]), np.array([1.0, -2, -2, -2, -2])
    clearance = None if clearance_m is None else np.array([clearance_m, 0.6, 0.6, 0.6, 0.6])
    detections = RangeDetections(positions, log_odds, np.full(5, -1.0), clearance)
    tracker = MultiSensorTracker(DEFAULT_CONFIG.filter, itertools.count(1))
    for t in times(3):
        tracker.step_range(0, t, RangeResult(detections, lambda where: np.ones(len(where))))
    assert [place_of(each) for each in tracker.tracks(3, ["laser"])] == [pytest.approx(3)] * is_reported


def test_clearance_leaves_out_a_persons_own_legs_and_remembers_what_has_faded():
    history, clearances = ScanHistory(DEFAULT_CONFIG.leg_detector), []
    for t in times(3):
        reading = placed(t, person(3 + 0j) + [post(3, 1, 0.1)] * (t < 1), (0.3 * t, 0, 0))
        history.add(PolarScan(reading.scan, reading.laser), t)
        clearances += history.clearance(np.array([3 - 0.3 * t + 0j]), own_radius_m=0.5).tolist()
    # The post is a metre away, and the nearest wall five.
    assert [clearances[k] for k in (0, 1, 9, 15, 30)] == pytest.approx([0, 1, 1, 1, 5], abs=0.1)


def test_somebody_who_vanishes_in_plain_view_is_dropped_long_before_their_track_expires():
    answers = tracked_in_process(placed(t, person(3 - 1j, 1j, t) * (t <= 2)) for t in times(3))
    assert [len(answers[k].tracks) for k in (20, 22, 30)] == [1, 1, 0]


def test_a_beam_with_no_return_is_weaker_proof_that_nobody_is_there():
    def visibility(room):
        polar_scan = PolarScan(scan(0, [post(0, 3, 0.1)], room=room), Transform())
        return polar_scan.visibility(np.array([3 + 0j]), no_return_weight=0.25).item()

    assert (visibility(ROOM), visibility([])) == (1, 0.25)


@pytest.mark.parametrize("seed", range(5))
def test_a_weak_scanner_loses_more_of_a_leg_the_further_away_it_is(seed):
    def fraction_lost(distance_m):
        ranges = np.tile(scan(0, [post(distance_m, 0, 0.14)], degrees=0.25, room=[]).ranges, (200, 1))
        lost = too_faint(np.random.default_rng(seed), ranges, math.radians(0.25), np.full(ranges.shape, 4))
        return lost[np.isfinite(ranges)].mean()

    near, middle, far = map(fraction_lost, (1, 3.5, 8))
    assert near < 0.1 < middle < 0.8 < far


@pytest.mark.parametrize("width", [3, 7, 17])
def test_the_circular_minimum_agrees_with_scipy(width):
    values = np.random.default_rng(width).random(100)
    assert np.array_equal(circular_minimum(values, width), minimum_filter1d(values, width, mode="wrap"))


def test_weights_in_the_layout_of_the_first_release_still_find_a_walker(tmp_path):
    shipped, arrays = LegNetwork.load(), {"format": 1}
    for index, (weights, biases) in enumerate(shipped.layers):
        arrays |= {f"weights{index}": weights[: 66 if index == 0 else None], f"biases{index}": biases}
    np.savez(tmp_path / "mine.npz", calibration=shipped.calibration[[0, 1, 2, -1]], **arrays)
    readings = (scan(t, person(3 - 1j, 1j, t)) for t in times(2))
    (walker,) = tracked_in_process(readings, weights=tmp_path / "mine.npz")[-1].tracks
    assert abs(place_of(walker) - (3 + 1j)) < 0.3
