"""Tests `whowhere calibrate`, and what the gateway and the doctor do with a camera that is askew."""

from dataclasses import replace

import PIL.Image
import pytest
import yaml

from support.bags import writing
from support.calibration import save_a_walk
from support.doctor_bags import recorded
from support.helpers import json_lines, replayed, run
from whowhere import Calibration, FaultCode, Frame, SensorKind, SensorState, Transform

KNOCK = Transform.planar(0, 0.1, 0.17)


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    path = tmp_path_factory.mktemp("walk") / "walk.bag"
    return path, save_a_walk(path)


@pytest.fixture
def running(services):
    return "--tracker", services["tracker"].address, "--detector", services["detector"].address


def is_camera(reading):
    return isinstance(reading, Calibration) and reading.kind is not SensorKind.LASER


def test_a_driving_robots_camera_is_found_with_no_mount_and_a_late_clock(walk, running, tmp_path):
    with writing(tmp_path / "bag") as bag:
        # The cameras hang on a frame that nothing joins to the robot.
        publish = bag.tf
        bag.tf = lambda topic, ns, parent, child, pose: publish(
            topic, ns, "housing" if child in ("color", "depth") else parent, child, pose
        )
        bag.robot(
            [replace(r, stamp_ns=r.stamp_ns + 130_000_000) if isinstance(r, Frame) else r for r in walk[1]]
        )
    out, picture = tmp_path / "rig.yaml", tmp_path / "rig.png"
    done = run("calibrate", tmp_path / "bag", "--out", out, "--picture", picture, "--json", *running)
    assert done.returncode == 0, done.stderr + done.stdout

    rig = yaml.safe_load(out.read_text())
    for kind in ("color", "depth"):
        x, y, z, *angles = rig[kind]["mount"].values()
        assert (x, y, z) == pytest.approx((0, 0, 1), abs=0.05)
        assert angles == pytest.approx([0, 0, 0], abs=1)
        assert rig[kind]["clock_offset_s"] == pytest.approx(-0.13, abs=0.02)
    (camera,) = json_lines(done.stdout)
    assert camera["floor"]
    assert 0 < camera["values"]["yaw_deg"]["std"] < 1
    assert camera["tf"].endswith("--frame-id base_link --child-frame-id housing")
    assert PIL.Image.open(picture).width == 2 * 960


def test_a_depth_camera_keeps_its_clock_if_only_the_colour_cameras_is_wrong(walk, running, tmp_path):
    (rig := tmp_path / "rig.yaml").write_text("color: {mount: {z: 1, yaw_deg: 10}, clock_offset_s: 0.15}")
    run("calibrate", walk[0], "--rig", rig, "--out", out := tmp_path / "out.yaml", *running)
    for section in yaml.safe_load(out.read_text()).values():
        assert section["clock_offset_s"] == pytest.approx(0, abs=0.03)
        assert section["mount"]["yaw_deg"] == pytest.approx(0, abs=1)


def test_the_doctor_faults_a_wrong_mount_and_confirms_the_true_one(walk, running, tmp_path):
    (rig := tmp_path / "rig.yaml").write_text(
        "color: {mount: {z: 1, yaw_deg: -9}}\ndepth: {mount: {z: 1, yaw_deg: -9}}"
    )
    done = run("doctor", walk[0], "--rig", rig, "--seconds", 5, "--json", *running)
    (fault,) = [each for each in json_lines(done.stdout) if each["level"] == "fault"]
    assert (done.returncode, fault["code"]) == (1, FaultCode.MISALIGNED)
    assert "degrees too far right" in fault["text"]
    done = run("doctor", walk[0], "--seconds", 5, *running)
    assert done.returncode == 0
    assert "it places people where the laser finds them" in done.stdout


def test_a_knocked_camera_is_degraded_and_its_names_are_withdrawn(walk, gateway):
    readings = walk[1]
    at = next(index for index, each in enumerate(readings) if each.stamp_ns > readings[-1].stamp_ns - 8e9)
    knock_ns = readings[at].stamp_ns
    wrong = [
        replace(each, mount=KNOCK @ each.mount, stamp_ns=knock_ns) for each in readings if is_camera(each)
    ]
    results, problems = replayed(gateway, [*readings[:at], *wrong, *readings[at:]])

    (problem,) = problems
    assert (problem.sensor, problem.code) == ("color", FaultCode.MISALIGNED)
    assert 0 < problem.stamp_ns - knock_ns < 4e9
    assert any(person.name for result in results if result.stamp_ns < knock_ns for person in result.people)
    after = [result for result in results if result.stamp_ns > problem.stamp_ns]
    assert any(result.people for result in after)
    for result in after:
        assert not any(person.name or person.track.box for person in result.people)
        (color,) = [each for each in result.sensors if each.sensor == "color"]
        assert color.state is SensorState.DEGRADED
        assert "degrees too far left" in result.faults[0].text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({}, "record half a minute of people walking about"), ({"laser": None}, "mount of /scan is not known")],
)
def test_a_recording_that_cannot_calibrate_writes_nothing(changes, cause, running, tmp_path):
    done = run("calibrate", recorded(tmp_path / "bag", **changes), "--out", tmp_path / "rig.yaml", *running)
    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]
    assert not (tmp_path / "rig.yaml").exists()


def test_a_rig_file_that_somebody_typed_is_never_replaced(walk, tmp_path):
    (rig := tmp_path / "rig.yaml").write_text(typed := "color: {mount: {z: 1}}  # measured with a tape")
    done = run("calibrate", walk[0], "--rig", rig, "--out", rig)
    assert (done.returncode, rig.read_text()) == (1, typed)
    assert "choose another name" in done.stderr
