"""Constant-velocity Kalman filters, as arrays with a row a track, and globally optimal association."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags, Indices, Points, Pose2D

# Squared Mahalanobis distance that holds 99.9 % of a 2D normal distribution.
GATE = 13.8
IDENTITY_2D = np.eye(2)
_POSITION, _VELOCITY = np.diag([1.0, 1, 0, 0]), np.diag([0.0, 0, 1, 1])
_STILL, _ADVANCE = np.eye(4), np.eye(4, k=2)
_COUPLING = _ADVANCE + _ADVANCE.T
_COFACTORS = np.array([[1.0, -1], [-1, 1]])

Table = TypeVar("Table", bound="KalmanFilters")


class Measurements(NamedTuple):
    """Places with their 2x2 covariances, as they were `lag` seconds before the filters' time."""

    places: Points
    noise: Floats
    lag: float = 0.0

    def only(self, wanted: Indices | Flags) -> "Measurements":
        return Measurements(self.places[wanted], self.noise[wanted], self.lag)


@lru_cache(maxsize=64)
def motion_model(dt: float) -> tuple[Floats, Floats]:
    """For each axis, F = [1, dt; 0, 1], and Q = [dt³/3, dt²/2; dt²/2, dt] for white-noise acceleration."""
    return _STILL + dt * _ADVANCE, dt**3 / 3 * _POSITION + dt**2 / 2 * _COUPLING + dt * _VELOCITY


def initial_estimates(found: Measurements, speed_sd: float | Floats) -> tuple[Floats, Floats]:
    """The states and covariances of tracks that start from these measurements."""
    states, covariances = np.zeros((len(found.places), 4)), np.zeros((len(found.places), 4, 4))
    states[:, 0], states[:, 1] = found.places.real, found.places.imag
    covariances[:, :2, :2] = found.noise
    covariances[:, 2, 2] = covariances[:, 3, 3] = speed_sd**2
    transition = _STILL + found.lag * _ADVANCE
    return states, transition @ covariances @ transition.T


@dataclass
class KalmanFilters:
    """A state is (x, y, vx, vy). Subclasses add columns; every field has a row a track."""

    states: Floats
    covariances: Floats

    def __len__(self) -> int:
        return len(self.states)

    @property
    def places(self) -> Points:
        return self.states.view(complex)[:, 0]

    @property
    def velocities(self) -> Points:
        return self.states.view(complex)[:, 1]

    def position_std(self, rows: Indices) -> Floats:
        """How far each may be from its place, in metres."""
        return np.asarray(np.sqrt(self.covariances[rows, 0, 0] + self.covariances[rows, 1, 1]))

    def keep(self, wanted: Flags) -> None:
        if not wanted.all():
            rows = wanted.nonzero()[0]
            vars(self).update({name: column.take(rows, axis=0) for name, column in vars(self).items()})

    def extend(self: Table, others: Table) -> None:
        for name, column in vars(others).items():
            setattr(self, name, np.concatenate([getattr(self, name), column]))

    def predict(self, dt: float, process_noise: Floats) -> None:
        """x = F x, P = F P F' + q Q, where q is each track's process_noise."""
        transition, noise = motion_model(dt)
        self._transform(transition)
        self.covariances += process_noise[:, None, None] * noise

    def transform(self, motion: Pose2D) -> None:
        """Move every track rigidly."""
        cos, sin = motion.rotation.real, motion.rotation.imag
        self._transform(np.array([[cos, -sin, 0, 0], [sin, cos, 0, 0], [0, 0, cos, -sin], [0, 0, sin, cos]]))
        self.places[:] += motion.translation

    def _transform(self, matrix: Floats) -> None:
        self.states = self.states @ matrix.T
        self.covariances = matrix @ self.covariances @ matrix.T

    def associate(self, found: Measurements, prior: Floats) -> tuple[Indices, Indices]:
        """The gated pairs of track and measurement that are together the most likely.

        `prior` is the log of each pair's weight over the density of measurements that belong to no track.
        """
        spread = self.covariances[:, :2, :2]
        if found.lag:
            view = _measurement_matrix(found.lag)
            spread = view @ self.covariances @ view.T
        xx, xy, yy = (spread[:, i, j, None] + found.noise[:, i, j] for i, j in ((0, 0), (0, 1), (1, 1)))
        errors = found.places - (self.places - found.lag * self.velocities)[:, None]
        x, y, determinant = errors.real, errors.imag, np.maximum(xx * yy - xy * xy, 1e-12)
        distance = (x * (x * yy - 2 * y * xy) + y * y * xx) / determinant
        gains = prior - (distance + np.log(determinant * (2 * np.pi) ** 2)) / 2
        gains = np.maximum(gains, 0) * (distance < GATE)
        rows, columns = linear_sum_assignment(gains, maximize=True)
        real = gains[rows, columns] > 0
        return rows[real], columns[real]

    def update(self, rows: Indices, found: Measurements) -> None:
        """K = P H' (H P H' + R)⁻¹, x += K (z - H x), P -= K H P. H looks back by the lag."""
        view, states, covariances = _measurement_matrix(found.lag), self.states[rows], self.covariances[rows]
        shared = covariances @ view.T
        spread = view @ shared + found.noise
        determinant = np.maximum(spread[:, 0, 0] * spread[:, 1, 1] - spread[:, 0, 1] ** 2, 1e-12)
        gain = shared @ (spread[:, ::-1, ::-1] * _COFACTORS / determinant[:, None, None])
        errors = found.places[:, None].view(float) - states @ view.T
        self.states[rows] = states + (gain @ errors[:, :, None])[:, :, 0]
        covariances -= gain @ shared.transpose(0, 2, 1)
        self.covariances[rows] = (covariances + covariances.transpose(0, 2, 1)) / 2


@lru_cache(maxsize=8)
def _measurement_matrix(lag: float) -> Floats:
    return np.array([[1.0, 0, -lag, 0], [0, 1, 0, -lag]])
