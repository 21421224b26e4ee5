"""Bags with unusual scanners and cameras, or with damage, still give results through the services."""

from dataclasses import replace

import numpy as np
import pytest

from support.bags import START, read, writing
from support.helpers import TENTH, json_lines, legs_scan, replayed, run
from whowhere import Pose, Transform

SCAN = legs_scan(START, [(3, 0)])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bag"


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


def test_a_laser_with_no_mount_is_not_guessed_to_face_forward(gateway, path):
    with writing(path) as bag:
        bag.odometry(START, Transform(x=5))
        bag.scan(SCAN)
    (result,), (problem,) = replayed(gateway, read(path))
    assert result.frame == "laser"
    assert "mount" in problem.cause


def test_replay_keeps_the_results_of_a_cut_bag_and_names_the_cause(path, tmp_path, services):
    with writing(path) as bag:
        for k in range(100):
            bag.scan(legs_scan(START + k * TENTH, [], beams=4000))
    (tmp_path / "cut.mcap").write_bytes((path / "bag.mcap").read_bytes()[:100_000])
    done = run("replay", tmp_path / "cut.mcap", "--gateway", services["gateway"].address)
    assert (done.returncode, len(json_lines(done.stdout))) == (0, 6)
    assert "cut.mcap at 1700000000500000000 ns: the file is cut short" in done.stderr
