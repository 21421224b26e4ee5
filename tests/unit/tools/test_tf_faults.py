"""Sensors are placed correctly when tf contradicts itself, topics are shared, or there are several robots."""

import math
from dataclasses import replace

import numpy as np
import pytest

from support import hall
from support.bags import START, read, writing
from support.helpers import TENTH
from whowhere import Calibration, Frame, Intrinsics, InvalidInputError, Pose, Scan, Transform
from whowhere_tools.doctor import examine
from whowhere_tools.doctor.report import Level

SCAN = hall.scan(0)
MOUNT, BASE = Transform(x=0.2, z=0.3), Transform.planar(3, 2, 1)
IMAGE = np.tile(np.arange(64, dtype="u1")[:, None] * 3, (48, 1, 3))
TICKS = range(START, START + 20 * TENTH, TENTH)


def recorded(path, static=(), moving=(), first=()):
    """Record a sound robot, with further edges on /tf_static and /tf. Those in `first` precede its own."""
    with writing(path) as bag:
        for edge in (*first, ("base_link", "laser", MOUNT), *static):
            bag.tf("/tf_static", START, *edge)
        for ns in TICKS:
            for offset, edge in enumerate([("odom", "base_link", BASE), *moving]):
                bag.tf("/tf", ns + offset, *edge)
            bag.scan(replace(SCAN, stamp_ns=ns + 10))
    return path


def fault_codes(path):
    return {
        each.code for each in examine.of_recording(path, {}, None, 60).findings if each.level is Level.FAULT
    }


def laser_in_odom(path):
    return (read(path, Pose)[-1].base @ read(path, Calibration)[-1].mount).translation


NAN, ELSEWHERE = Transform(x=math.nan), Transform.planar(1, 1, 2)


@pytest.mark.parametrize(
    ("edges", "code"),
    [
        ({}, None),
        ({"static": [("base_link", "laser", MOUNT)]}, None),
        ({"moving": [("map", "base_link", ELSEWHERE)]}, "tf_conflict"),
        ({"first": [("map", "base_link", ELSEWHERE)]}, "tf_conflict"),
        ({"first": [("base_footprint", "base_link", Transform(z=0.1))]}, "tf_conflict"),
        ({"first": [("bench", "laser", ELSEWHERE)]}, "tf_conflict"),
        ({"first": [("laser", "base_link", ELSEWHERE)]}, "tf_conflict"),
        ({"first": [("base_link", "odom", ELSEWHERE)]}, "tf_conflict"),
        ({"first": [("odom", "base_link", ELSEWHERE)]}, "tf_conflict"),
        ({"first": [("base_link", "laser", ELSEWHERE)]}, "tf_conflict"),
        ({"moving": [("base_link", "laser", MOUNT), ("base_link", "laser", ELSEWHERE)]}, "tf_conflict"),
        ({"moving": [("odom", "base_link", ELSEWHERE)]}, "odometry_conflict"),
        ({"moving": [("map", "odom", NAN)]}, "tf_invalid"),
        ({"moving": [("map", "odom", Transform(qw=0))]}, "tf_invalid"),
        ({"moving": [("base_link", "laser", NAN)]}, "tf_invalid"),
        ({"moving": [("odom", "base_link", NAN)]}, "tf_invalid"),
        ({"static": [("base_link", "gripper", NAN)]}, "tf_invalid"),
        ({"static": [("laser", "laser", ELSEWHERE)]}, "tf_invalid"),
    ],
)
def test_the_laser_is_placed_by_what_is_sound_and_the_cause_is_named(tmp_path, edges, code):
    path = recorded(tmp_path / "bag", **edges)
    assert fault_codes(path) == ({code} if code else set())
    if code != "odometry_conflict":
        assert laser_in_odom(path) == pytest.approx((BASE @ MOUNT).translation)
        assert len(read(path, Pose)) == 20


def test_a_mount_that_moves_or_is_calibrated_anew_is_no_fault(tmp_path):
    with writing(tmp_path / "bag") as bag:
        bag.tf("/tf_static", START, "head", "laser", MOUNT)
        for k, ns in enumerate(TICKS):
            if k == 15:
                bag.tf("/tf_static", ns, "head", "laser", Transform(z=0.5))
            bag.tf("/tf", ns, "base_link", "head", Transform.planar(0, 0, 0.1 * abs(k - 10)))
            bag.scan(replace(SCAN, stamp_ns=ns + 10))
    mounts = [each.mount for each in read(tmp_path / "bag", Calibration)]
    assert (mounts[0].z, mounts[-1].z, mounts[-1].yaw) == pytest.approx((0.3, 0.5, 0.9))
    assert fault_codes(tmp_path / "bag") == set()


