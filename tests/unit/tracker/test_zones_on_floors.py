"""Tests that a zone hides people only on its own floor."""

import asyncio

import pytest

from whowhere import InvalidInputError, Transform
from whowhere.tracker import Observation, Observations, outcome
from whowhere_services.tracker.service import Settings, TrackerServicer

MIRROR = "{mirror: [[2, -1], [4, -1], [4, 1], [2, 1]]}"


def hidden_and_faults(path, map_names):
    """Show somebody at (3, 0) on each map in turn. Return if they were hidden, and the number of faults."""

    async def requests():
        for stamp_ns, name in enumerate(map_names):
            person = Observation(3, 0, 0.01, 0, 0.01, 0.99)
            request = Observations(stamp_ns, "odom", [person], "color", None, Transform()).to_request()
            request.restart = True
            request.floor_map.SetInParent()
            request.floor_map.name = name
            yield request

    async def answers():
        return [outcome(each) async for each in TrackerServicer(Settings(zones=path)).Track(requests(), None)]

    return [(each.matches == (0,), len(each.faults)) for each in asyncio.run(answers())]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"maps:\n  007: {MIRROR}", [(False, 0), (True, 0), (False, 0), (False, 0)]),
        (f"zones: {MIRROR}", [(True, 0), (False, 1), (False, 1), (True, 0)]),
        (f"zones: {MIRROR}\nmaps:\n  attic: {MIRROR}", [(True, 0), (False, 0), (True, 0), (True, 0)]),
        (f"frame: odom\nzones: {MIRROR}", [(True, 0)] * 4),
    ],
)
def test_zones_follow_the_map_that_the_robot_names(tmp_path, text, expected):
    (tmp_path / "zones.yaml").write_text(text)
    assert hidden_and_faults(tmp_path / "zones.yaml", ["", "007", "attic", ""]) == expected


def test_a_file_with_no_zones_is_refused(tmp_path):
    (tmp_path / "zones.yaml").write_text("frame: map")
    with pytest.raises(InvalidInputError, match="needs `zones` or `maps`"):
        TrackerServicer(Settings(zones=tmp_path / "zones.yaml"))
