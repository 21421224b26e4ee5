"""A rig file supplies mounts, intrinsics, units and clock offsets, and a wrong one is refused."""

import math

import numpy as np
import pytest

from support.bags import START, read, writing
from support.helpers import legs_scan
from whowhere import Calibration, Frame, Intrinsics, InvalidInputError, Pose, Problem, Transform
from whowhere_tools.sources.rig_file import read_rig

CLEAN = "laser:\n  mount: {x: 0.2, z: 0.3, yaw_deg: 180}\ncolor:\n  clock_offset_s: -0.04\n"
CALIBRATION = """
image_width: 64
image_height: 48
camera_name: narrow_stereo
camera_matrix: {rows: 3, cols: 3, data: [50., 0., 31, 0, 51, 23, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.2, 5e-2, 0, 0, 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [45, 0, 32, 0, 0, 46, 24, 0, 0, 0, 1, 0]}
"""


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """Return a bag of sensors and odometry, whose only tf edge joins the colour and the depth camera."""
    path = tmp_path_factory.mktemp("rig") / "bag"
    path.with_name("front.yaml").write_text(CALIBRATION)
    with writing(path) as bag:
        bag.tf("/tf_static", START, "color", "depth", Transform(x=0.05))
        bag.odometry(START, Transform(x=5))
        bag.scan(legs_scan(START, []))
        for topic in ("/cam/image_raw", "/cam/image_rect"):
            bag.image(topic, START, np.zeros((48, 64, 3), "u1"), "rgb8")
        bag.image("/depth", START, np.array([[20_000]], "u2"), "16UC1", "depth")
        bag.image("/thermal", START, np.full((24, 32), 30_015, "u2"), "mono16", "thermal")
    return path


def test_mounts_are_in_degrees_and_a_cameras_is_given_as_if_x_were_its_view(bare):
    rig = "laser: {mount: {x: 0.2, roll_deg: 180}}\ncolor: {mount: {z: 1.2, yaw_deg: 90, pitch_deg: 30}}"
    laser, color, depth, thermal = (each.mount for each in read(bare, Calibration, rig))
    assert laser.apply(np.array([1.0, 1, 1])) == pytest.approx((1.2, -1, -1))
    assert color.rotate(0, 0, 1) == pytest.approx((0, math.sqrt(3) / 2, -0.5))
    assert (depth.translation, thermal) == (pytest.approx((0.05, 0, 1.2)), None)
    assert read(bare, Pose, rig) == [Pose(START, Transform(x=5))]


def test_a_ros_calibration_file_serves_raw_and_rectified_images(bare):
    raw, rectified = (
        read(bare, Calibration, "color: {calibration: front.yaml}", color=topic)[1].intrinsics
        for topic in ("/cam/image_raw", "/cam/image_rect")
    )
    assert raw == Intrinsics(64, 48, 50, 51, 31, 23, (-0.2, 0.05))
    assert rectified == Intrinsics(64, 48, 45, 46, 32, 24)


def test_a_thermopiles_field_of_view_puts_its_corners_at_those_angles(bare):
    lens = read(bare, Calibration, "thermal: {field_of_view_deg: [110, 75]}")[3].intrinsics
    corner = np.array([math.tan(math.radians(55)), math.tan(math.radians(37.5)), 1])
    assert lens.project(corner) == pytest.approx((32, 24))


def test_units_clocks_and_frames_can_be_given(bare):
    rig = """
    /depth: {metres_per_count: 1e-4, clock_offset_s: 0.25}
    thermal: {kelvin_per_count: 0.01, frame: /heat}
    odometry: {clock_offset_s: -0.5}
    /typo: {}
    """
    _, depth, thermal = read(bare, Frame, rig)
    assert (depth.pixels()[0, 0], depth.stamp_ns) == (pytest.approx(2), START + 250_000_000)
    assert thermal.pixels()[0, 0] == pytest.approx(27)
    assert read(bare, Calibration, rig)[3].frame == "heat"
    assert read(bare, Pose, rig)[0].stamp_ns == START - 500_000_000
    assert [each.sensor for each in read(bare, Problem, rig)] == ["/typo"]


def parsed(tmp_path, text):
    (tmp_path / "rig.yaml").write_bytes(text.encode())
    return read_rig(tmp_path / "rig.yaml")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# Our robot\n---\n\n" + CLEAN + "\n\n",
        CLEAN.replace("laser", "Scan").replace("color", "Colour").replace("mount", "MOUNT"),
        CLEAN.replace("0.2", "'0.2'").replace("-0.04", "-4e-2").replace("_", "-"),
    ],
)
def test_a_file_as_people_type_it_gives_the_clean_result(tmp_path, text):
    assert parsed(tmp_path, text) == parsed(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must hold lines of the form"),
        (CLEAN.replace("laser", "lidar"), "'lidar' is neither a /topic nor one of laser, color"),
        (CLEAN.replace("yaw_deg", "yaw"), "laser: mount: 'yaw' is none of x, y, z, roll_deg"),
        (CLEAN.replace("0.2", "0,2"), "laser: mount: '2' is none of"),
        (CLEAN.replace("-0.04", "-0,04"), "color: clock_offset_s: Input should be a valid number"),
        (CLEAN.replace("0.3", "300"), "laser: mount: z: Input should be less than or equal to 15"),
        (CLEAN.replace("180", ".nan"), "yaw_deg: Input should be a finite number"),
        (CLEAN.replace("  mount", "\tmount"), "line 2: found character"),
        (CLEAN.replace("color", "laser"), 'line 3: found duplicate key "laser"'),
        (CLEAN + "Colour: {}", "two sections for color"),
        ("laser: {mount: [1, 2, 3]}", "it must hold some of x, y, z"),
        ("color: {field_of_view_deg: 1.05}", "greater than 3.2"),
        ("color: {field_of_view_deg: 60, calibration: a.yaml}", "give only one of"),
        ("color: {calibration: rig.yaml}", "image_width: Field required"),
    ],
)
def test_a_wrong_file_is_refused_with_the_place_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parsed(tmp_path, text)


def test_one_mount_cannot_serve_two_lasers(tmp_path):
    with writing(tmp_path / "bag") as bag:
        for topic in ("/front", "/rear"):
            bag.scan(legs_scan(START, []), topic, topic)
    with pytest.raises(InvalidInputError, match="a section for each laser: /front, /rear"):
        read(tmp_path / "bag", rig=CLEAN, laser=["/front", "/rear"])
