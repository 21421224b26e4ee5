"""A recording's topics, frames and stamps become the right readings."""

from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest

from support.bags import START, read, writing
from support.helpers import TENTH, dressed, legs_scan
from whowhere import (
    Calibration,
    Frame,
    Intrinsics,
    InvalidInputError,
    Pose,
    Problem,
    Scan,
    SensorKind,
    Transform,
)

SCAN = legs_scan(START, [(3, 0)])
CROP = dressed((200, 30, 30), (30, 30, 200))
LENS = Intrinsics(40, 96, 50, 50, 20, 48, (-0.2, 0.05))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bag"


@pytest.mark.parametrize(
    ("name", "storage", "odometry", "inside"),
    [
        ("robot.bag", "mcap", "tf", ""),
        ("robot", "mcap", "topic", ""),
        ("robot", "mcap", "tf", "robot.mcap"),
        ("robot", "sqlite3", "tf", ""),
        ("robot", "sqlite3", "topic", "robot.db3"),
    ],
)
def test_each_kind_of_bag_gives_back_the_robot_that_it_recorded(
    readings, tmp_path, name, storage, odometry, inside
):
    with writing(tmp_path / name, storage) as bag:
        bag.robot(readings[:40], odometry)
    found = read(tmp_path / name / inside)
    assert {each.kind for each in found} == set(SensorKind)
    assert sorted(map(content, found)) == sorted(map(content, readings[:40]))


def content(reading):
    if isinstance(reading, Calibration):
        numbers = [*astuple(reading.mount), *(astuple(reading.intrinsics)[:6] if reading.intrinsics else ())]
    elif isinstance(reading, Pose):
        numbers = astuple(reading.base)
    else:
        numbers = reading.points() if isinstance(reading, Scan) else np.nan_to_num(reading.pixels())
    return str(reading.kind), reading.stamp_ns, round(float(np.mean(numbers)), 4), np.size(numbers)


def test_poses_and_mounts_are_of_the_base_on_the_floor_and_not_of_the_map(path):
    with writing(path) as bag:
        bag.scan(SCAN, frame="/laser")
        bag.tf("/tf", START + 1, "map", "odom", Transform(x=100))
        bag.tf("/tf", START + 1, "/odom", "base_link", Transform(x=2, z=0.1))
        bag.tf("/tf_static", START + 2, "base_link", "base_footprint", Transform(z=-0.1))
        bag.tf("/tf", START + 2, "base_link", "laser", Transform(z=0.2))
    ((calibration,), (pose,)) = read(path, Calibration), read(path, Pose)
    assert (calibration.frame, calibration.mount.z) == ("laser", pytest.approx(0.3))
    assert (pose.frame, pose.base) == ("odom", Transform(x=2))


def test_a_camera_that_pans_is_calibrated_anew(path):
    with writing(path) as bag:
        for k, yaw in enumerate([0, 0, 0.5]):
            bag.tf("/tf", START + k * TENTH, "base_link", "color", Transform.planar(0, 0, yaw))
            bag.image("/image", START + k * TENTH, CROP, "rgb8")
    assert [(each.stamp_ns, round(each.mount.yaw, 3)) for each in read(path, Calibration)] == [
        (0, 0),
        (START + 2 * TENTH, 0.5),
    ]
    assert read(path, Pose) == []


@pytest.mark.parametrize(
    ("topic", "distortion"), [("/cam/image_raw", LENS.distortion), ("/cam/image_rect_color", ())]
)
def test_each_camera_gets_its_own_info_and_a_rectified_one_no_distortion(path, topic, distortion):
    with writing(path) as bag:
        bag.image(topic, START, CROP, "rgb8")
        bag.camera_info("/cam2/camera_info", START, replace(LENS, fx=999))
        bag.camera_info("/cam/camera_info", START + 1, LENS)
    assert read(path, Calibration)[0].intrinsics == replace(LENS, distortion=distortion)


