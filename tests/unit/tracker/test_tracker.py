"""Tests the default tracker on scans."""

import cmath
import math
from dataclasses import replace

import numpy as np
import pytest

from support.laser_scenes import (
    OFFICE,
    all_numbers,
    box,
    numbers,
    person,
    place_of,
    placed,
    post,
    scan,
    times,
    tracked_in_process,
)
from whowhere import Box, ImageBoxes, PlacedScan, Problem, Transform, limits
from whowhere.tracker import Coverage, Observation, Observations


@pytest.fixture
def track():
    return tracked_in_process


def only_track(answers, near, within=0.2):
    (found,) = answers[-1].tracks
    assert all_numbers(answers) == {found.number}
    assert abs(place_of(found) - near) < within
    return found


@pytest.mark.parametrize("hertz", [5, 10, 40])
def test_a_walker_gets_one_track_with_their_velocity(track, hertz):
    answers = track(scan(t, person(3 - 1.5j, 1.2j, t)) for t in times(2, hertz))
    walker = only_track(answers, 3 + 0.9j)
    assert answers[hertz // 2].tracks
    assert (walker.motion.vx, walker.motion.vy) == pytest.approx((0, 1.2), abs=0.2)
    assert np.linalg.eigvalsh(walker.motion.covariance).min() > 0
    assert (walker.seen, walker.sensors, walker.probability > 0.9) == (True, ("laser",), True)


@pytest.mark.parametrize(
    ("distance", "degrees", "field", "build", "height"),
    [
        (8, 0.25, 270, "legs", 0),
        (7, 0.5, 180, "legs", 0),
        (5.5, 1, 180, "legs", 0),
        (3, 0.05, 60, "legs", 0),
        (3, 0.33, 240, "one leg", 0),
        (4, 0.5, 180, "coat", 0),
        (4, 0.5, 180, "waist", 0),
        (6, 0.25, 270, "waist", 1),
    ],
)
def test_people_are_found_far_away_and_by_any_scanner(track, distance, degrees, field, build, height):
    options = {"height": height, "degrees": degrees, "field": field}
    only_track(
        track(placed(t, person(distance - 1j, 1j, t, build), **options) for t in times(2)), distance + 1j
    )


def test_furniture_is_nobody_and_a_walker_among_it_is_found(track):
    answers = track(placed(t, OFFICE + person(4.5 - 2j, 1j, t), (0.4 * t - 1, 0, 0.1 * t)) for t in times(4))
    only_track(answers, 4.5 + 2j)


@pytest.mark.parametrize("with_odometry", [True, False])
@pytest.mark.parametrize("hertz", [5, 20])
def test_nobody_appears_when_the_robot_turns_on_the_spot(track, with_odometry, hertz):
    reading = placed if with_odometry else scan
    answers = track(reading(t, OFFICE, (0, 0, 0.9 * max(t - 1, 0)), field=240) for t in times(5, hertz))
    assert all_numbers(answers) == set()


@pytest.mark.parametrize(("build", "height"), [("legs", 0), ("waist", 1)])
def test_somebody_who_never_moves_gets_a_track_that_lasts(track, build, height):
    answers = track(placed(t, OFFICE + person(2 + 0j, build=build), height=height) for t in times(10, 5))
    only_track(answers, 2)
    assert all(answer.tracks for answer in answers[5:])


def test_somebody_in_a_long_coat_who_stops_is_still_followed(track):
    answers = track(scan(t, person(3 - 2j, 1j, min(t, 2), "coat")) for t in times(12, 5))
    only_track(answers, 3)


@pytest.mark.parametrize("with_odometry", [True, False])
def test_a_standing_person_keeps_their_track_while_the_robot_drives_and_turns(track, with_odometry):
    reading = placed if with_odometry else scan
    answers = track(reading(t, OFFICE + person(3 + 0.5j), (0.3 * t, 0, 0.8 * t)) for t in times(3))
    found = only_track(answers, 3 + 0.5j if with_odometry else (2.1 + 0.5j) * cmath.rect(1, -2.4))
    assert (found.motion.vx, found.motion.vy) == pytest.approx((0, 0), abs=0.2)


def driving_past_somebody(seconds):
    return scan(seconds, OFFICE + person(3 + 0.5j), (0.3 * seconds, 0, 0.8 * seconds))


@pytest.mark.parametrize("rounding", [0, 1e-12])
def test_a_standing_person_keeps_their_track_while_the_odometry_is_frozen(track, rounding):
    answers = track(PlacedScan(driving_past_somebody(t), "odom", Transform(x=rounding * t)) for t in times(3))
    found = only_track(answers, (2.1 + 0.5j) * cmath.rect(1, -2.4))
    assert (found.motion.vx, found.motion.vy) == pytest.approx((0, 0), abs=0.2)


def test_a_frame_on_the_robot_is_known_by_its_flag_even_if_the_scanner_turns_in_it(track):
    # The base drives straight on, and the scanner turns on it.
    readings = [
        PlacedScan(driving_past_somebody(t), "base", Transform.planar(0, 0, 0.8 * t)) for t in times(3)
    ]
    on_robot = only_track(track(replace(each, frame_is_on_robot=True) for each in readings), 2.1 + 0.5j)
    assert on_robot.motion.vx == pytest.approx(0, abs=0.1)
    # Without the flag, the poses are believed, and so the person seems to come towards the robot.
    believed = min(track(readings)[-1].tracks, key=lambda each: abs(place_of(each) - (2.1 + 0.5j)))
    assert believed.motion.vx == pytest.approx(-0.3, abs=0.1)


def test_a_parked_robot_leaves_a_standing_person_where_they_are(track):
    answers = track(placed(t, OFFICE + person(3 + 0.5j), (1, 0, 0.5)) for t in times(3))
    found = only_track(answers, 3 + 0.5j, within=0.1)
    assert (found.motion.vx, found.motion.vy) == pytest.approx((0, 0), abs=0.05)


@pytest.mark.parametrize("velocity", [0j, 0.5j])
def test_a_person_across_the_two_ends_of_a_scan_is_one_person(track, velocity):
    only_track(track(scan(t, person(-2 - velocity, velocity, t)) for t in times(2)), -2 + velocity)


def test_a_ghost_beside_a_wall_does_not_take_over_a_track(track):
    # The walker brushes past a post, goes behind a screen, and comes out again.
    scenery = [box(3.6, 0, 0.1, 8), post(3.35, -0.45, 0.12), box(2, 0.1, 0.05, 0.6)]
    only_track(track(scan(t, scenery + person(3 - 2.5j, 1j, t)) for t in times(4.5)), 3 + 2j)


@pytest.mark.parametrize("hertz", [5, 10])
def test_two_people_who_cross_keep_their_numbers(track, hertz):
    answers = track(scan(t, person(2.5 - 2j, 1j, t) + person(3.1 + 2j, -1j, t)) for t in times(4, hertz))
    first, last = (
        {each.number: each.motion.vy > 0 for each in answer.tracks}
        for answer in (answers[hertz], answers[-1])
    )
    assert first == last
    assert all_numbers(answers) == {1, 2}


def test_a_hidden_track_coasts_but_not_into_a_wall(track):
    answers = track(scan(t, [box(4, 0, 0.1, 8), *person(1.5 + 0j, 1.2, t) * (t <= 1.7)]) for t in times(3))
    coasting = [each for answer in answers[18:] for each in answer.tracks]
    assert len(coasting) >= 3
    assert not any(each.seen for each in coasting)
    assert 3.5 < max(each.motion.x for each in coasting) < 3.95


def test_a_number_is_never_used_twice(track):
    visits = [scan(t, person(2 + 0j) * (t % 4 < 1)) for t in times(5)]
    elsewhere = [placed(t, person(2 + 0j)) for t in times(1)]
    answers = track(visits + elsewhere)
    assert numbers(answers[k] for k in (9, 39, 49, -1)) == [[1], [], [2], [3]]


WALK = [scan(t, OFFICE + person(4 - 1j, 1j, t), field=270) for t in times(1.5)]


def backwards(plain):
    step = -plain.angle_increment
    return replace(
        plain,
        ranges=plain.ranges[::-1],
        angle_min=plain.angle_max,
        angle_max=plain.angle_min,
        angle_increment=step,
    )


def turned(plain):
    return replace(plain, angle_min=plain.angle_min + math.pi, angle_max=plain.angle_max + math.pi)


def shorter(plain):
    lost = plain.stamp_ns // 10**8 % 4
    last = plain.angle_max - lost * plain.angle_increment
    return replace(plain, ranges=plain.ranges[: len(plain.ranges) - lost], angle_max=last)


def upside_down(plain):
    return replace(plain, ranges=plain.ranges[::-1], angle_min=-plain.angle_max, angle_max=-plain.angle_min)


@pytest.mark.parametrize(
    ("change", "mount"),
    [
        (backwards, Transform()),
        (turned, Transform.planar(0, 0, math.pi)),
        (upside_down, Transform(qx=1, qw=0)),
        (shorter, Transform()),
    ],
)
def test_however_a_scanner_is_mounted_or_numbers_its_beams_the_people_are_the_same(track, change, mount):
    plain = only_track(track(WALK), 4 + 0.5j)
    only_track(track(PlacedScan(change(each), "odom", mount) for each in WALK), place_of(plain), within=0.01)


@pytest.mark.parametrize("nothing", [np.nan, -np.inf, 0, -1, 0.01, 20, 3e38])
def test_every_way_to_say_no_return_gives_the_same_people(track, nothing):
    def in_open_air(value):
        return track(replace(each, ranges=np.where(each.ranges > 5, value, each.ranges)) for each in WALK)

    only_track(in_open_air(np.inf), 4 + 0.5j)
    assert in_open_air(nothing) == in_open_air(np.inf)


def test_two_scanners_give_one_track_as_a_walker_passes_from_one_to_the_other(track):
    mounts = {"front": ((0.3, 0, 0), 0), "rear": ((-0.3, 0, math.pi), -0.02)}
    answers = track(
        placed(t + 1 + late, person(2.5 + 2j, -1, t + late), pose, field=240, sensor=name)
        for t in times(5)
        for name, (pose, late) in mounts.items()
    )
    only_track(answers, -2.5 + 2j)
    assert [answers[k].tracks[0].sensors for k in (10, 50, 100)] == [("front",), ("front", "rear"), ("rear",)]
    assert all(answer.tracks[0].seen for answer in answers[10:])


def test_boxes_are_tracked_in_pixels_through_a_crossing_and_a_gap(track):
    def boxes(k):
        return [Box(10 * k, 50, 10 * k + 40, 170), Box(200 - 10 * k, 20, 260 - 10 * k, 200)][
            k in (9, 10, 11) :
        ]

    answers = track(ImageBoxes(k * 10**8, boxes(k)) for k in range(20))
    assert [(each.number, each.seen) for each in answers[10].tracks] == [(1, False), (2, True)]
    assert [(each.number, each.box, each.motion) for each in answers[-1].tracks] == [
        (number, each, None) for number, each in enumerate(boxes(19), 1)
    ]
    assert answers[-1].frame == "image"


GOOD = scan(2.6, person(2 + 0j))
SEEN = Observation(2, 0, 0.01, 0, 0.01, 0.9)


def observed(*people, stamp_ns=GOOD.stamp_ns, coverage=None):
    return Observations(stamp_ns, "laser", people, "color", coverage)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (replace(GOOD, ranges=GOOD.ranges[:500]), "500 ranges, but its angles make 720"),
        (replace(GOOD, angle_increment=0), "step other than 0"),
        (replace(GOOD, angle_min=-180, angle_max=179.5, angle_increment=0.5), "radians"),
        (replace(GOOD, range_max=0), "range_max"),
        (replace(GOOD, ranges=np.ones(limits.BEAMS + 1)), "limit of 20000"),
        (replace(GOOD, stamp_ns=23 * 10**8), "0.200 s older than the one before"),
        (PlacedScan(GOOD, "laser", Transform(x=math.nan)), "NaN"),
        (PlacedScan(GOOD, "laser", Transform(), Transform(qw=0)), "map pose"),
        (ImageBoxes(GOOD.stamp_ns, [Box(0, 0, math.nan, 5)]), "finite"),
        (observed(replace(SEEN, x=math.inf)), "infinity"),
        (observed(replace(SEEN, xy=0.02)), "positive definite"),
        (observed(replace(SEEN, probability=90)), "from 0 to 1"),
        (observed(*[SEEN] * (limits.TRACKS + 1)), "limit of 500"),
        (observed(coverage=Coverage(0, 0, 0, 30, 0, 5)), "radians"),
        (observed(SEEN, stamp_ns=0), "2.500 s older than another sensor's"),
    ],
)
def test_a_bad_reading_is_reported_and_the_tracks_go_on(track, bad, cause):
    *_, problem, after = track([*(replace(GOOD, stamp_ns=k * 10**8) for k in range(20, 26)), bad, GOOD])
    assert isinstance(problem, Problem)
    assert cause in problem.cause
    assert numbers([after]) == [[1]]


def test_sensors_stop_at_their_limit(track):
    *_, last, past = track(replace(observed(), sensor=f"camera{k}") for k in range(33))
    assert last.tracks == ()
    assert "limit of 32" in past.cause
