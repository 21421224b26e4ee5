"""Turns each kind of detection into measurements with covariances, and into probabilities."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from whowhere.geometry import Floats
from whowhere.tracker import Observation
from whowhere_services.tracker.config.filtering import FilterConfig
from whowhere_services.tracker.filtering.kalman import IDENTITY_2D, Measurements
from whowhere_services.tracker.range_detector import RangeDetections


def from_range(
    detections: RangeDetections, lag_s: float, config: FilterConfig
) -> tuple[Measurements, Floats]:
    """Return the measurements and their probabilities (n,). A weak detection is placed less exactly."""
    probabilities = expit(detections.log_odds)
    extra_std = config.measurement.weak_range_extra_std_m
    stds = config.measurement.range_std_m + extra_std - extra_std * probabilities
    variances = stds**2 + _lag_variance(lag_s, config)
    return Measurements(detections.positions, variances[:, None, None] * IDENTITY_2D, lag_s), probabilities


def from_observations(
    people: Sequence[Observation], lag_s: float, config: FilterConfig
) -> tuple[Measurements, Floats]:
    """Return the measurements and their probabilities (n,), which are kept away from 0 and 1."""
    model = config.measurement
    positions = np.array([complex(each.x, each.y) for each in people], complex)
    covariances = np.array([(each.xx, each.xy, each.xy, each.yy) for each in people]).reshape(-1, 2, 2)
    covariances += (model.observation_extra_std_m**2 + _lag_variance(lag_s, config)) * IDENTITY_2D
    probabilities = np.array([each.probability for each in people]).clip(
        model.min_observation_probability, model.max_observation_probability
    )
    return Measurements(positions, covariances, lag_s), probabilities


def _lag_variance(lag_s: float, config: FilterConfig) -> float:
    """Return the variance, in m², that a person's random acceleration adds to a late measurement."""
    return config.motion.person_process_noise * lag_s**3 / 3
