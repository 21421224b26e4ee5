"""Joins a range detector for each scanner to the one tracker of all sensors. This is the default method."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress

import numpy as np

from whowhere.results import Tracks
from whowhere.tracker import Observations, PlacedScan
from whowhere_services.common.pose2d import Pose2D
from whowhere_services.tracker.config import DEFAULT_CONFIG, TrackerConfig
from whowhere_services.tracker.filtering.multi_sensor_tracker import MultiSensorTracker
from whowhere_services.tracker.laser.leg_detector import LegDetector
from whowhere_services.tracker.laser.leg_network import LegNetwork
from whowhere_services.tracker.lidar.column_detector import ColumnDetector
from whowhere_services.tracker.range_detector import RangeDetector
from whowhere_services.tracker.session import MethodFactory
from whowhere_services.tracker.static_map import StaticMap


def learned_method(
    network: LegNetwork, static_map: StaticMap, config: TrackerConfig = DEFAULT_CONFIG
) -> MethodFactory:
    """Return the method `learned` for a `TrackingSession`: the default tracker with the learned detector."""
    new_detector = partial(LegDetector, network, static_map, config.leg_detector)
    return partial(ProbabilisticTracker, new_detector, static_map, config)


class ProbabilisticTracker:
    """Is a tracking `Method` that detects people in scans, applies the zones, and feeds the tracker."""

    def __init__(
        self,
        new_detector: Callable[[], RangeDetector],
        static_map: StaticMap,
        config: TrackerConfig,
        numbers: Iterator[int],
    ) -> None:
        """`new_detector` is called once for each 2D scanner. A 3D lidar gets a `ColumnDetector`."""
        self._static_map, self._silent_after_s = static_map, config.filter.recent_s
        self._tracker = MultiSensorTracker(config.filter, numbers)
        self._new_detector, self._new_3d_detector = new_detector, partial(ColumnDetector, static_map, config)
        self._detectors: dict[tuple[str, bool], RangeDetector] = {}
        self._ego_motion_sensor, self._ego_motion_stamp_s = "", -math.inf

    def step_scan(self, reading: PlacedScan, stamp_s: float, sensors: Sequence[str]) -> Tracks:
        name, is_3d = key = reading.scan.sensor, bool(reading.scan.layers)
        if key not in self._detectors:
            self._detectors[key] = self._new_3d_detector() if is_3d else self._new_detector()
        result = self._detectors[key].detect(reading, stamp_s)
        if self._static_map.zones:
            excluded = self._static_map.is_excluded(result.detections.positions, reading.frame, reading.map)
            result = result._replace(detections=result.detections.select(~excluded))
        drift = None
        if self._claim_ego_motion(name, stamp_s) and result.world_motion:
            self._tracker.transform(result.world_motion)
            drift = result.world_motion.to_transform() if reading.is_estimate else None
        self._tracker.step_range(sensors.index(name), stamp_s, result)
        tracks, (doubtful, cameras) = self._tracker.tracks(stamp_s, sensors), self._tracker.doubtful(sensors)
        detections = result.detections.as_rows()
        return Tracks(reading.stamp_ns, reading.frame, tracks, (), doubtful, drift, (), detections, cameras)

    def step_observations(self, reading: Observations, stamp_s: float, sensors: Sequence[str]) -> Tracks:
        positions = np.array([complex(each.x, each.y) for each in reading.people], complex)
        allowed = ~self._static_map.is_excluded(positions, reading.frame, reading.map)
        matches = np.zeros(len(positions), int)
        matches[allowed] = self._tracker.step_observations(
            sensors.index(reading.sensor), stamp_s, list(compress(reading.people, allowed)), reading.coverage
        )
        tracks, (doubtful, cameras) = self._tracker.tracks(stamp_s, sensors), self._tracker.doubtful(sensors)
        return Tracks(
            reading.stamp_ns,
            reading.frame,
            tracks,
            tuple(matches.tolist()),
            doubtful,
            doubtful_cameras=cameras,
        )

    def shift(self, motion: Pose2D) -> None:
        self._tracker.transform(motion)
        for detector in self._detectors.values():
            detector.shift(motion)

    def _claim_ego_motion(self, sensor: str, stamp_s: float) -> bool:
        """Return whether this scanner is the one whose estimate of the robot's motion is used.

        Every scanner sees the same motion, and it must be applied only once. The first scanner has that job
        until it falls silent.
        """
        if sensor != self._ego_motion_sensor and stamp_s <= self._ego_motion_stamp_s + self._silent_after_s:
            return False
        self._ego_motion_sensor, self._ego_motion_stamp_s = sensor, stamp_s
        return True
