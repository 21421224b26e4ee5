"""Tests the parts of the streaming commands that need no service."""

import time

import pytest

from support.helpers import TENTH, legs_scan
from whowhere import InvalidInputError, Pose, Transform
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