def test_scan_wins_in_one_frame_and_two_scanners_need_a_choice(tmp_path):
    for name, frame in (("one", "laser"), ("two", "rear")):
        with writing(tmp_path / name) as bag:
            bag.scan(SCAN, "/scan")
            bag.scan(SCAN, "/other", frame)
    assert [each.sensor for each in read(tmp_path / "one", Scan)] == ["/scan"]
    assert [each.sensor for each in read(tmp_path / "two", Scan, laser="other")] == ["/other"]
    with pytest.raises(InvalidInputError, match="/other, /scan; choose with --scan"):
        read(tmp_path / "two")
    with pytest.raises(InvalidInputError, match="--scan /typo has no messages; it could be /other, /scan"):
        read(tmp_path / "two", laser="/typo")


def test_a_damaged_or_unknown_message_costs_only_itself(path):
    with writing(path) as bag:
        bag.scan(SCAN, cut=40)
        bag.image("/image", START + 1, CROP, "nv24")
        bag.scan(replace(SCAN, stamp_ns=START + 2))
    assert [each.stamp_ns for each in read(path, Scan)] == [START + 2]
    assert [(each.sensor, each.cause[:19]) for each in read(path, Problem)] == [
        ("/scan", "the message is dama"),
        ("/image", "the encoding 'nv24'"),
    ]


def test_a_video_that_was_cut_short_gives_its_frames_and_says_so(tmp_path):
    path = tmp_path / "door.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (40, 96))
    for _ in range(100):
        writer.write(CROP)
    writer.release()
    assert read(path, Problem) == []
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    *frames, problem = read(path)
    assert problem.cause == f"the video ends after {len(frames)} of its 100 frames"


def test_several_lasers_are_read_each_with_its_mount(path):
    with writing(path) as bag:
        for name, x in (("front", 0.3), ("rear", -0.3)):
            bag.tf("/tf_static", START, "base_link", name, Transform(x=x))
            bag.scan(SCAN, f"/{name}", name)
    found = read(path, laser=["/front", "rear"])
    assert [(each.sensor, each.mount.x) for each in found[:2]] == [("/front", 0.3), ("/rear", -0.3)]
    assert [each.sensor for each in found[2:]] == ["/front", "/rear"]


@pytest.mark.parametrize("odometry", ["tf", "topic"])
def test_a_pose_carries_the_newest_place_of_odometry_in_the_map(path, odometry):
    with writing(path) as bag:
        bag.tf("/tf_static", START, "base_link", "laser", Transform(z=0.2))
        bag.scan(SCAN)
        for k in (1, 2):
            bag.tf("/tf", START + 2 * k, "map", "odom", Transform(x=10 * k))
            bag.robot([Pose(START + 2 * k + 1, Transform(y=k))], odometry)
    assert [(each.base.y, each.map.x) for each in read(path, Pose)] == [(1, 10), (2, 20)]


def test_each_robot_in_a_bag_has_its_own_tf(path):
    with writing(path) as bag:
        for number in (1, 2):
            bag.tf(f"/r{number}/tf_static", START, "base_link", "laser", Transform(z=number))
            bag.scan(SCAN, f"/r{number}/scan")
    assert read(path, Calibration, laser="/r2/scan")[0].mount.z == 2


def test_a_mount_that_was_added_to_the_end_of_a_bag_holds_from_its_start(path):
    with writing(path) as bag:
        bag.scan(SCAN)
        bag.tf("/tf_static", START + 3600 * 10**9, "base_link", "laser", Transform(z=0.2))
    assert read(path)[0].mount.z == 0.2


