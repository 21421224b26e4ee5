"""Tests that the doctor finds each fault of a recording, and names its fix."""

from dataclasses import replace

import numpy as np
import pytest

from support.doctor_bags import LENS, SCAN, recorded
from whowhere import Transform
from whowhere_tools.doctor import examine
from whowhere_tools.doctor.report import Level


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
    findings = examine.of_recording(recorded(tmp_path / "bag", **change), {}, None, 60).findings
    faults = [each for each in findings if each.level is Level.FAULT and each.subject == subject]
    assert any(text in each.text and fix in each.fix for each in faults), faults
