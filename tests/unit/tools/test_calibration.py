"""Tests the solver of `whowhere calibrate` on exact geometry, and what is written from its answer."""

import itertools
import shlex
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from support.calibration import LENS, collected, mount_of, wanderers
from whowhere import Box, Calibration, Frame, InvalidInputError, SensorKind, Transform
from whowhere.results import Detection, Detections
from whowhere_tools.calibration.collector import Collector
from whowhere_tools.calibration.config import CalibrationConfig
from whowhere_tools.calibration.floor_plane import FloorPlane, find_floor
from whowhere_tools.calibration.outcome import calibrate_camera
from whowhere_tools.calibration.rig_output import RigOutput
from whowhere_tools.calibration.tf_command import tf_command
from whowhere_tools.ros.convert.tf import FrameTree
from whowhere_tools.ros.convert.topics import RAW_IMAGE, Topic, kinds_with_several
from whowhere_tools.simulator.simulation import Simulation
from whowhere_tools.sources.rig_file import read_rig

COLOR, DEPTH = SensorKind.COLOR, SensorKind.DEPTH


def calibrated(camera, scans, clock_offset_s=0.0):
    return calibrate_camera(camera, scans, clock_offset_s, CalibrationConfig())


def assert_near(found, true, metres=0.05, degrees=1.0):
    error = true.inverse() @ found
    assert np.linalg.norm(error.translation) < metres
    assert 2 * np.degrees(np.arcsin(np.linalg.norm(error.quaternion[:3]))) < degrees


@pytest.mark.parametrize(
    ("true", "given", "late_s"),
    [
        ({"x": 0.2, "y": -0.1, "z": 1.2, "pitch": 5, "yaw": 8}, None, 0.0),
        ({"x": -0.3, "z": 0.6, "pitch": -8, "yaw": 178}, None, -0.73),
        ({"y": 0.3, "z": 1.9, "roll": 6, "pitch": 20, "yaw": -90}, {"z": 1.0, "yaw": 90}, 0.34),
        ({"z": 1.1, "roll": 177, "yaw": 30}, {"z": 1.0, "roll": 180}, 0.1),
    ],
)
def test_a_mount_and_a_clock_are_found_from_a_wrong_mount_or_none(true, given, late_s):
    people = wanderers(1, heading_deg=true["yaw"])
    outcome = calibrated(*collected(people, mount_of(**true), given and mount_of(**given), late_s), 0.5)
    assert [value.advice for value in outcome.values] == [""] * 7
    assert_near(outcome.mount, mount_of(**true))
    assert outcome.values[-1].written == pytest.approx(0.5 - late_s, abs=0.02)


def test_people_who_stand_still_leave_the_clock_as_it_was():
    places = np.array([2.5 - 1j, 2.7 + 1.2j, 5 + 0.3j, 6 - 2j, 5.5 + 2.4j])
    outcome = calibrated(*collected(lambda _: places, mount_of(), mount_of(yaw=5), late_s=0.3), 0.1)
    clock = outcome.values[-1]
    assert (clock.written, outcome.later_s) == (0.1, 0)
    assert "record people" in clock.advice


def test_one_person_at_one_distance_gives_no_mount():
    outcome = calibrated(*collected(lambda s: np.array([3 + 0.3j * np.sin(s)]), mount_of()))
    assert outcome.mount is None
    assert {"y", "yaw_deg"} <= {value.key for value in outcome.values if value.advice}


def test_people_in_step_on_a_circle_fit_two_mounts_and_settle_neither():
    def circle(seconds):
        return 4 + 1.3 * np.exp(1j * (0.8 * seconds + np.arange(4) * np.pi / 2))

    outcome = calibrated(*collected(circle, mount_of()))
    assert outcome.mount is None
    assert outcome.values[-1].advice


@pytest.mark.parametrize("seed", range(3))
def test_sensors_that_see_different_people_give_no_mount(seed):
    people, others = wanderers(seed, 1 + seed), wanderers(seed + 10, 1 + seed)
    outcome = calibrated(*collected(people, mount_of(), laser_people=others))
    assert outcome.mount is None


def nobody(_):
    return np.empty(0, complex)


@pytest.mark.parametrize(
    ("people", "laser_people", "seconds", "cause"),
    [
        (nobody, wanderers(0), 5, "it saw nobody; record"),
        (wanderers(0), nobody, 5, "the laser saw nobody; record"),
        (wanderers(0), None, 1, "boxes match people whom the laser saw, and 20 must"),
    ],
)
def test_too_few_people_is_an_error_that_says_which_sensor_lacks_them(people, laser_people, seconds, cause):
    with pytest.raises(InvalidInputError, match=cause):
        calibrated(*collected(people, mount_of(), seconds=seconds, laser_people=laser_people))


def test_a_camera_on_a_moving_joint_is_refused():
    camera, scans = collected(wanderers(0), mount_of(), mount_of(), seconds=2)
    camera.images[-1] = camera.images[-1]._replace(mount=mount_of(yaw=5))
    with pytest.raises(InvalidInputError, match="hold it still"):
        calibrated(camera, scans)


def plane(count, z, rng):
    return rng.uniform((1, -2, z - 0.01), (5, 2, z + 0.01), (count, 3))


