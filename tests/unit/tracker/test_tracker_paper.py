"""Tests the paper's method, `--method minima`."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.helpers import TENTH, legs_scan
from support.laser_scenes import numbers, tracked_in_process
from whowhere import PlacedScan, Transform
from whowhere.tracker import Observation, Observations
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.laser import local_minima
from whowhere_tools.simulator.raycast import Solid

find_people = partial(local_minima.find_people, config=DEFAULT_CONFIG.local_minima)


@pytest.fixture
def track():
    return partial(tracked_in_process, method="minima")


@given(st.floats(0.8, 4), st.floats(-math.pi, math.pi), st.sampled_from([720, 1440]))
def test_two_legs_are_one_person_at_any_bearing_and_on_the_seam(distance, bearing, beams):
    for angle in (bearing, math.pi, math.pi - 0.11 / distance):
        place = distance * math.cos(angle), distance * math.sin(angle)
        (found,) = find_people(legs_scan(0, [place], beams))
        assert math.dist(found, place) < 0.1


@pytest.mark.parametrize("nothing", [np.nan, np.inf, -np.inf, 0, -1, 0.01, 20, 3e38])
def test_every_way_to_say_no_return_means_the_same(nothing):
    scan = legs_scan(0, [(2, 1)])
    open_air = replace(scan, ranges=np.where(scan.ranges > 5, nothing, scan.ranges))
    assert len(open_air.points()) == np.count_nonzero(scan.ranges <= 5)
    assert find_people(open_air) == pytest.approx(np.array([(2, 1)]), abs=0.07)


def test_a_scan_that_runs_backwards_gives_the_same_people():
    scan = legs_scan(0, [(2, 1)], field=math.pi)
    backwards = replace(
        scan, ranges=scan.ranges[::-1], angle_min=scan.angle_max, angle_increment=-scan.angle_increment
    )
    assert find_people(backwards) == pytest.approx(find_people(scan))


def test_a_person_in_open_air_between_two_near_things_is_found():
    walls = [Solid(1, y, 0.1, 1, 0, 2, (0, 0, 0)) for y in (-0.7, 0.7)]
    scan = legs_scan(0, [(3, 0)], others=walls)
    (found,) = find_people(replace(scan, range_max=5))
    assert found == pytest.approx((3, 0), abs=0.1)


def test_walls_thin_poles_and_wide_cabinets_are_nobody():
    things = [Solid(2, 0, 0.03, 0.03, 0, 1, (0, 0, 0), round=True), Solid(0, 3, 1.2, 0.5, 0, 1, (0, 0, 0))]
    assert len(find_people(legs_scan(0, [], others=things))) == 0


def test_a_track_needs_three_scans_in_a_row(track):
    there = [True, True, False, True, True, True]
    answers = track(legs_scan(k * TENTH, [(2, 0)] * is_there) for k, is_there in enumerate(there))
    assert numbers(answers) == [[], [], [], [], [], [1]]


@pytest.mark.parametrize("hertz", [5, 10, 40])
def test_a_walker_gets_one_track_with_their_velocity(track, hertz):
    answers = track(
        legs_scan(k * 10**9 // hertz, [(3, -1.5 + 1.2 * k / hertz)]) for k in range(2 * hertz + 1)
    )
    (walker,) = answers[-1].tracks
    assert walker.number == 1
    assert (walker.motion.x, walker.motion.y) == pytest.approx((3, 0.9), abs=0.1)
    assert (walker.motion.vx, walker.motion.vy) == pytest.approx((0, 1.2), abs=0.1)
    assert np.linalg.eigvalsh(walker.motion.covariance).min() > 0


def test_a_standing_person_stays_put_while_the_robot_drives_and_turns(track):
    poses = [Transform.planar(0.05 * k, 0, 0.1 * k) for k in range(30)]
    seen_at = [pose.inverse().apply(np.array([3.0, 2.0]))[:2] for pose in poses]
    answers = track(PlacedScan(legs_scan(k * TENTH, [seen_at[k]]), "odom", poses[k]) for k in range(30))
    (person,) = answers[-1].tracks
    assert (answers[-1].frame, person.number) == ("odom", 1)
    assert (person.motion.x, person.motion.y, person.motion.vx, person.motion.vy) == pytest.approx(
        (3, 2, 0, 0), abs=0.08
    )


def test_a_hidden_track_coasts_for_a_second_and_its_number_is_never_reused(track):
    there = [True] * 5 + [False] * 5 + [True] + [False] * 12 + [True] * 3
    answers = track(legs_scan(k * TENTH, [(2, 0)] * is_there) for k, is_there in enumerate(there))
    before, hidden, back = (answers[k].tracks[0] for k in (4, 9, 10))
    assert [(each.number, each.seen) for each in (before, hidden, back)] == [(1, True), (1, False), (1, True)]
    assert hidden.motion.covariance[0, 0] > 4 * before.motion.covariance[0, 0]
    assert numbers(answers)[-4:] == [[], [], [], [2]]


def test_two_people_who_pass_keep_their_numbers(track):
    answers = track(legs_scan(k * TENTH, [(2, -2 + 0.1 * k), (3, 2 - 0.1 * k)]) for k in range(40))
    ends = {each.number: round(each.motion.x) for each in answers[-1].tracks}
    assert ends == {each.number: round(each.motion.x) for each in answers[3].tracks}
    assert sorted(ends.values()) == [2, 3]


def test_a_second_scanner_that_sees_nobody_does_not_break_a_track(track):
    answers = track(
        PlacedScan(replace(legs_scan(k * TENTH + offset, people), sensor=name), "odom", Transform())
        for k in range(4)
        for name, offset, people in (("front", 0, [(2, 0)]), ("rear", -1000, []))
    )
    assert [(each.number, each.seen, each.sensors) for each in answers[-1].tracks] == [(1, True, ("front",))]


def test_observations_are_only_matched_while_scans_come_and_tracked_when_none_do(track):
    people = [Observation(x, 0, 0.01, 0, 0.01, 0.9) for x in (4, 2.1)]
    looks = [Observations(k * TENTH, "laser", people, "color") for k in range(4)]
    scans = [legs_scan(k * TENTH, [(2, 0)]) for k in range(4)]
    fused = track(reading for pair in zip(scans, looks, strict=True) for reading in pair)[-1]
    assert (numbers([fused]), fused.matches) == ([[1]], (0, 1))
    assert sorted(track(looks)[-1].matches) == [1, 2]
