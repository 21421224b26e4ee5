"""Predicts where a person will be, as a normal distribution on the floor."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats

WALKING_PROCESS_NOISE = 0.1
"""This is the spectral density of a walker's random acceleration, in m²/s³. More gives larger regions. Of
0.1, 0.25 and 0.5, it fitted the `mcgill_walk` train clips and the simulator best. It is less than the
tracker's own, which is set high so that a track survives the sharpest turn."""


@dataclass(frozen=True)
class Prediction:
    """Gives a person's expected position in metres, and its (2, 2) covariance in square metres.

    The *region* of a probability is the ellipse that holds the person with that probability.
    """

    x: float
    y: float
    covariance: Floats = field(repr=False, compare=False)

    def radius(self, probability: float = 0.95) -> float:
        """Return the radius in metres of the smallest circle about x and y that covers the region."""
        return math.sqrt(_chi_squared(probability) * np.linalg.eigvalsh(self.covariance)[-1])

    def contains(self, x: float, y: float, probability: float = 0.95) -> bool:
        """Say whether a point lies in the region."""
        error = np.array([x - self.x, y - self.y])
        return bool(error @ np.linalg.solve(self.covariance, error) <= _chi_squared(probability))


def constant_velocity(state: Floats, covariance: Floats, seconds: float, process_noise: float) -> Prediction:
    """Run a Kalman filter's prediction step on the state (x, y, vx, vy) and its (4, 4) covariance P.

    With F = [I, t I], the position is F x, and its covariance is F P F' + q t³/3 I.
    """
    if not (0 <= seconds < math.inf and 0 <= process_noise < math.inf):
        raise InvalidInputError("a prediction's seconds and process_noise must be finite, and 0 or more")
    transition = np.array([[1, 0, seconds, 0], [0, 1, 0, seconds]])
    x, y = (transition @ state).tolist()
    return Prediction(
        x, y, transition @ covariance @ transition.T + process_noise * seconds**3 / 3 * np.eye(2)
    )


def _chi_squared(probability: float) -> float:
    """Return the squared Mahalanobis distance that holds this share of a normal distribution in 2D."""
    if not 0 < probability < 1:
        raise InvalidInputError("a region's probability must be above 0 and below 1")
    return -2 * math.log1p(-probability)
