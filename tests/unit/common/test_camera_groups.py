"""Tests which sensors make up one camera, that only their frames are paired, and the vote on clocks."""

import math
from dataclasses import replace

import numpy as np
import pytest

from support.helpers import TENTH
from whowhere import Calibration, Frame, LimitError, Pose, SensorKind, Transform
from whowhere.readings import to_request
from whowhere_services.common.camera_groups import group_into_cameras
from whowhere_services.common.frame_synchronizer import FrameSynchronizer
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.common.rig import Rig
from whowhere_services.common.stream_policy import REPLAY

PIXEL = np.zeros((1, 1), "u1")


def sensor(kind, name, yaw_deg=None, camera=""):
    turn = None if yaw_deg is None else Transform.planar(0, 0, math.radians(yaw_deg))
    return Calibration(
        name, SensorKind[kind.upper()], turn and turn @ Transform.level_camera(0, 0, 1), camera=camera
    )


FRONT, REAR = sensor("color", "front", 0), sensor("color", "rear", 180)


@pytest.mark.parametrize(
    ("sensors", "cameras"),
    [
        ([sensor("thermal", "t", 90), sensor("depth", "d"), FRONT], {"front": "front d t"}),
        ([sensor("thermal", "t"), sensor("depth", "d")], {"d": "d t"}),
        (
            [FRONT, REAR, sensor("depth", "a", 175), sensor("depth", "b", 5)],
            {"front": "front b", "rear": "rear a"},
        ),
        ([FRONT, REAR, sensor("depth", "d", 0, camera="rear")], {"front": "front", "rear": "rear d"}),
        ([FRONT, REAR, sensor("depth", "rear")], {"front": "front", "rear": "rear rear"}),
        ([FRONT, REAR, sensor("depth", "side", 90)], {"front": "front", "rear": "rear", "side": "side"}),
        ([FRONT, REAR, sensor("depth", "d")], {"front": "front", "rear": "rear", "d": "d"}),
        (
            [FRONT, REAR, sensor("depth", "a"), sensor("depth", "rear")],
            {"front": "front a", "rear": "rear rear"},
        ),
        ([FRONT, sensor("depth", "a", 20), sensor("depth", "b", 2)], {"front": "front b", "a": "a"}),
    ],
)
def test_companions_join_by_name_or_by_view_and_are_never_guessed_among_several(sensors, cameras):
    found = group_into_cameras(sensors)
    assert [(name, " ".join(s.sensor for s in own.values())) for name, own in found.items()] == [
        *cameras.items()
    ]


def test_a_seventh_camera_is_refused_by_name_of_the_limit():
    rig = Rig()
    for number in range(6):
        rig.add_sensor(sensor("color", f"c{number}"))
    with pytest.raises(LimitError, match=r"at most 6 cameras.*c0, c1"):
        rig.add_sensor(sensor("color", "c6"))
    assert len(rig.camera_groups) == 6


def test_only_one_cameras_frames_are_paired_and_depth_stands_in_only_for_its_own_colour():
    rig = Rig()
    for each in (FRONT, REAR, sensor("depth", "front"), sensor("depth", "rear")):
        rig.add_sensor(each)
    synchronizer = FrameSynchronizer(rig.camera_of)
    color, own, other = (
        Frame.color(0, PIXEL, "front"),
        Frame.depth(9, PIXEL, "front"),
        Frame.depth(0, PIXEL, "rear"),
    )
    for frame in (color, own, other):
        synchronizer.add(frame)
    synchronizer.clear(like=other)
    synchronizer.add(other)
    assert synchronizer.matching_frames(color) == [own]
    assert (synchronizer.is_primary(own), synchronizer.is_primary(other)) == (False, True)


def outvoted(offsets_s, from_tenth=0):
    """Return the sensors with a clock fault, when each one's stamps have its offset from some time on."""
    problems, rig = [], Rig()
    validator = ReadingValidator(REPLAY, rig, FrameSynchronizer(rig.camera_of), problems.append)
    for tenth in range(12):
        for name, offset_s in offsets_s.items():
            stamp_ns = (10_000 + tenth + 10 * offset_s * (tenth >= from_tenth)) * TENTH
            reading = Pose(0, Transform()) if name == "odometry" else Frame.color(0, PIXEL, name)
            list(validator.admit(to_request(replace(reading, stamp_ns=stamp_ns))))
    faults = validator.health_report(0).faults
    return {each.sensor for each in faults if each.code == "clock_skew"}


@pytest.mark.parametrize("from_tenth", [0, 5])
@pytest.mark.parametrize("offset_s", [-60, 60])
def test_the_camera_whose_clock_is_wrong_is_outvoted_even_if_it_is_the_first(offset_s, from_tenth):
    assert outvoted({"a": offset_s, "b": 0, "c": 0}, from_tenth) == {"a"}
    assert outvoted({"odometry": 0, "a": offset_s, "b": 0}, from_tenth) == {"a"}
    assert outvoted({"a": offset_s, "b": 0}, from_tenth) == {"b"}
    assert outvoted({"odometry": offset_s, "a": 0, "b": 0}, from_tenth) == set()
    assert outvoted(dict.fromkeys("abc", offset_s), from_tenth) == set()
