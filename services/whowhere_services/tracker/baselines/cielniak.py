"""Implements Cielniak and Duckett's tracker, which `method=minima` selects.

It detects legs as local minima, keeps a Kalman filter for each person, and uses greedy nearest-neighbour
association. Positions are x + iy in metres, in the frame to track in.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from filterpy.kalman import KalmanFilter

from whowhere import limits
from whowhere.geometry import Floats
from whowhere.results import Motion, Track, Tracks
from whowhere.tracker import Observations, PlacedScan
from whowhere_services.common.pose2d import Points, Pose2D
from whowhere_services.tracker.config import TrackerConfig
from whowhere_services.tracker.config.baseline import CielniakConfig
from whowhere_services.tracker.filtering.kalman import constant_velocity_model
from whowhere_services.tracker.laser.local_minima import LocalMinimaDetector
from whowhere_services.tracker.static_map import StaticMap


class _Target:
    """Holds one track. Its state is (x, y, vx, vy), and `number` is 0 until it has been confirmed."""

    def __init__(self, position: complex, sensor: str, stamp_s: float, config: CielniakConfig) -> None:
        self._position_variance = config.position_std_m**2
        self.filter = KalmanFilter(dim_x=4, dim_z=2)
        self.filter.x = np.array([position.real, position.imag, 0.0, 0.0])
        self.filter.P = np.diag([config.position_std_m] * 2 + [config.initial_speed_std_mps] * 2) ** 2
        self.filter.H = np.eye(2, 4)
        self.sensor_hit_s = {sensor: stamp_s}
        self.seen_by = {sensor}
        self.hits = 1
        self.number = 0

    def update(self, position: complex, sensor: str, stamp_s: float) -> None:
        self.filter.update(np.array([position.real, position.imag]), R=self._position_variance)
        self.sensor_hit_s[sensor] = stamp_s
        self.seen_by.add(sensor)
        self.hits += 1

    def track(self, lag_s: float) -> Track:
        """Return the track as it was `lag_s` seconds before the filter's time."""
        x, y, vx, vy = self.filter.x.tolist()
        motion = Motion(x - vx * lag_s, y - vy * lag_s, vx, vy, self.filter.P)
        return Track(self.number, bool(self.seen_by), motion, sensors=tuple(self.sensor_hit_s))


class CielniakTracker:
    """Is the paper's tracking `Method`.

    The paper tracks by laser alone, so observations move the tracks only while no scans come.
    """

    def __init__(self, static_map: StaticMap, config: TrackerConfig, numbers: Iterator[int]) -> None:
        self._static_map, self._config, self._numbers = static_map, config.cielniak, numbers
        self._detector = LocalMinimaDetector(static_map, config.local_minima)
        self._targets: list[_Target] = []
        self._now_s, self._last_scan_s = 0.0, -math.inf

    def step_scan(self, reading: PlacedScan, stamp_s: float, sensors: Sequence[str]) -> Tracks:
        positions = self._detector.positions(reading)
        allowed = ~self._static_map.is_excluded(positions, reading.frame, reading.map)
        self._step(positions[allowed], reading.scan.sensor, stamp_s)
        self._last_scan_s = stamp_s
        return Tracks(reading.stamp_ns, reading.frame, self._tracks(stamp_s))

    def step_observations(self, reading: Observations, stamp_s: float, sensors: Sequence[str]) -> Tracks:
        positions = np.array([complex(each.x, each.y) for each in reading.people], complex)
        if stamp_s > self._last_scan_s + self._config.max_coast_s:
            allowed = ~self._static_map.is_excluded(positions, reading.frame, reading.map)
            self._step(positions[allowed], reading.sensor, stamp_s)
        numbers = {index: target.number for target, index in self._nearest_neighbours(positions)}
        matches = tuple(numbers.get(index, 0) for index in range(len(positions)))
        return Tracks(reading.stamp_ns, reading.frame, self._tracks(stamp_s), matches)

    def shift(self, motion: Pose2D) -> None:
        for target in self._targets:
            position, velocity = target.filter.x.view(complex)
            target.filter.x = np.array([motion.apply(position), motion.rotation * velocity]).view(float)

    def _step(self, positions: Points, sensor: str, stamp_s: float) -> None:
        """Predict, associate, update, confirm, delete the tentative tracks that were missed, and initiate."""
        self._predict(sensor, stamp_s)
        pairs = self._nearest_neighbours(positions)
        for target, index in pairs:
            target.update(positions[index], sensor, stamp_s)
            if not target.number and target.hits >= self._config.hits_to_confirm:
                target.number = next(self._numbers)
        self._targets = [target for target in self._targets if target.number or target.seen_by]
        unused = np.delete(positions, [index for _, index in pairs])
        clear = unused[self._distances(unused).min(axis=0, initial=np.inf) > self._config.min_separation_m]
        self._targets += [
            _Target(each, sensor, stamp_s, self._config)
            for each in clear[: limits.TRACKS - len(self._targets)]
        ]

    def _predict(self, sensor: str, stamp_s: float) -> None:
        transition, noise = constant_velocity_model(max(stamp_s - self._now_s, 0))
        self._now_s = max(stamp_s, self._now_s)
        for target in self._targets:
            target.filter.predict(F=transition, Q=self._config.process_noise * noise)
            target.sensor_hit_s = {
                name: hit_s
                for name, hit_s in target.sensor_hit_s.items()
                if stamp_s - hit_s <= self._config.max_coast_s
            }
            target.seen_by &= target.sensor_hit_s.keys() - {sensor}
        self._targets = [target for target in self._targets if target.sensor_hit_s]

    def _distances(self, positions: Points) -> Floats:
        """Return the distances in metres, with the shape (targets, positions)."""
        targets = np.array([complex(*target.filter.x[:2]) for target in self._targets])
        return np.asarray(np.abs(targets[:, None] - positions))

    def _nearest_neighbours(self, positions: Points) -> list[tuple[_Target, int]]:
        """Return pairs of a target and a position's index, chosen nearest first inside the gate.

        Confirmed targets choose before the others.
        """
        distances = self._distances(positions)
        # Noise is the same in every direction, so one variance stands for the position's covariance.
        variances = np.array([target.filter.P[0, 0] for target in self._targets])
        radii = np.sqrt(self._config.gate * (variances + self._config.position_std_m**2))
        gates = np.minimum(radii, self._config.max_gate_m)
        rows, columns = np.nonzero(distances <= gates[:, None])
        pairs = zip(distances[rows, columns].tolist(), rows.tolist(), columns.tolist(), strict=True)
        taken: dict[int, int] = {}
        for _, row, column in sorted(pairs, key=lambda pair: (not self._targets[pair[1]].number, pair)):
            if row not in taken and column not in taken.values():
                taken[row] = column
        return [(self._targets[row], column) for row, column in taken.items()]

    def _tracks(self, stamp_s: float) -> tuple[Track, ...]:
        return tuple(target.track(self._now_s - stamp_s) for target in self._targets if target.number)
