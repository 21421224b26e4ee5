import threading
import time
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from support.bags import START, writing
from support.helpers import TENTH, json_lines, legs_scan, run
from whowhere import Calibration, Frame, Intrinsics, Pose, Robot, SensorKind, Transform
from whowhere_cli import doctor
from whowhere_tools.doctor.report import Level

SCAN = legs_scan(START, [(3, 0)])
LENS = Intrinsics(160, 120, 100, 100, 80, 60)
GREY = np.broadcast_to(np.arange(110, 150, 0.25).astype("u1")[:, None], (120, 160, 3))
SOUND = {
    "laser": Transform(z=0.4),
    "camera": Transform.level_camera(0, 0, 1),
    "lens": LENS,
    "scan": SCAN,
    "steps": range(12),
    "depth": np.full((120, 160), 3000, "u2"),
    "heat": np.full((8, 8), 21, "f4"),
    "late_ns": 0,
    "pose_steps": range(12),
}


def recorded(path, **changes):
    robot = SOUND | changes
    with writing(path) as bag:
        for frame, key in (("laser", "laser"), ("color", "camera")):
            if robot[key]:
                bag.tf("/tf_static", START, "base_link", frame, robot[key])
        for name in ("cam", "depth", "thermal") if robot["lens"] else ():
            bag.camera_info(
                f"/{name}/camera_info",
                START,
                replace(LENS, width=8, height=8, cx=4, cy=4) if name == "thermal" else robot["lens"],
            )
        for k in robot["pose_steps"]:
            bag.tf("/tf", START + k * TENTH, "odom", "base_link", Transform(x=k / 10))
        for ns in (START + k * TENTH for k in robot["steps"]):
            bag.scan(replace(robot["scan"], stamp_ns=ns))
            bag.image("/cam/image", ns - robot["late_ns"], GREY, "rgb8", arrived_ns=ns)
            for topic, pixels in (("/depth/image", robot["depth"]), ("/thermal/image", robot["heat"])):
                bag.image(topic, ns, pixels, "16UC1" if pixels.dtype == "u2" else "32FC1")
    return path


def leg_dots(path):
    """The middle of the red dots, which are the nearest returns, in the camera's pixels."""
    picture = np.asarray(PIL.Image.open(path)).astype(int)[:720]
    rows, columns = np.nonzero((picture[..., 0] > 150) & (picture[..., 2] < 80))
    return columns.mean() / 6, rows.mean() / 6


def test_a_sound_recording_has_no_fault_and_its_scan_lands_on_the_legs(tmp_path):
    done = run("doctor", recorded(tmp_path / "bag"), "--picture", tmp_path / "check.png")
    assert (done.returncode, done.stderr) == (0, "No faults.\n"), done.stdout
    for fact in (
        "laser from /scan, color from /cam/image",
        "laser in the frame laser, 12 readings at 10.0 Hz, clock skew +0.000 s",
        "160x120 in millimetres, median distance 3.00 m",
        "8x8 in degrees Celsius, median 21.0",
        "about 77 degrees across",
    ):
        assert fact in done.stdout
    assert leg_dots(tmp_path / "check.png") == pytest.approx((80, 60 + 100 * 0.6 / 2.95), abs=1)


@pytest.mark.parametrize(
    ("change", "subject", "text", "fix"),
    [
        ({"laser": None}, "/scan", "mount is not known", "`mount` in a --rig file"),
        ({"laser": Transform(z=0.4, qy=0.2, qw=0.98)}, "/scan", "tilted by 23 degrees", "level it"),
        ({"camera": Transform(z=1)}, "/cam/image", "not an optical one", "`frame` in a --rig file"),
        ({"camera": Transform.level_camera(0, 0, 0)}, "/cam/image", "lie on the floor", "base_footprint"),
        ({"lens": None}, "/cam/image", "no intrinsics", "camera_info"),
        ({"lens": replace(LENS, width=213)}, "/cam/image", "calibration is for 213x120", "calibrate it"),
        ({"scan": replace(SCAN, ranges=SCAN.ranges * 1000)}, "/scan", "cannot be metres", "publish metres"),
        ({"scan": replace(SCAN, ranges=SCAN.ranges[:9])}, "/scan", "angles make 720 (12 times)", "driver"),
        ({"steps": [0, 1, 2, 30, 31]}, "/scan", "fell silent for 2.8 s", "cable"),
        (
            {"depth": np.full((120, 160), 3000, "f4")},
            "/depth/image",
            "no indoor distance",
            "metres_per_count",
        ),
        ({"heat": np.full((8, 8), 294, "f4")}, "/thermal/image", "no room's temperature", "kelvin_per_count"),
        ({"late_ns": 50 * 10**9}, "/cam/image", "50.000 s behind", "clock_offset_s: 50.000"),
        ({"pose_steps": [0]}, "odometry", "no pose lies within 0.6 s", "steadily"),
    ],
)
def test_each_fault_is_found_with_its_fix(tmp_path, change, subject, text, fix):
    findings = doctor.of_recording(recorded(tmp_path / "bag", **change), {}, None, 60).findings
    faults = [each for each in findings if each.level is Level.FAULT and each.subject == subject]
    assert any(text in each.text and fix in each.fix for each in faults), faults


def test_a_running_system_is_asked_and_its_robots_scan_drawn(services, tmp_path):
    stop, gateway = threading.Event(), services["gateway"].address

    def drive():
        with Robot("patient", gateway, expiry_s=30) as robot:
            robot.send(
                Calibration("laser", SensorKind.LASER, SOUND["laser"]),
                Calibration("color", SensorKind.COLOR, SOUND["camera"], LENS),
                Calibration("heat", SensorKind.THERMAL),
            )
            while not stop.wait(0.3):
                ns = time.time_ns()
                robot.send(
                    Pose(ns, Transform.planar(4, 5, 1)), Frame.color(ns, GREY), replace(SCAN, stamp_ns=ns)
                )

    thread = threading.Thread(target=drive)
    thread.start()
    # A metrics port is one of ours that speaks no gRPC.
    addresses = "--gateway", gateway, "--tracker", services["tracker"].metrics_address
    done = run(
        "doctor", *addresses, "--robot", "patient", "--seconds", 3, "--json", "--picture", tmp_path / "a.png"
    )
    stop.set()
    thread.join()
    said = [f"{each['level']} {each['subject']}: {each['text']}" for each in json_lines(done.stdout)]
    assert done.returncode == 1
    for start in (
        "ok gateway: serving at",
        "fault tracker: nothing answers at",
        "ok laser: mounted at x 0.00, y 0.00, z 0.40 m",
        "fault heat: thermal of patient has sent nothing",
    ):
        assert any(line.startswith(start) for line in said), said
    assert leg_dots(tmp_path / "a.png") == pytest.approx((80, 60 + 100 * 0.6 / 2.95), abs=1)
