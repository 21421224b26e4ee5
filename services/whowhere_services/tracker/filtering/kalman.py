"""Implements constant-velocity Kalman filters as arrays, with one row for each track.

Lengths are metres in the frame to track in, except in the image tracker, where they are pixels.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags, Indices, Points, Pose2D

IDENTITY_2D = np.eye(2)
_IDENTITY_4D = np.eye(4)
# These pick out the 2x2 blocks of a matrix over the state (x, y, vx, vy).
_POSITION_BLOCK = np.diag([1.0, 1, 0, 0])
_VELOCITY_BLOCK = np.diag([0.0, 0, 1, 1])
_VELOCITY_TO_POSITION = np.eye(4, k=2)
_CROSS_BLOCKS = _VELOCITY_TO_POSITION + _VELOCITY_TO_POSITION.T
# These are the signs in the closed-form inverse of a 2x2 matrix.
_COFACTOR_SIGNS = np.array([[1.0, -1], [-1, 1]])
# A determinant is raised to this, so that nothing is divided by zero.
MIN_DETERMINANT = 1e-12

Table = TypeVar("Table", bound="KalmanFilters")


class Measurements(NamedTuple):
    """Holds measured positions (n,) and their covariances (n, 2, 2), taken `lag_s` seconds ago."""

    positions: Points
    covariances: Floats
    lag_s: float = 0.0

    def select(self, which: Indices | Flags) -> "Measurements":
        return Measurements(self.positions[which], self.covariances[which], self.lag_s)


@lru_cache(maxsize=64)
def constant_velocity_model(dt: float) -> tuple[Floats, Floats]:
    """Return the transition matrix F and the process noise Q, both (4, 4), for a step of `dt` seconds.

    For each axis, F = [1, dt; 0, 1], and Q = [dt³/3, dt²/2; dt²/2, dt] for white-noise acceleration with a
    spectral density of 1.
    """
    transition = _IDENTITY_4D + dt * _VELOCITY_TO_POSITION
    return transition, dt**3 / 3 * _POSITION_BLOCK + dt**2 / 2 * _CROSS_BLOCKS + dt * _VELOCITY_BLOCK


@lru_cache(maxsize=8)
def measurement_matrix(lag_s: float) -> Floats:
    """Return H (2, 4), which gives the position that a state had `lag_s` seconds earlier."""
    return np.array([[1.0, 0, -lag_s, 0], [0, 1, 0, -lag_s]])


def initial_estimates(measurements: Measurements, speed_std: float | Floats) -> tuple[Floats, Floats]:
    """Return the states (n, 4) and covariances (n, 4, 4) of tracks that start at rest at the measurements."""
    count = len(measurements.positions)
    states, covariances = np.zeros((count, 4)), np.zeros((count, 4, 4))
    states[:, 0], states[:, 1] = measurements.positions.real, measurements.positions.imag
    covariances[:, :2, :2] = measurements.covariances
    covariances[:, 2, 2] = covariances[:, 3, 3] = speed_std**2
    transition = _IDENTITY_4D + measurements.lag_s * _VELOCITY_TO_POSITION
    return states, transition @ covariances @ transition.T


@dataclass
class KalmanFilters:
    """Holds one filter in each row. A subclass may add fields, each of which has one row for each track."""

    states: Floats
    """The shape is (tracks, 4), and a row is (x, y, vx, vy)."""
    covariances: Floats
    """The shape is (tracks, 4, 4)."""

    def __len__(self) -> int:
        return len(self.states)

    @property
    def positions(self) -> Points:
        """This is a view of the states as x + iy, so writing to it changes them."""
        return self.states.view(complex)[:, 0]

    @property
    def velocities(self) -> Points:
        """This is a view of the states as vx + i vy, so writing to it changes them."""
        return self.states.view(complex)[:, 1]

    def position_std(self, rows: Indices) -> Floats:
        """Return the root mean square error of each row's position: sqrt(var x + var y)."""
        return np.asarray(np.sqrt(self.covariances[rows, 0, 0] + self.covariances[rows, 1, 1]))

    def keep(self, wanted: Flags) -> None:
        """Delete the other rows from every field."""
        if not wanted.all():
            rows = wanted.nonzero()[0]
            vars(self).update({name: column.take(rows, axis=0) for name, column in vars(self).items()})

    def extend(self: Table, others: Table) -> None:
        """Append another table's rows to every field."""
        for name, column in vars(others).items():
            setattr(self, name, np.concatenate([getattr(self, name), column]))

    def predict(self, dt: float, process_noise: Floats) -> None:
        """Run the prediction step: x = F x, P = F P F' + q Q, where q (tracks,) is the process noise."""
        transition, unit_noise = constant_velocity_model(dt)
        self._multiply(transition)
        self.covariances += process_noise[:, None, None] * unit_noise

    def update(self, rows: Indices, measurements: Measurements) -> None:
        """Run the update step on each row with its measurement.

        S = H P H' + R, K = P H' S⁻¹, x += K (z - H x), P -= K H P. H allows for the measurements' lag.
        """
        h = measurement_matrix(measurements.lag_s)
        states, covariances = self.states[rows], self.covariances[rows]
        p_ht = covariances @ h.T
        s = h @ p_ht + measurements.covariances
        determinant = np.maximum(s[:, 0, 0] * s[:, 1, 1] - s[:, 0, 1] ** 2, MIN_DETERMINANT)
        gain = p_ht @ (s[:, ::-1, ::-1] * _COFACTOR_SIGNS / determinant[:, None, None])
        innovations = measurements.positions[:, None].view(float) - states @ h.T
        self.states[rows] = states + (gain @ innovations[:, :, None])[:, :, 0]
        covariances -= gain @ p_ht.transpose(0, 2, 1)
        # Rounding errors would otherwise make the covariances asymmetric.
        self.covariances[rows] = (covariances + covariances.transpose(0, 2, 1)) / 2

    def transform(self, motion: Pose2D) -> None:
        """Move every track rigidly."""
        cos, sin = motion.rotation.real, motion.rotation.imag
        self._multiply(np.array([[cos, -sin, 0, 0], [sin, cos, 0, 0], [0, 0, cos, -sin], [0, 0, sin, cos]]))
        self.positions[:] += motion.translation

    def _multiply(self, matrix: Floats) -> None:
        self.states = self.states @ matrix.T
        self.covariances = matrix @ self.covariances @ matrix.T