def test_scanners_that_share_a_topic_are_each_placed_by_their_own_frame(tmp_path):
    with writing(tmp_path / "bag") as bag:
        for frame, mount in (("front", MOUNT), ("back", ELSEWHERE)):
            bag.tf("/tf_static", START, "base_link", frame, mount)
        for ns in TICKS:
            for offset, frame in enumerate(("front", "back", "unknown")):
                bag.scan(replace(SCAN, stamp_ns=ns + offset), frame=frame)
    mounts = {each.sensor: each.mount for each in read(tmp_path / "bag", Calibration)}
    assert mounts == {"/scan": MOUNT, "/scan@back": ELSEWHERE}
    assert [each.sensor for each in read(tmp_path / "bag", Scan)] == ["/scan", "/scan@back"] * 20
    assert fault_codes(tmp_path / "bag") == {"mixed_frames"}


def test_of_cameras_that_share_a_topic_one_is_used_with_its_own_lens(tmp_path):
    lenses = {"left": Intrinsics(64, 48, 50, 50, 32, 24), "right": Intrinsics(64, 48, 90, 90, 32, 24)}
    with writing(tmp_path / "bag") as bag:
        for frame in lenses:
            bag.tf("/tf_static", START, "base_link", frame, Transform.level_camera(0, 0, 1))
        for ns in TICKS:
            for offset, (frame, lens) in enumerate(lenses.items()):
                bag.camera_info("/camera/camera_info", ns + offset, lens, frame)
                bag.image("/camera/image", ns + offset, IMAGE, "rgb8", frame)
    assert [each.stamp_ns for each in read(tmp_path / "bag", Frame)] == list(TICKS)
    assert {each.intrinsics for each in read(tmp_path / "bag", Calibration)} == {lenses["left"]}
    assert fault_codes(tmp_path / "bag") == {"mixed_frames"}


def fleet(path, own_tf):
    """Record two robots, of which the first has a camera. With `own_tf`, each has its own tf topics."""
    with writing(path) as bag:
        for number, name in enumerate(("one", "two"), 1):
            space, prefix = (f"/{name}", "") if own_tf else ("", f"{name}/")
            bag.tf(
                f"{space}/tf_static", START, f"{prefix}base_link", f"{prefix}laser", Transform(z=number / 10)
            )
            if not own_tf:
                bag.tf("/tf_static", START, "map", f"{prefix}odom", Transform())
            if number == 1:
                bag.tf(f"{space}/tf_static", START, f"{prefix}base_link", f"{prefix}eye", Transform(z=1))
            for ns in TICKS:
                bag.tf(f"{space}/tf", ns, f"{prefix}odom", f"{prefix}base_link", Transform(x=number))
                bag.scan(replace(SCAN, stamp_ns=ns), f"/{name}/scan", f"{prefix}laser")
                if number == 1:
                    bag.image("/one/camera/image", ns, IMAGE, "rgb8", f"{prefix}eye")
    return path


@pytest.mark.parametrize("own_tf", [False, True])
def test_one_robots_sensors_are_never_mixed_with_anothers(tmp_path, own_tf):
    path = fleet(tmp_path / "bag", own_tf)
    for name, number, sensors in (("one", 1, {"/one/scan", "/one/camera/image"}), ("two", 2, {"/two/scan"})):
        mounts = {each.sensor: each.mount for each in read(path, Calibration, laser=f"/{name}/scan")}
        assert (set(mounts), mounts[f"/{name}/scan"].z) == (sensors, pytest.approx(number / 10))
        assert {each.base.x for each in read(path, Pose, laser=f"/{name}/scan")} == {number}
    assert {each.sensor for each in read(path, Scan, color="/one/camera/image")} == {"/one/scan"}
    for choices in (
        {"laser": "/two/scan", "color": "/one/camera/image"},
        {"laser": ["/one/scan", "/two/scan"]},
    ):
        with pytest.raises(InvalidInputError, match="different robots: /one/, /two/"):
            read(path, **choices)
    with pytest.raises(InvalidInputError, match="several laser topics"):
        read(path)


def test_an_arm_with_a_base_frame_of_its_own_is_no_second_robot(tmp_path):
    with writing(tmp_path / "bag") as bag:
        for edge in (("base_link", "laser"), ("base_link", "arm/base_link"), ("arm/base_link", "arm/eye")):
            bag.tf("/tf_static", START, *edge, Transform(z=0.5))
        bag.scan(SCAN)
        bag.image("/arm/image", START, IMAGE, "rgb8", "arm/eye")
    assert [each.mount.z for each in read(tmp_path / "bag", Calibration)] == [0.5, 1.0]
