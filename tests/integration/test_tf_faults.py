"""Bags whose tf contradicts itself, whose topics are shared, or which hold several robots."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from support import hall
from support.bags import START, read, writing
from support.helpers import TENTH
from whowhere import Calibration, Frame, Intrinsics, InvalidInputError, Pose, Scan, Transform
from whowhere_cli import doctor
from whowhere_tools.doctor.report import Level
from whowhere_tools.ros.convert.camera_info import CameraInfo, Region
from whowhere_tools.sources.rig_file import read_rig

SCAN = hall.scan(0)
MOUNT, BASE = Transform(x=0.2, z=0.3), Transform.planar(3, 2, 1)
PICTURE = np.tile(np.arange(64, dtype="u1")[:, None] * 3, (48, 1, 3))
TICKS = range(START, START + 20 * TENTH, TENTH)


def recorded(path, static=(), moving=(), first=()):
    """A sound robot, with more edges on /tf_static and on /tf. Those in `first` come before its own."""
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
        each.code for each in doctor.of_recording(path, {}, None, 60).findings if each.level is Level.FAULT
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
                bag.image("/camera/image", ns + offset, PICTURE, "rgb8", frame)
    assert [each.stamp_ns for each in read(tmp_path / "bag", Frame)] == list(TICKS)
    assert {each.intrinsics for each in read(tmp_path / "bag", Calibration)} == {lenses["left"]}
    assert fault_codes(tmp_path / "bag") == {"mixed_frames"}


def fleet(path, own_tf):
    """Two robots, of which only the first has a camera. With `own_tf`, their frames have the same names."""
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
                    bag.image("/one/camera/image", ns, PICTURE, "rgb8", f"{prefix}eye")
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
        bag.image("/arm/image", START, PICTURE, "rgb8", "arm/eye")
    assert [each.mount.z for each in read(tmp_path / "bag", Calibration)] == [0.5, 1.0]


K, D = [700.0, 0, 640, 0, 700, 360, 0, 0, 1], [-0.2, 0.05, 0.001, 0.002, 0.0]
P = [650.0, 0, 640, 0, 0, 650, 360, 0, 0, 0, 1, 0]


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize("binning", [(0, 0), (2, 2), (2, 1)])
@pytest.mark.parametrize("region", [Region(), Region(0, 90, 960, 540), Region(800, 400, 480, 320)])
def test_a_region_of_interest_and_binning_leave_each_ray_where_it_was(region, binning, rectified):
    whole = CameraInfo(1280, 720, K, D, P, "plumb_bob")
    lens = replace(whole, binning=binning, region=region).intrinsics(rectified=rectified)
    point, factors = np.array([0.5, 0.3, 2.0]), np.maximum(binning, 1)
    expected = (whole.intrinsics(rectified=rectified).project(point) - region[:2]) / factors
    assert lens.project(point) == pytest.approx(expected)
    assert (lens.width, lens.height) == tuple(((region.width or 1280), (region.height or 720)) // factors)
    assert lens.cropped == bool(region.width)


def test_a_region_that_reaches_past_the_sensor_is_refused():
    with pytest.raises(InvalidInputError, match="region of interest reaches past"):
        CameraInfo(640, 480, K, D, P, "plumb_bob", region=Region(100, 0, 640, 480)).intrinsics(
            rectified=False
        )


def lens_from(folder, name):
    (folder / "rig.yaml").write_text(f"color: {{calibration: {name}}}")
    return read_rig(folder / "rig.yaml").sections["color"].intrinsics


def ros_file(folder, model="plumb_bob", d=D, more=""):
    head = f"image_width: 1280\nimage_height: 720\ncamera_matrix: {{rows: 3, cols: 3, data: {K}}}\n"
    tail = f"distortion_coefficients: {{rows: 1, cols: 5, data: {d}}}\n{more}"
    (folder / "ost.yaml").write_text(head + f"distortion_model: {model}\n" * bool(model) + tail)
    return lens_from(folder, "ost.yaml")


def test_calibration_files_of_each_ros_release(tmp_path):
    plain = Intrinsics(1280, 720, 700, 700, 640, 360, tuple(D[:4]))
    assert ros_file(tmp_path) == ros_file(tmp_path, model="") == plain
    # Foxy and Galactic say "fisheye".
    assert (
        ros_file(tmp_path, "fisheye", D[:4])
        == ros_file(tmp_path, "equidistant", D[:4])
        == replace(plain, fisheye=True)
    )
    more = "binning_x: 2\nbinning_y: 2\nroi: {x_offset: 200, y_offset: 0, width: 720, height: 720}"
    assert ros_file(tmp_path, more=more) == Intrinsics(
        360, 360, 350, 350, 220, 180, tuple(D[:4]), cropped=True
    )
    for d, cause in ((D[:4], "may be a fisheye's"), (D[:1], "only 1 of its"), ([0.1] * 12, "thin-prism")):
        with pytest.raises(InvalidInputError, match=cause):
            ros_file(tmp_path, d=d)


@pytest.mark.parametrize("name", ["camera.yml", "camera.xml", "camera.json"])
@pytest.mark.parametrize("is_fisheye", [0, 1])
def test_calibration_files_of_opencv(tmp_path, name, is_fisheye):
    file = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    values = {"image_width": 1280, "image_height": 720, "fisheye_model": is_fisheye}
    for key, value in (
        values | {"camera_matrix": np.reshape(K, (3, 3)), "distortion_coefficients": np.array([D[:4]]).T}
    ).items():
        file.write(key, value)
    file.release()
    assert lens_from(tmp_path, name) == Intrinsics(
        1280, 720, 700, 700, 640, 360, tuple(D[:4]), bool(is_fisheye)
    )
