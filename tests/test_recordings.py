import io
import struct
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import PIL.Image
import pytest

from bags import writing
from support import TENTH, dressed, legs_scan, replayed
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
from whowhere_tools.recordings import open_recording

START = 1_700_000_000 * 10**9
SCAN = legs_scan(START, [(3, 0)])
CROP = dressed((200, 30, 30), (30, 30, 200))
LENS = Intrinsics(40, 96, 50, 50, 20, 48, (-0.2, 0.05))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bag"


def read(path, kind=object, **topics):
    recording = open_recording(path, {SensorKind[name.upper()]: topic for name, topic in topics.items()})
    return [each for each in recording.readings() if isinstance(each, kind)]


def summary(results):
    return [
        [(each.name, round(each.track.motion.x, 2), round(each.track.motion.y, 2)) for each in result.people]
        for result in results
    ]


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
def test_each_kind_of_bag_gives_the_people_of_the_robot_that_it_recorded(
    gateway, readings, tmp_path, name, storage, odometry, inside
):
    readings = readings[:200]
    with writing(tmp_path / name, storage) as bag:
        bag.robot(readings, odometry)
    results, problems = replayed(gateway, read(tmp_path / name / inside))
    assert problems == []
    assert {each.kind for each in results[-1].sensors} == set(SensorKind)
    assert any(person.name for person in results[-1].people)
    assert summary(results) == summary(replayed(gateway, readings)[0])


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


def test_a_laser_with_no_mount_is_not_guessed_to_face_forward(gateway, path):
    with writing(path) as bag:
        bag.odometry(START, Transform(x=5))
        bag.scan(SCAN)
    (result,), (problem,) = replayed(gateway, read(path))
    assert result.frame == "laser"
    assert "mount" in problem.cause


@pytest.mark.parametrize(
    ("topic", "distortion"), [("/cam/image_raw", LENS.distortion), ("/cam/image_rect_color", ())]
)
def test_each_camera_gets_its_own_info_and_a_rectified_one_no_distortion(path, topic, distortion):
    with writing(path) as bag:
        bag.image(topic, START, CROP, "rgb8")
        bag.camera_info("/cam2/camera_info", START, replace(LENS, fx=999))
        bag.camera_info("/cam/camera_info", START + 1, LENS)
    assert read(path, Calibration)[0].intrinsics == replace(LENS, distortion=distortion)


@pytest.mark.parametrize(
    ("encoding", "order"),
    [("rgb8", [0, 1, 2]), ("bgr8", [2, 1, 0]), ("bgra8", [2, 1, 0, 0]), ("rgba8", [0, 1, 2, 0])],
)
def test_raw_colour_keeps_its_colours(path, encoding, order):
    with writing(path) as bag:
        bag.image("/image", START, CROP[..., order], encoding, padding=3)
    assert read(path, Frame)[0].pixels()[30].mean(axis=0) == pytest.approx(CROP[30].mean(axis=0), abs=4)


@pytest.mark.parametrize(
    ("topic", "encoding", "dtype", "kind"),
    [
        ("/depth/image", "16UC1", ">u2", SensorKind.DEPTH),
        ("/depth/image", "32FC1", "<f4", SensorKind.DEPTH),
        ("/Depth_0/image/data", "mono16", "<u2", SensorKind.DEPTH),
        ("/thermal/image", "mono16", "<u2", SensorKind.THERMAL),
    ],
)
def test_depth_and_heat_arrive_bit_for_bit(path, topic, encoding, dtype, kind):
    pixels = np.array([[0, 300, 65000]], dtype)
    with writing(path) as bag:
        bag.scan(SCAN)
        bag.image(topic, START, pixels, encoding, padding=2)
    (frame,) = read(path, Frame)
    assert (frame.kind, frame.pixels().tolist()) == (kind, pixels.tolist())


@pytest.mark.parametrize(("encoding", "expected"), [("16UC1", [0, 3950, 1950]), ("32FC1", [np.nan, 2.5, 5])])
def test_compressed_depth_is_unpacked(path, encoding, expected):
    png = io.BytesIO()
    PIL.Image.fromarray(np.array([[0, 3950, 1950]], "u2")).save(png, "PNG")
    with writing(path) as bag:
        bag.scan(SCAN)
        data = struct.pack("<iff", 0, 10_000, -50) + png.getvalue()
        bag.compressed("/depth/compressedDepth", START, data, f"{encoding}; compressedDepth png")
    assert read(path, Frame)[0].pixels()[0] == pytest.approx(expected, nan_ok=True)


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


@pytest.mark.parametrize(
    ("name", "storage"), [("robot.bag", "mcap"), ("robot", "mcap"), ("robot", "sqlite3")]
)
def test_a_bag_is_streamed_and_never_loaded_whole(tmp_path, name, storage):
    big = legs_scan(0, [], beams=10_000)
    with writing(tmp_path / name, storage) as bag:
        for k in range(1500):
            bag.scan(replace(big, stamp_ns=START + k * TENTH))
    tracemalloc.start()
    total = sum(
        each.ranges.nbytes
        for each in open_recording(tmp_path / name, {}).readings()
        if isinstance(each, Scan)
    )
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert total == 60_000_000
    assert peak < total / 5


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
