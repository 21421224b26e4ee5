"""Tests which map frame and base frame are found in tf, and how the doctor describes a mount."""

from dataclasses import replace

import pytest

from support.bags import START, read, writing
from support.doctor_bags import SCAN, recorded
from support.helpers import TENTH
from whowhere import Calibration, Pose, Transform
from whowhere_tools.doctor import examine


@pytest.mark.parametrize(("map_frame", "prefix"), [("r1/map", "r1/"), ("map", "r1/"), ("r1_map", "r1_")])
def test_a_map_frame_may_have_the_robots_prefix(tmp_path, map_frame, prefix):
    with writing(tmp_path / "bag") as bag:
        bag.tf("/tf_static", START, f"{prefix}base_link", f"{prefix}laser", Transform(z=0.3))
        for ns in range(START, START + 3 * TENTH, TENTH):
            bag.tf("/tf", ns, map_frame, f"{prefix}odom", Transform(x=5))
            bag.tf("/tf", ns, f"{prefix}odom", f"{prefix}base_link", Transform(x=1))
            bag.scan(replace(SCAN, stamp_ns=ns), frame=f"{prefix}laser")
    assert [(pose.base.x, pose.map.x) for pose in read(tmp_path / "bag", Pose)] == [(1, 5)] * 3


@pytest.mark.parametrize(
    ("frame_id", "mount"), [("base_scan", None), ("base_laser_link", None), ("base_link", Transform())]
)
def test_with_no_tf_only_a_laser_in_the_base_frame_itself_has_a_mount(tmp_path, frame_id, mount):
    with writing(tmp_path / "bag") as bag:
        bag.scan(SCAN, frame=frame_id)
    assert [each.mount for each in read(tmp_path / "bag", Calibration)] == [mount]


@pytest.mark.parametrize(
    ("section", "angles", "text"),
    [
        ("color", "roll_deg: 12, pitch_deg: 5, yaw_deg: 30", "turned 30 degrees, looking 5 down, rolled 12"),
        ("color", "roll_deg: -90", "turned 0 degrees, looking 0 down, rolled -90 (on its side)"),
        ("color", "pitch_deg: -4", "turned 0 degrees, looking 4 up"),
        ("laser", "roll_deg: -3, pitch_deg: 2", "turned 0 degrees, looking 2 down, rolled -3"),
        ("laser", "roll_deg: 180", "turned 0 degrees, rolled 180 (upside down)"),
    ],
)
def test_the_doctor_gives_a_mounts_angles_as_the_rig_file_does(tmp_path, section, angles, text):
    (rig := tmp_path / "rig.yaml").write_text(f"{section}:\n  mount: {{z: 0.77, {angles}}}")
    report = examine.of_recording(recorded(tmp_path / "bag", steps=range(2)), {}, rig, 60)
    assert f"mounted at x 0.00, y 0.00, z 0.77 m, {text}" in [each.text for each in report.findings]
