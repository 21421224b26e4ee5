"""One constant-velocity Kalman filter a person, with nearest-neighbour association."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from filterpy.kalman import KalmanFilter

from whowhere import limits
from whowhere.geometry import Floats

# For a person measured in metres. A measurement's `scale` converts them to its own unit.
_POSITION_SD = 0.1
_FIRST_SPEED_SD = 1.0
# Spectral density of the white-noise acceleration, in m²/s³.
_ACCELERATION = 0.5
_WIDEST_GATE = 1.0
# Nothing starts this close to a track: it is the same person's other leg.
_PERSONAL_SPACE = 0.5

# Squared Mahalanobis distance that holds 99.9 % of a 2D normal distribution.
_GATE = 13.8
_READINGS_TO_CONFIRM = 3
_LONGEST_COAST_S = 1.0


@dataclass(frozen=True)
class Measurement:
    x: float
    y: float
    scale: float = 1.0
    """Units of x and y in a metre, where this person stands."""
    size: tuple[float, float] = (0.0, 0.0)
    """The width and height of the box, if it was one."""


class Target:
    """The state is (x, y, vx, vy). `number` is 0 until consecutive readings have confirmed it."""

    def __init__(self, first: Measurement, stamp_ns: int) -> None:
        self.filter = KalmanFilter(dim_x=4, dim_z=2)
        self.filter.x = np.array([first.x, first.y, 0.0, 0.0])
        self.filter.P = (
            np.diag([_POSITION_SD, _POSITION_SD, _FIRST_SPEED_SD, _FIRST_SPEED_SD]) ** 2 * first.scale**2
        )
        self.filter.H = np.eye(2, 4)
        self.last = first
        self.last_seen_ns = stamp_ns
        self.seen = True
        self.hits = 1
        self.number = 0

    def update(self, measurement: Measurement, stamp_ns: int) -> None:
        self.filter.update(
            np.array([measurement.x, measurement.y]), R=(_POSITION_SD * measurement.scale) ** 2
        )
        self.last, self.last_seen_ns, self.seen = measurement, stamp_ns, True
        self.hits += 1


class Targets:
    """The people of one stream."""

    def __init__(self) -> None:
        self._targets: list[Target] = []
        self._numbers = itertools.count(1)
        self.stamp_ns: int | None = None

    def forget(self) -> None:
        self._targets, self.stamp_ns = [], None

    def step(self, stamp_ns: int, measurements: Sequence[Measurement]) -> list[Target]:
        """Take one reading's measurements, and return the confirmed targets."""
        self._predict(stamp_ns)
        unused = dict(enumerate(measurements))
        for target, index in self._nearest_neighbours(measurements):
            target.update(unused.pop(index), stamp_ns)
            if not target.number and target.hits >= _READINGS_TO_CONFIRM:
                target.number = next(self._numbers)
        self._targets = [target for target in self._targets if target.number or target.seen]
        self._start(list(unused.values()), stamp_ns)
        return [target for target in self._targets if target.number]

    def _predict(self, stamp_ns: int) -> None:
        """x = F x, P = F P F' + Q. For each axis, F = [1, dt; 0, 1] and Q = q [dt³/3, dt²/2; dt²/2, dt]."""
        dt = 0.0 if self.stamp_ns is None else (stamp_ns - self.stamp_ns) / 1e9
        self.stamp_ns = stamp_ns
        self._targets = [
            each for each in self._targets if stamp_ns - each.last_seen_ns <= _LONGEST_COAST_S * 1e9
        ]
        transition = np.eye(4) + dt * np.eye(4, k=2)
        a, b = dt**3 / 3, dt**2 / 2
        noise = _ACCELERATION * np.array([[a, 0, b, 0], [0, a, 0, b], [b, 0, dt, 0], [0, b, 0, dt]])
        for target in self._targets:
            target.filter.predict(F=transition, Q=noise * target.last.scale**2)
            target.seen = False

    def _apart(self, measurements: Sequence[Measurement]) -> Floats:
        """Metres from each target to each measurement."""
        targets = np.array([complex(*target.filter.x[:2]) for target in self._targets])
        scales = np.array([target.last.scale for target in self._targets])
        found = np.array([complex(each.x, each.y) for each in measurements])
        return np.asarray(np.abs(targets[:, None] - found) / scales[:, None])

    def _nearest_neighbours(self, measurements: Sequence[Measurement]) -> Iterator[tuple[Target, int]]:
        """Pairs inside the gate, nearest first. Confirmed targets choose before the others."""
        apart = self._apart(measurements)
        # Noise is the same in every direction, so one variance stands for the position's covariance.
        variances = np.array([each.filter.P[0, 0] / each.last.scale**2 for each in self._targets])
        gates = np.minimum(np.sqrt(_GATE * (variances + _POSITION_SD**2)), _WIDEST_GATE)
        rows, columns = np.nonzero(apart <= gates[:, None])
        pairs = zip(apart[rows, columns].tolist(), rows.tolist(), columns.tolist(), strict=True)
        taken: set[int] = set()
        for _, row, column in sorted(pairs, key=lambda pair: (not self._targets[pair[1]].number, pair)):
            if not self._targets[row].seen and column not in taken:
                taken.add(column)
                yield self._targets[row], column

    def _start(self, measurements: Sequence[Measurement], stamp_ns: int) -> None:
        clear = self._apart(measurements).min(axis=0, initial=np.inf) > _PERSONAL_SPACE
        newcomers = list(itertools.compress(measurements, clear))[: limits.TRACKS - len(self._targets)]
        self._targets += [Target(measurement, stamp_ns) for measurement in newcomers]
