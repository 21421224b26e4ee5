"""Cielniak and Duckett's tracker: local minima, a Kalman filter a person, nearest-neighbour association."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from filterpy.kalman import KalmanFilter

from whowhere import limits
from whowhere.geometry import Floats
from whowhere.results import Motion, Track, Tracks
from whowhere.tracker import Observations, PlacedScan
from whowhere_services.common.pose2d import Points, Pose2D
from whowhere_services.tracker.filtering.kalman import GATE, motion_model
from whowhere_services.tracker.laser import local_minima
from whowhere_services.tracker.static_map import StaticMap

# Metres and seconds.
_POSITION_SD = 0.1
_FIRST_SPEED_SD = 1.0
# Spectral density of the white-noise acceleration, in m²/s³.
_ACCELERATION = 0.5
_WIDEST_GATE = 1.0
# Nothing starts this close to a track: it is the same person's other leg.
_PERSONAL_SPACE = 0.5

_READINGS_TO_CONFIRM = 3
_LONGEST_COAST_S = 1.0


class _Target:
    """The state is (x, y, vx, vy). `number` is 0 until consecutive readings have confirmed it."""

    def __init__(self, place: complex, sensor: str, stamp_s: float) -> None:
        self.filter = KalmanFilter(dim_x=4, dim_z=2)
        self.filter.x = np.array([place.real, place.imag, 0.0, 0.0])
        self.filter.P = np.diag([_POSITION_SD, _POSITION_SD, _FIRST_SPEED_SD, _FIRST_SPEED_SD]) ** 2
        self.filter.H = np.eye(2, 4)
        self.found_s = {sensor: stamp_s}
        self.seen_by = {sensor}
        self.hits = 1
        self.number = 0

    def update(self, place: complex, sensor: str, stamp_s: float) -> None:
        self.filter.update(np.array([place.real, place.imag]), R=_POSITION_SD**2)
        self.found_s[sensor] = stamp_s
        self.seen_by.add(sensor)
        self.hits += 1

    def track(self, lag: float) -> Track:
        x, y, vx, vy = self.filter.x.tolist()
        motion = Motion(x - vx * lag, y - vy * lag, vx, vy, self.filter.P)
        return Track(self.number, bool(self.seen_by), motion, sensors=tuple(self.found_s))


class CielniakTracker:
    """The paper tracks by laser alone, so observations move the tracks only while no scans come."""

    def __init__(self, site: StaticMap, numbers: Iterator[int]) -> None:
        self._static_map, self._numbers = site, numbers
        self._targets: list[_Target] = []
        self._now_s, self._scanned_s = 0.0, -math.inf

    def take_scan(self, reading: PlacedScan, stamp_s: float, sensors: Sequence[str]) -> Tracks:
        people = reading.laser.apply(local_minima.find_people(reading.scan))
        places = people[:, 0] + 1j * people[:, 1]
        where = places, reading.frame, reading.map
        self._step(
            places[~(self._static_map.mapped(*where) | self._static_map.excluded(*where))],
            reading.scan.sensor,
            stamp_s,
        )
        self._scanned_s = stamp_s
        return Tracks(reading.stamp_ns, reading.frame, self._tracks(stamp_s))

    def take_observations(self, reading: Observations, stamp_s: float, sensors: Sequence[str]) -> Tracks:
        places = np.array([complex(each.x, each.y) for each in reading.people], complex)
        if stamp_s > self._scanned_s + _LONGEST_COAST_S:
            allowed = ~self._static_map.excluded(places, reading.frame, reading.map)
            self._step(places[allowed], reading.sensor, stamp_s)
        numbers = {index: target.number for target, index in self._nearest_neighbours(places)}
        matches = tuple(numbers.get(index, 0) for index in range(len(places)))
        return Tracks(reading.stamp_ns, reading.frame, self._tracks(stamp_s), matches)

    def shift(self, motion: Pose2D) -> None:
        for target in self._targets:
            place, velocity = target.filter.x.view(complex)
            target.filter.x = np.array([motion.apply(place), motion.rotation * velocity]).view(float)

    def _step(self, places: Points, sensor: str, stamp_s: float) -> None:
        self._predict(sensor, stamp_s)
        pairs = self._nearest_neighbours(places)
        for target, index in pairs:
            target.update(places[index], sensor, stamp_s)
            if not target.number and target.hits >= _READINGS_TO_CONFIRM:
                target.number = next(self._numbers)
        self._targets = [target for target in self._targets if target.number or target.seen_by]
        unused = np.delete(places, [index for _, index in pairs])
        clear = unused[self._apart(unused).min(axis=0, initial=np.inf) > _PERSONAL_SPACE]
        self._targets += [
            _Target(each, sensor, stamp_s) for each in clear[: limits.TRACKS - len(self._targets)]
        ]

    def _predict(self, sensor: str, stamp_s: float) -> None:
        transition, noise = motion_model(max(stamp_s - self._now_s, 0))
        self._now_s = max(stamp_s, self._now_s)
        for target in self._targets:
            target.filter.predict(F=transition, Q=_ACCELERATION * noise)
            target.found_s = {
                name: then for name, then in target.found_s.items() if stamp_s - then <= _LONGEST_COAST_S
            }
            target.seen_by &= target.found_s.keys() - {sensor}
        self._targets = [target for target in self._targets if target.found_s]

    def _apart(self, places: Points) -> Floats:
        """Metres from each target to each place."""
        targets = np.array([complex(*target.filter.x[:2]) for target in self._targets])
        return np.asarray(np.abs(targets[:, None] - places))

    def _nearest_neighbours(self, places: Points) -> list[tuple[_Target, int]]:
        """Pairs inside the gate, nearest first. Confirmed targets choose before the others."""
        apart = self._apart(places)
        # Noise is the same in every direction, so one variance stands for the position's covariance.
        variances = np.array([target.filter.P[0, 0] for target in self._targets])
        gates = np.minimum(np.sqrt(GATE * (variances + _POSITION_SD**2)), _WIDEST_GATE)
        rows, columns = np.nonzero(apart <= gates[:, None])
        pairs = zip(apart[rows, columns].tolist(), rows.tolist(), columns.tolist(), strict=True)
        taken: dict[int, int] = {}
        for _, row, column in sorted(pairs, key=lambda pair: (not self._targets[pair[1]].number, pair)):
            if row not in taken and column not in taken.values():
                taken[row] = column
        return [(self._targets[row], column) for row, column in taken.items()]

    def _tracks(self, stamp_s: float) -> tuple[Track, ...]:
        return tuple(target.track(self._now_s - stamp_s) for target in self._targets if target.number)
