"""Tests how a robot's cameras share its calls to the detector."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhere import Frame, SensorKind
from whowhere_services.common.rig import Rig
from whowhere_services.gateway.cameras.detection_budget import BudgetConfig, DetectionBudget, Need

SECONDS, CONFIG = 10, BudgetConfig()


def rates(needs, frame_hz=10, has_laser=True, stops=None):
    """Return each camera's detections a second, after two seconds in which the camera `stops` runs too."""
    rig, granted = Rig(), Counter()
    budget = DetectionBudget(rig)
    for step in range(-4 * frame_hz, SECONDS * frame_hz):
        for index, need in enumerate(needs):
            if index != stops or step < -2 * frame_hz:
                rig.add_sensor(frame := Frame(step * 10**9 // frame_hz, None, SensorKind.COLOR, str(index)))
                granted[index] += bool(budget.grants(frame, need, has_laser=has_laser)) and step >= 0
    return [granted[index] / SECONDS for index in range(len(needs))]


@given(st.lists(st.sampled_from(Need), min_size=2, max_size=6), st.sampled_from([5, 10, 15]), st.booleans())
def test_no_camera_starves_and_all_together_get_less_than_twice_what_one_would(needs, frame_hz, has_laser):
    found = rates(needs, frame_hz, has_laser)
    alone_hz = CONFIG.doubt_hz if Need.DOUBT in needs else CONFIG.routine_hz
    assert min(found) > 0
    assert sum(found) <= 2 * (alone_hz if has_laser else frame_hz) + len(needs) / SECONDS


def test_the_calls_go_first_where_doubt_is_and_then_where_people_are():
    empty, doubt, routine, also_empty = rates([Need.EMPTY, Need.DOUBT, Need.ROUTINE, Need.EMPTY])
    assert doubt > 2 * routine > 4 * empty
    assert empty == pytest.approx(also_empty, abs=0.11)


def test_a_camera_that_stops_leaves_its_share_to_the_others():
    assert rates([Need.DOUBT] * 3, stops=1) == pytest.approx([2.5, 0, 2.5], abs=0.11)
