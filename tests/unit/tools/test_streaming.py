"""Tests the parts of the streaming commands that need no service."""

import time

import pytest

from support.helpers import TENTH, legs_scan
from whowhere import Box, InvalidInputError, Mode, People, Person, Pose, Track, Transform
from whowhere_tools.output.sinks import Outputs
from whowhere_tools.output.text_output import people_text
from whowhere_tools.streaming.replay import paced
from whowhere_tools.streaming.ros_publisher import topic_prefix


def test_only_the_first_sensor_sets_the_pace(monkeypatch):
    waits_s = []
    monkeypatch.setattr(time, "monotonic", lambda: sum(waits_s))
    monkeypatch.setattr(time, "sleep", waits_s.append)
    readings = [legs_scan(TENTH, []), Pose(900 * TENTH, Transform()), legs_scan(3 * TENTH, [])]
    assert list(paced(readings, rate=0.5)) == readings
    assert waits_s == pytest.approx([0, 0.4])


@pytest.mark.parametrize(("namespace", "prefix"), [("", ""), ("/", ""), ("a", "/a"), ("/a/b_1/", "/a/b_1")])
def test_a_namespace_becomes_a_prefix(namespace, prefix):
    assert topic_prefix(namespace) == prefix


@pytest.mark.parametrize("namespace", ["1st", "a b", "a//b", "zo\u00eb"])
def test_a_namespace_that_ros_would_refuse_is_refused(namespace):
    with pytest.raises(InvalidInputError, match="no ROS name"):
        topic_prefix(namespace)


def test_the_narration_counts_from_the_first_result_that_has_the_robots_time(capsys):
    start_ns = 1_700_000_000 * 10**9
    with Outputs(None, narrate=True).opened(None, flush=True) as write:
        for stamp_ns in (0, 0, start_ns, start_ns + 10 * TENTH, 0, start_ns + 50 * TENTH):
            write(People("robot", "5f3a", Mode.LIVE, stamp_ns, "odom", (), not stamp_ns, (), None))
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert lines == ["- s  blind", "0 s  nobody", "1 s  nobody", "- s  blind", "5 s  nobody"]


def test_somebody_whom_only_a_second_camera_sees_in_pixels_is_narrated():
    person = Person(Track(3, True, boxes={"rear": Box(10, 20, 30, 80)}))
    assert people_text(People("robot", "5f3a", Mode.LIVE, 1, "image", (person,), False, (), None)) == (
        "#3 at (20, 80) px"
    )
