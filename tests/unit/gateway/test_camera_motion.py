"""Tests the optical flow of the background and of boxes, and the choice of detections to describe."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhere import Box, Detection
from whowhere_services.gateway.cameras.box_flow import follow_boxes
from whowhere_services.gateway.cameras.camera_motion import CameraMotionEstimator
from whowhere_services.gateway.cameras.crop_identifier import detections_to_describe


def texture(seed, height=480, width=640):
    coarse = np.random.default_rng(seed).integers(0, 255, (height // 16, width // 16, 3), "u1")
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def motion_between(first, second, people=()):
    estimator = CameraMotionEstimator()
    assert estimator.update(first[..., 1], first.shape[1::-1], people) is None
    return estimator.update(second[..., 1], second.shape[1::-1], people)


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


def grey_with_person(x, y, seed=1):
    """Return a grey image of 320x240 with a patterned figure of 48x112 at this place."""
    image = texture(0, 240, 320)[..., 1].copy()
    image[y : y + 112, x : x + 48] = cv2.resize(texture(seed, 224, 96)[..., 1], (48, 112))
    return image


@given(st.integers(-6, 6), st.integers(-6, 6))
def test_a_box_follows_its_person_and_not_the_background(right, down):
    before, after = grey_with_person(100, 60), grey_with_person(100 + right, 60 + down)
    followed = follow_boxes(before, after, {7: Box(200, 120, 296, 344)}, 0.5)
    assert followed[7] == pytest.approx(np.add((200, 120, 296, 344), (2 * right, 2 * down) * 2), abs=1)


def test_a_box_grows_with_its_person():
    before = texture(0, 240, 320)[..., 1].copy()
    after = cv2.warpAffine(before, cv2.getRotationMatrix2D((160, 120), 0, 1.05), (320, 240))
    assert 1.02 < follow_boxes(before, after, {1: Box(130, 40, 190, 200)}, 1)[1].height / 160 <= 1.05


def test_a_box_with_nothing_to_follow_is_left_out():
    before = grey_with_person(100, 60)
    boxes = {1: Box(100, 60, 148, 172), 2: Box(1000, 1000, 1001, 1001)}
    assert follow_boxes(before, before, boxes, 1).keys() == {1}
    assert follow_boxes(before, np.full_like(before, 20), boxes, 1) == {}


def test_only_new_ambiguous_and_due_detections_are_described():
    def at(x):
        return Box(x, 0, x + 40, 120)

    tracks = {1: at(0), 2: at(100), 3: at(200), 4: at(215)}
    plain, due, ambiguous, new = (Detection(at(x), 0.9) for x in (2, 102, 205, 400))
    weak = Detection(at(500), 0.3)
    assert detections_to_describe([plain, due, ambiguous, new, weak], tracks, {2}.__contains__) == [1, 2, 3]
