"""Implements the range detector for 3D lidars: a person is a column of the right size and shape.

It needs no motion, so it finds people who stand still. It has no trained weights.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from whowhere.layers import Layers
from whowhere.readings import Scan
from whowhere.tracker import PlacedScan
from whowhere_services.common.pose2d import Points, Pose2D
from whowhere_services.tracker.config import TrackerConfig
from whowhere_services.tracker.laser.polar_scan import PolarScan
from whowhere_services.tracker.laser.scan_history import ScanHistory
from whowhere_services.tracker.lidar import shape
from whowhere_services.tracker.lidar.columns import Column, Returns, find_columns
from whowhere_services.tracker.range_detector import RangeDetections, RangeResult
from whowhere_services.tracker.static_map import StaticMap


class ColumnDetector:
    """Is the `RangeDetector` of one 3D lidar. Motion and visibility come from a 2D scan of upper bodies."""

    def __init__(self, static_map: StaticMap, config: TrackerConfig) -> None:
        self._static_map, self._config = static_map, config.column_detector
        self._no_return_visibility = config.leg_detector.no_return_visibility
        self._history = ScanHistory(config.leg_detector)

    def detect(self, reading: PlacedScan, stamp_s: float) -> RangeResult:
        layers = reading.scan.layers
        assert layers
        scan = PolarScan(self._upper_body_scan(reading.scan, layers), reading.laser)
        unreported = self._history.add(scan, stamp_s, reading.is_estimate, reading.frame_is_on_robot)
        visibility = partial(scan.visibility, no_return_weight=self._no_return_visibility)
        detections = self._find_people(reading, layers, scan)
        return RangeResult(
            detections, visibility, scan.walls_in_tracking_frame, scan.world_motion(unreported)
        )

    def shift(self, motion: Pose2D) -> None:
        self._history.shift(motion)

    def _upper_body_scan(self, scan: Scan, layers: Layers) -> Scan:
        """Return a 2D scan that looks over the furniture. A beam that meets nothing there looks lower."""
        ranges = layers.nearest(*self._config.clustering.upper_body_m)
        return replace(scan, ranges=np.where(np.isfinite(ranges), ranges, scan.ranges))

    def _find_people(self, reading: PlacedScan, layers: Layers, scan: PolarScan) -> RangeDetections:
        config = self._config
        returns = Returns.of(reading.scan, layers, config.clustering.max_range_m)
        if self._static_map.occupancy:
            positions = scan.to_tracking_frame(returns.points)
            is_mapped = self._static_map.is_occupied(positions, reading.frame, reading.map)
            # Something that has come into free space is not the furniture that the map has there.
            is_mapped[is_mapped] = self._history.free_space(returns.points[is_mapped]).max(axis=0) < 1
            returns = returns.select(~is_mapped)
        columns = find_columns(returns, layers, config.clustering)

        beam_angle = abs(reading.scan.angle_increment)
        shapes = [shape.measure(column, layers, beam_angle, config.shape) for column in columns]
        novelty = np.array([self._novelty(column.upper) for column in columns])
        log_odds = np.array([shape.log_odds(each, config.shape) for each in shapes])
        middles = np.array([column.middle for column in columns], complex)
        people = middles[log_odds > config.companion_log_odds]
        log_odds += np.interp([self._crowding(column, people) for column in columns], *config.surroundings)
        log_odds += config.novelty_log_odds * np.maximum(novelty, 0)
        middles += config.body_radius_m * np.exp(1j * np.angle(middles))
        # The tracker distrusts a detection that stands among clutter. Here the log-odds allow for that.
        clearance = np.full(len(columns), np.inf)
        detections = RangeDetections(scan.to_tracking_frame(middles), log_odds, novelty, clearance)
        return detections.select(log_odds > config.min_log_odds)

    def _crowding(self, column: Column, people: Points) -> float:
        """Return how many returns lie around a column for each of its own, but for those of other people."""
        distances = np.abs(column.surroundings[:, None] - people[people != column.middle])
        is_other = (distances > self._config.clustering.column_radius_m).all(axis=1)
        return np.count_nonzero(is_other) / len(column.whole.points)

    def _novelty(self, returns: Returns) -> float:
        """Return the fraction of the returns that are in space that was free, minus that of lasting ones."""
        free_space = self._history.free_space(returns.points)
        return float(np.sign(np.maximum(free_space[0], free_space[1])).mean())
