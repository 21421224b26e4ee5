"""Tests that the default tracker works with any range detector."""

import itertools
from functools import partial

import numpy as np
import pytest

from support.laser_scenes import all_numbers, numbers, person, place_of, placed, times
from whowhere import Transform
from whowhere_services.common.pose2d import Pose2D
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.filtering.multi_sensor_tracker import MultiSensorTracker
from whowhere_services.tracker.laser.local_minima import LocalMinimaDetector
from whowhere_services.tracker.pipeline import ProbabilisticTracker
from whowhere_services.tracker.range_detector import RangeDetections, RangeResult
from whowhere_services.tracker.session import TrackingSession
from whowhere_services.tracker.static_map import StaticMap


def session_with(new_detector):
    return TrackingSession(
        partial(ProbabilisticTracker, new_detector, StaticMap(), DEFAULT_CONFIG), StaticMap()
    )


def result(*positions, visible=1.0, **others):
    count = len(positions)
    detections = RangeDetections(np.array(positions, complex), np.full(count, 4.0), np.zeros(count))
    return RangeResult(detections, lambda where: np.full(len(where), visible), **others)


def test_local_minima_feed_the_default_tracker():
    session = session_with(partial(LocalMinimaDetector, StaticMap(), DEFAULT_CONFIG.local_minima))
    answers = [session.step(placed(t, person(3 - 1.5j, 1.2j, t) * (t <= 2))) for t in times(2.5)]
    (walker,) = answers[20].tracks
    assert all_numbers(answers) == {1}
    assert abs(place_of(walker) - (3 + 0.9j)) < 0.15
    assert walker.motion.vy == pytest.approx(1.2, abs=0.2)
    # The paper's tracker would give a probability of 1 throughout.
    assert 0.9 < walker.probability < 1
    assert answers[25].tracks[0].probability < 0.5


@pytest.mark.parametrize(("visible", "is_still_likely"), [(0.0, True), (1.0, False)])
def test_the_visibility_function_tells_a_hidden_person_from_one_who_has_gone(visible, is_still_likely):
    tracker = MultiSensorTracker(DEFAULT_CONFIG.filter, itertools.count(1))
    for t in times(1):
        tracker.step_range(0, t, result(2 + 1j))
    assert [place_of(each) for each in tracker.tracks(1, ["lidar"])] == [pytest.approx(2 + 1j)]
    for t in times(0.5)[1:]:
        tracker.step_range(0, 1 + t, result(visible=visible))
    (coasting,) = tracker.tracks(1.5, ["lidar"])
    assert (coasting.probability > 0.5) == is_still_likely


class Reversing:
    """Is a made-up detector on a robot with no odometry, which backs away from a person at 1 m/s."""

    def __init__(self):
        self.shifts = []

    def detect(self, reading, stamp_s):
        return result(2 + stamp_s, world_motion=Pose2D(translation=0.1))

    def shift(self, motion):
        self.shifts.append(motion)


def test_each_scanner_has_its_own_detector_and_the_robots_motion_is_applied_once():
    detectors = [Reversing(), Reversing()]
    session = session_with(iter(detectors).__next__)
    answers = [session.step(placed(t, [], sensor=name)) for t in times(1) for name in ("front", "rear")]
    assert numbers(answers[-1:]) == [[1]]
    assert (answers[-1].tracks[0].motion.x, answers[-1].tracks[0].motion.vx) == pytest.approx(
        (3, 0), abs=1e-6
    )
    session.shift(Transform(x=5))
    assert [each.shifts for each in detectors] == [[Pose2D(translation=5)]] * 2
