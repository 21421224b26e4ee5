"""Tests transforms against SciPy, and projection through a lens against OpenCV."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from whowhere import Intrinsics, InvalidInputError, Transform

triples = st.tuples(*[st.floats(-1.5, 1.5)] * 3)
transforms = st.builds(
    lambda place, turn: Transform(*place, *Rotation.from_rotvec(turn).as_quat()), triples, triples
)
POINTS = np.random.default_rng(0).uniform((-1, -0.7, 1.5), (1, 0.7, 4), (50, 3))
MATRIX = np.array([[500, 0, 310], [0, 505, 245], [0, 0, 1.0]])


def lens(*distortion, fisheye=False):
    return Intrinsics(640, 480, 500, 505, 310, 245, distortion, fisheye)


@given(transforms, transforms)
def test_transforms_apply_compose_and_invert_as_scipy_has_it(a, b):
    assert a.apply(POINTS) == pytest.approx(Rotation.from_quat(a.quaternion).apply(POINTS) + a.translation)
    assert (a @ b).apply(POINTS) == pytest.approx(a.apply(b.apply(POINTS)))
    assert a.inverse().apply(a.apply(POINTS)) == pytest.approx(POINTS)


@given(transforms, transforms, st.floats(0, 1))
def test_interpolation_is_slerp(a, b, share):
    expected = Slerp([0, 1], Rotation.from_quat([a.quaternion, b.quaternion]))(share)
    between = a.towards(b, share)
    assert Rotation.from_quat(between.quaternion).approx_equal(expected, atol=1e-6)
    assert between.x == pytest.approx(a.x + share * (b.x - a.x))


def test_interpolation_takes_the_short_way_through_180_degrees():
    between = Transform.planar(0, 0, 3.0).towards(Transform.planar(0, 0, -3.0), 0.5)
    assert abs(between.yaw) == pytest.approx(math.pi)


def test_a_level_camera_has_z_forward_x_right_and_y_down():
    axes = Transform.level_camera(0, 0, 0).apply(np.eye(3))
    assert axes == pytest.approx(np.array([(0, -1, 0), (0, 0, -1), (1, 0, 0)]))


@pytest.mark.parametrize(
    "distortion",
    [(0,) * 5, (-0.28, 0.07, 0.002, -0.001, 0.01), (0.4, -0.1, 0.001, 0.002, 0.02, 0.7, 0.01, 0.03)],
)
def test_projection_agrees_with_opencv(distortion):
    expected, _ = cv2.projectPoints(POINTS, np.zeros(3), np.zeros(3), MATRIX, np.array(distortion, float))
    assert lens(*distortion).project(POINTS) == pytest.approx(expected.reshape(-1, 2))


def test_fisheye_projection_agrees_with_opencv():
    distortion = (-0.01, 0.04, -0.04, 0.007)
    expected, _ = cv2.fisheye.projectPoints(
        POINTS[None], np.zeros(3), np.zeros(3), MATRIX, np.array(distortion)
    )
    assert lens(*distortion, fisheye=True).project(POINTS) == pytest.approx(expected.reshape(-1, 2))


def test_a_point_beside_the_camera_is_not_folded_into_the_image():
    beside = np.array([[2.2, 0, 1.0]])
    folded, _ = cv2.projectPoints(beside, np.zeros(3), np.zeros(3), MATRIX, np.array([-0.2, 0, 0, 0]))
    assert 0 < folded.ravel()[0] < 640
    assert lens(-0.2).project(beside)[0, 0] > 640


def test_intrinsics_scale_only_to_the_same_shape():
    assert lens().resized(320, 240).project(POINTS) == pytest.approx(lens().project(POINTS) / 2)
    with pytest.raises(InvalidInputError, match="640x360, but the calibration is for 640x480"):
        lens().resized(640, 360)


@pytest.mark.parametrize(
    "camera",
    [lens(), lens(-0.28, 0.07, 0.002, -0.001, 0.01), lens(-0.01, 0.04, -0.04, 0.007, fisheye=True)],
)
def test_rays_undo_projection(camera):
    assert camera.rays(camera.project(POINTS)) == pytest.approx(POINTS / POINTS[:, 2:], abs=1e-3)
