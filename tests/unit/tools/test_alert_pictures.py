"""Tests that an alert never carries the picture of somebody else."""

import pytest

from whowhere import Mode, People, Person, Sighting, Track
from whowhere_tools.alerts.pictures import is_still_on_track

STRANGER = {"is_stranger": True, "label": "person 3"}


@pytest.mark.parametrize(
    ("then", "now", "is_same"),
    [
        (STRANGER, {"label": "person 3"}, True),
        (STRANGER, {}, True),
        (STRANGER, {"label": "person 4"}, False),
        (STRANGER, {"name": "Ada"}, False),
        ({"name": "Ada", "label": "person 3"}, {"name": "Ada"}, True),
        ({"name": "Ada"}, {}, False),
        ({}, {"name": "Ada"}, True),
    ],
)
def test_a_track_that_has_passed_to_somebody_else_gives_no_picture(then, now, is_same):
    result = People("guard", "5f3a", Mode.LIVE, 2, "odom", (Person(Track(7, True), **now),), False, (), None)
    assert is_still_on_track(Sighting("guard", "5f3a", 7, 1, **then), result) is is_same
    assert not is_still_on_track(Sighting("guard", "5f3a", 8, 1, **then), result)
    assert not is_still_on_track(Sighting("guard", "earlier", 7, 1, **then), result)