def test_of_several_echoes_the_first_counts(path):
    with writing(path) as bag:
        echoes = [bag.make("sensor_msgs/LaserEcho", np.array(each, "f4")) for each in ([1, 4], [], [2])]
        geometry = -0.1, 0.1, 0.1, 0, 0, 0.05, 30
        bag.write(
            "/echoes",
            START,
            bag.make("sensor_msgs/MultiEchoLaserScan", bag.header(START, "laser"), *geometry, echoes, []),
        )
    assert read(path, Scan)[0].ranges.tolist() == [1, np.inf, 2]


@pytest.mark.parametrize(
    ("topics", "expected"),
    [
        (
            "/camera/color/image_raw rgb8, /camera/infra1/image_rect_raw mono8, "
            "/camera/depth/image_rect_raw 16UC1, /camera/aligned_depth_to_color/image_raw 16UC1",
            "/camera/color/image_raw /camera/aligned_depth_to_color/image_raw",
        ),
        ("/cam/image_raw yuyv, /cam/depth/painted rgb8", "/cam/image_raw"),
        ("/lepton/false_colour rgb8, /lepton/raw mono16", "/lepton/raw"),
        ("/depth/image_raw 32FC1", "/depth/image_raw"),
    ],
)
def test_the_usual_drivers_topics_need_no_choice(path, topics, expected):
    with writing(path) as bag:
        for topic, encoding in map(str.split, topics.split(", ")):
            bag.image(topic, START, CROP, encoding, frame=topic)
    assert [each.sensor for each in read(path, Calibration)] == expected.split()


def test_mono16_of_no_clear_role_names_the_options_and_follows_them(path):
    with writing(path) as bag:
        bag.scan(SCAN)
        bag.image("/flir/image", START, np.full((2, 2), 30_000, "u2"), "mono16")
    assert "give --depth /flir/image or --thermal /flir/image" in read(path, Problem)[0].cause
    assert read(path, Frame) == read(path, Problem, thermal="/flir/image") == []
    assert read(path, Frame, depth="/flir/image")[0].kind is SensorKind.DEPTH
    with pytest.raises(InvalidInputError, match="cannot be both depth and thermal"):
        read(path, depth="/flir/image", thermal="/flir/image")


def test_a_depth_camera_never_borrows_the_colour_cameras_lens(path):
    with writing(path) as bag:
        bag.image("/cam/image_raw", START, CROP, "rgb8")
        bag.image("/cam/depth/image", START, np.ones((3, 4), "u2"), "16UC1", frame="depth")
        bag.camera_info("/cam/camera_info", START, LENS)
    assert [each.intrinsics for each in read(path, Calibration)] == [LENS, None]


def test_a_realsense_bag_gives_its_depth_units_and_extrinsics(tmp_path):
    path, depth, color = tmp_path / "l515.bag", "/device_0/sensor_0/Depth_0", "/device_0/sensor_1/Color_0"
    with writing(path) as bag:
        for stream, x, lens in ((depth, 0, replace(LENS, fx=30)), (color, 0.015, LENS)):
            parts = (
                bag.make("geometry_msgs/Vector3", x, 0, 0),
                bag.make("geometry_msgs/Quaternion", 0, 0, 0, 1),
            )
            bag.write(f"{stream}/tf/0", 1, bag.make("geometry_msgs/Transform", *parts))
            bag.camera_info(f"{stream}/info/camera_info", 1, lens, "", "Inverse Brown Conrady")
        bag.write("/device_0/sensor_0/option/Depth Units/value", 1, bag.make("std_msgs/Float32", 0.00025))
        bag.image(f"{depth}/image/data", START, np.array([[8000]], "u2"), "mono16", "0")
        bag.image(f"{color}/image/data", START, CROP, "rgb8", "0")
    assert [(each.intrinsics.fx, each.mount) for each in read(path, Calibration)] == [(50, None), (30, None)]
    _, placed, frame, _ = read(path, rig="color: {mount: {z: 1}}")
    # The depth camera is to the right of the colour one.
    assert placed.mount.translation == pytest.approx((0, -0.015, 1))
    assert frame.pixels()[0, 0] == pytest.approx(2)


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
