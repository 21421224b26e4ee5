"""Tests predicted positions and their uncertainty."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhere import InvalidInputError, Motion, Prediction
from whowhere.prediction import WALKING_PROCESS_NOISE

COVARIANCE = np.array(
    [[0.04, 0.01, 0.03, 0], [0.01, 0.02, 0, 0.01], [0.03, 0, 0.2, 0.05], [0, 0.01, 0.05, 0.1]]
)
MOTION = Motion(1, 2, 0.8, -0.3, COVARIANCE)


def test_the_prediction_for_now_is_the_estimate():
    now = MOTION.predict(0)
    assert (now.x, now.y) == (1, 2)
    assert now.covariance == pytest.approx(COVARIANCE[:2, :2])


@given(st.floats(0, 10), st.floats(0.01, 10))
def test_a_prediction_moves_at_constant_velocity_and_grows_less_certain(seconds, more):
    sooner, later = MOTION.predict(seconds), MOTION.predict(seconds + more)
    assert (sooner.x, sooner.y) == pytest.approx(MOTION.position_after(seconds))
    assert later.radius() > sooner.radius() > sooner.radius(0.5)


@pytest.mark.parametrize("probability", [0.5, 0.95])
def test_a_region_holds_its_share_of_walkers_who_accelerate_at_random(probability):
    rng, step_s = np.random.default_rng(0), 0.02
    states = rng.multivariate_normal([1, 2, 0.8, -0.3], COVARIANCE, 3000)
    for _ in range(150):
        states[:, 2:] += rng.normal(0, math.sqrt(WALKING_PROCESS_NOISE * step_s), (len(states), 2))
        states[:, :2] += step_s * states[:, 2:]
    prediction = MOTION.predict(3)
    inside = [prediction.contains(x, y, probability) for x, y in states[:, :2]]
    assert np.mean(inside) == pytest.approx(probability, abs=0.02)


def test_the_radius_is_the_ellipses_longer_half_axis():
    prediction = Prediction(0, 0, np.diag([4.0, 1.0]))
    assert prediction.radius() == pytest.approx(2 * 2.448, abs=0.01)
    assert prediction.contains(4.8, 0)
    assert not prediction.contains(0, 2.5)


@pytest.mark.parametrize("bad", [-1, math.nan, math.inf])
def test_impossible_arguments_are_refused(bad):
    for call in (MOTION.predict, MOTION.predict(1).radius, lambda noise: MOTION.predict(1, noise)):
        with pytest.raises(InvalidInputError):
            call(bad)
