"""Tests `whowhere doctor` on a recording and on running services."""

import threading
import time
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from support.doctor_bags import GREY, LENS, SCAN, SOUND, recorded
from support.helpers import json_lines, run
from whowhere import Calibration, Frame, Pose, Robot, SensorKind, Transform


def leg_dots(path):
    """Return the centre of the red dots, which are the nearest returns, in the camera's pixels."""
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
    # The tracker's metrics port belongs to this test, and does not speak gRPC.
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
        # After 5 s, the gateway reports the silence itself.
        ("fault heat: thermal of patient has sent nothing", "fault heat: it has given no usable reading"),
    ):
        assert any(line.startswith(start) for line in said), said
    assert leg_dots(tmp_path / "a.png") == pytest.approx((80, 60 + 100 * 0.6 / 2.95), abs=1)
