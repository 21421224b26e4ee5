"""Odd clocks, scanners and cameras, from a bag to its results."""

from dataclasses import replace

import numpy as np
import pytest

from support.bags import START, read, writing
from support.helpers import TENTH, dressed, legs_scan, replayed
from whowhere import (
    Frame,
    Pose,
    Problem,
    Scan,
    Transform,
)

SCAN = legs_scan(START, [(3, 0)])
CROP = dressed((200, 30, 30), (30, 30, 200))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bag"


def test_a_camera_on_its_own_clock_is_named_with_the_offset_that_mends_it(path):
    with writing(path) as bag:
        for ns in range(START, START + 3 * TENTH, TENTH):
            bag.scan(replace(SCAN, stamp_ns=ns))
            bag.image("/image", ns - 36 * 10**9, CROP, "rgb8", arrived_ns=ns)
    (problem,) = read(path, Problem)
    assert (problem.sensor, problem.cause[:45]) == ("/image", "its clock is 36.000 s behind that of /scan; g")
    for mend in (problem.cause.split("`")[1], "stamps: arrival"):
        found = read(path, (Frame, Problem), rig=f"color: {{{mend}}}")
        assert [each.stamp_ns for each in found] == [START, START + TENTH, START + 2 * TENTH]


@pytest.mark.parametrize(("late", "count"), [(range(10, 30), 0), (range(10, 80), 1)])
def test_a_small_skew_is_named_only_if_it_lasts(path, late, count):
    with writing(path) as bag:
        for k in range(80):
            bag.scan(replace(SCAN, stamp_ns=(ns := START + k * TENTH)))
            bag.image("/image", ns - 2 * 10**9 * (k in late), CROP[:2], "rgb8", arrived_ns=ns)
    assert len(read(path, Problem)) == count


def test_zero_stamps_are_named_and_replaced_but_a_simulators_first_is_kept(tmp_path):
    for name, stamps in (("zero", [0, 0]), ("simulated", [0, TENTH])):
        with writing(tmp_path / name) as bag:
            for k, stamp_ns in enumerate(stamps):
                bag.scan(replace(SCAN, stamp_ns=stamp_ns), arrived_ns=START + k * TENTH)
    problem, *scans = read(tmp_path / "zero", (Problem, Scan))
    assert (problem.sensor, problem.cause[:19]) == ("/scan", "its stamps are zero")
    assert [each.stamp_ns for each in scans] == [START, START + TENTH]
    assert [each.stamp_ns for each in read(tmp_path / "simulated", (Problem, Scan))] == [0, TENTH]


def walk(k, **options):
    return legs_scan(START + k * TENTH, [(2.5, -1 + k / 10)], field=4, **{"beams": 720} | options)


def clockwise(scan):
    angles = {
        "angle_min": scan.angle_max,
        "angle_max": scan.angle_min,
        "angle_increment": -scan.angle_increment,
    }
    return replace(scan, ranges=scan.ranges[::-1].copy(), **angles)


def mirrored(scan):
    return replace(
        scan, ranges=scan.ranges[::-1].copy(), angle_min=-scan.angle_max, angle_max=-scan.angle_min
    )


def turned(scan):
    return replace(scan, angle_min=scan.angle_min + np.pi, angle_max=scan.angle_max + np.pi)


def without_walls(scan):
    marks = np.resize([np.inf, np.nan, 0, -np.inf, 0.01, 25], len(scan.ranges))
    return replace(scan, ranges=np.where(scan.ranges > 6, marks, scan.ranges).astype("f4"))


@pytest.mark.parametrize(
    ("scan", "mount"),
    [
        pytest.param(walk, Transform(), id="plain"),
        pytest.param(lambda k: clockwise(walk(k)), Transform(), id="negative step"),
        pytest.param(lambda k: turned(walk(k)), Transform.planar(0, 0, np.pi), id="backwards"),
        pytest.param(lambda k: mirrored(walk(k)), Transform(qx=1, qw=0), id="upside down"),
        pytest.param(lambda k: walk(k, beams=700 + 7 * (k % 5)), Transform(), id="beams vary"),
        pytest.param(lambda k: without_walls(walk(k)), Transform(), id="no return"),
    ],
)
def test_any_form_of_scan_gives_the_same_person(gateway, path, scan, mount):
    with writing(path) as bag:
        bag.tf("/tf_static", START, "base_link", "laser", replace(mount, z=0.3))
        for k in range(20):
            bag.robot([Pose(START + k * TENTH, Transform()), scan(k)])
    results, problems = replayed(gateway, read(path))
    (person,) = results[-1].people
    assert (results[-1].frame, results[-1].stamp_ns, problems) == ("odom", START + 19 * TENTH, [])
    assert person.track.motion.position_after(0) == pytest.approx((2.5, 0.9), abs=0.12)


def test_a_looped_bag_gives_a_result_for_each_scan_but_the_one_at_the_jump(gateway, path):
    with writing(path) as bag:
        for k in range(40):
            bag.scan(walk(k % 20), arrived_ns=START + k * TENTH)
    results, _ = replayed(gateway, read(path))
    assert [(each.stamp_ns - START) // TENTH for each in results] == [*range(20), *range(1, 20)]


def test_cameras_of_any_size_are_used_and_scans_do_not_wait_for_them(gateway, path):
    with writing(path) as bag:
        bag.tf("/tf_static", START, "base_link", "laser", Transform(z=0.3))
        for name, topic, pixels, encoding in (
            ("color", "/cam/color", np.tile(np.arange(160, dtype="u1")[:, None], (90, 1, 3)), "rgb8"),
            ("depth", "/cam/depth", np.full((33, 45), 5000, "u2"), "16UC1"),
        ):
            bag.tf("/tf_static", START, "base_link", name, Transform.level_camera(0, 0, 1))
            bag.image(topic, START + 15 * TENTH + 1, pixels, encoding, name)
        for k in range(20):
            bag.scan(walk(k))
    rig = "color: {field_of_view_deg: 90}\ndepth: {field_of_view_deg: 80}"
    results, problems = replayed(gateway, read(path, rig=rig))
    (person,) = results[16].people
    assert (len(results), problems) == (20, [])
    assert (person.track.box.x0 + person.track.box.x1) / 2 == pytest.approx(80 - 80 * 0.5 / 2.5, abs=4)