def test_the_floor_is_found_below_a_larger_platform_and_not_where_there_is_none():
    rng, expected = np.random.default_rng(0), FloorPlane(np.array([0.05, 0, 1]) / np.hypot(0.05, 1), 0.85)
    floor = find_floor([plane(2000, -1, rng), plane(3000, -0.7, rng)], expected)
    assert (*floor.up, floor.height_m) == pytest.approx((0, 0, 1, 1), abs=0.005)
    assert find_floor([rng.uniform((3, -2, -1), (3.02, 2, 1), (4000, 3))], expected) is None
    assert find_floor([], expected) is None


@pytest.fixture(scope="module")
def outcome():
    return calibrated(*collected(wanderers(1), mount_of(yaw=3), late_s=0.2))


def test_the_new_rig_file_keeps_the_rest_of_the_old_one_and_moves_companions(outcome, tmp_path):
    (tmp_path / "old").mkdir()
    (given := tmp_path / "old/rig.yaml").write_text(
        "Colour: {Calibration: lens.yaml}\ndepth: {clock-offset-s: 0.05, camera: /color}\nscan:\n"
    )
    (tmp_path / "old/lens.yaml").write_text(
        "image_width: 640\nimage_height: 480\ncamera_matrix: {data: [400, 0, 320, 0, 400, 240, 0, 0, 1]}\n"
    )
    sensors, beside = {"/color": COLOR, "/depth": DEPTH, "/rear": COLOR}, Transform(x=0.05)
    camera = replace(outcome.camera, companions=[(Calibration("/depth", DEPTH), beside)])
    rig = RigOutput(given, out := tmp_path / "rig.yaml", sensors)
    rig.add(replace(outcome, camera=camera))
    out.write_bytes(rig.to_bytes())

    color, depth, rear = read_rig(out).sensor_configs(sensors).values()
    assert_near(color.mount(COLOR), outcome.mount, 0.001, 0.01)
    assert_near(depth.mount(DEPTH), outcome.mount @ beside, 0.001, 0.01)
    assert (color.clock_offset_ns, depth.clock_offset_ns) == pytest.approx((-0.2e9, -0.15e9), abs=0.02e9)
    assert (color.intrinsics.fx, rear.intrinsics.fx, depth.camera) == (LENS.fx, LENS.fx, "/color")
    assert (rear.body, rear.clock_offset_ns) == (None, 0)


def test_one_of_several_cameras_is_not_written_as_if_it_were_the_only_one(outcome, tmp_path):
    available = [Topic(name, RAW_IMAGE, name, "rgb8") for name in ("/color", "/infra", "/rear")]
    assert not kinds_with_several(available[:2])
    rig = RigOutput(None, out := tmp_path / "rig.yaml", {"/color": COLOR}, kinds_with_several(available))
    rig.add(outcome)
    out.write_bytes(rig.to_bytes())
    assert read_rig(out).sensor_configs({"/color": COLOR})["/color"].body
    assert read_rig(out).sensor_configs({"/rear": COLOR})["/rear"].body is None


@pytest.mark.parametrize(("is_joined", "parent"), [(True, "mast"), (False, "base_link")])
def test_the_tf_command_sets_the_edge_that_carries_only_the_camera(is_joined, parent):
    edges = [
        ("base_link", "mast", Transform.planar(0.1, 0, 0.5, z=0.4)),
        ("mast", "laser", Transform()),
        ("my camera", "optical", Transform.level_camera(0, 0.02, 0)),
    ]

    def tree_of(*more):
        tree = FrameTree()
        for edge in (*edges, *more):
            tree.add_static(*edge)
        return tree

    old = [("mast", "my camera", Transform(z=1))] * is_joined
    words = shlex.split(tf_command(tree_of(*old), "base_link", "optical", mount_of(yaw=20), ["laser"]))
    assert words[-4:] == ["--frame-id", parent, "--child-frame-id", "my camera"]
    edge = parent, "my camera", Transform(*map(float, words[5:-4:2]))
    assert_near(tree_of(edge).lookup("base_link", "optical"), mount_of(yaw=20), 0.001, 0.01)


def test_frames_are_detected_several_at_once_and_stored_in_their_order():
    readings = list(Simulation(0, 1.5, kinds=[SensorKind.LASER, SensorKind.COLOR]).readings())
    stamps_ns = {each.image.message.file: each.stamp_ns for each in readings if isinstance(each, Frame)}
    calls, later_has_answered, problems = itertools.count(), threading.Event(), []

    def detect(color, **_):
        # The first call ends after the second. The second fails, and the others give their stamp as a box.
        if (number := next(calls)) == 0:
            assert later_has_answered.wait(10)
        later_has_answered.set()
        if number == 1:
            raise InvalidInputError("the image is damaged")
        return Detections(True, (Detection(Box(0, 0, 1, stamps_ns[color.message.file] % 10**10), 0.9),))

    collector = Collector(lambda: SimpleNamespace(detect=detect), problems.append)
    for reading in readings:
        collector.push(reading)
    collector.finish()
    (camera,) = collector.cameras.values()
    stored_ns = [image.stamp_ns for image in camera.images]
    assert stored_ns == sorted(stored_ns)
    assert len(stored_ns) == next(calls) - 1 > 4
    assert all(image.people[0].box.y1 == image.stamp_ns % 10**10 for image in camera.images)
    assert [each.cause for each in problems] == ["the image is damaged"]
