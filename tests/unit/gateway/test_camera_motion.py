"""Tests the estimate of a camera's motion, and the choice of detections to describe."""

import math

import cv2
import numpy as np
import pytest

from whowhere import Box, Detection, Frame
from whowhere_services.common.orientation import QuarterTurns
from whowhere_services.gateway.cameras.camera_motion import CameraMotionEstimator
from whowhere_services.gateway.cameras.crop_identifier import detections_to_describe


def texture(seed, height=480, width=640):
    coarse = np.random.default_rng(seed).integers(0, 255, (height // 16, width // 16, 3), "u1")
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def motion_between(first, second, people=()):
    estimator = CameraMotionEstimator()
    assert estimator.update(Frame.color(0, first), QuarterTurns(), people) is None
    return estimator.update(Frame.color(1, second), QuarterTurns(), people)


def test_a_pan_a_roll_and_a_zoom_are_found_in_the_frames_own_pixels():
    cos, sin = 1.03 * math.cos(0.02), 1.03 * math.sin(0.02)
    moved = cv2.warpAffine(texture(0), np.array([[cos, -sin, -14], [sin, cos, -9]]), (640, 480))
    scale, rotation, x, y = motion_between(texture(0), moved)
    assert (scale, rotation) == pytest.approx((1.03, 0.02), abs=0.003)
    assert (x, y) == pytest.approx((-14, -9), abs=1)


def test_somebody_who_fills_most_of_a_fixed_cameras_view_is_not_taken_for_its_motion():
    first, second = texture(0), texture(0)
    first[:, 100:560] = second[:, 110:570] = texture(1, width=460)
    assert motion_between(first, second).x == pytest.approx(10, abs=1)
    assert motion_between(first, second, [Box(90, 0, 580, 480)]).x == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.full((480, 640, 3), 128, "u1"),) * 2,
        (texture(0), texture(0, 240, 640)),
        (np.zeros((1, 1, 3), "u1"),) * 2,
    ],
)
def test_a_blank_view_or_a_change_of_size_gives_no_motion(first, second):
    assert motion_between(first, second) is None


def test_only_new_ambiguous_and_due_detections_are_described():
    def at(x):
        return Box(x, 0, x + 40, 120)

    tracks = {1: at(0), 2: at(100), 3: at(200), 4: at(215)}
    plain, due, ambiguous, new = (Detection(at(x), 0.9) for x in (2, 102, 205, 400))
    weak = Detection(at(500), 0.3)
    assert detections_to_describe([plain, due, ambiguous, new, weak], tracks, {2}.__contains__) == [1, 2, 3]
