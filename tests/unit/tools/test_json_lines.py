"""A result's JSON line holds what a program needs to place people on a map, with their uncertainty."""

import json
import math

import numpy as np
import pytest

from whowhere import Mode, Motion, People, Person, Track, Transform
from whowhere_tools.output.text_output import people_json


def line(track, **poses):
    result = People("robot", "5f3a", Mode.LIVE, 5, "odom", (Person(track),), False, (), None, **poses)
    return json.loads(people_json(result))


def test_a_line_has_the_robots_pose_the_map_transform_and_the_covariance():
    covariance = np.diag([2.5e-5, 0.02, 0.3, 0.4]) + 1e-3 * np.eye(4, k=2) + 1e-3 * np.eye(4, k=-2)
    base, on_map = Transform.planar(1, 2, 0.5), Transform.planar(10, 0, math.pi / 2)
    fields = line(Track(1, True, Motion(3, 0, 0, 0, covariance)), base=base, map=on_map)
    assert (fields["base"]["x"], fields["base"]["y"], fields["base"]["yaw"]) == (1, 2, 0.5)
    assert fields["map"].pop("yaw") == pytest.approx(math.pi / 2, abs=1e-6)
    (person,) = fields["people"]
    place = Transform(**fields["map"]).apply(np.array([[person["x"], person["y"], 0]]))
    assert place[0] == pytest.approx([10, 3, 0], abs=1e-4)
    assert np.array(person["covariance"]) == pytest.approx(covariance)


def test_what_is_not_known_is_null():
    fields = line(Track(1, True))
    assert (fields["base"], fields["map"], fields["people"][0]["covariance"]) == (None, None, None)
