"""Implements the default range detector, which finds people in a 2D scan with a small trained network."""

from functools import partial

import numpy as np

from whowhere.tracker import PlacedScan
from whowhere_services.common.pose2d import Pose2D
from whowhere_services.tracker.config.laser import LegDetectorConfig
from whowhere_services.tracker.laser.leg_network import LegNetwork, network_inputs
from whowhere_services.tracker.laser.polar_scan import PolarScan
from whowhere_services.tracker.laser.scan_history import ScanHistory
from whowhere_services.tracker.laser.vote_clustering import cluster_votes
from whowhere_services.tracker.range_detector import RangeDetections, RangeResult
from whowhere_services.tracker.static_map import StaticMap


class LegDetector:
    """Is the `RangeDetector` of one scanner: it samples anchors, scores each, and clusters their votes."""

    def __init__(self, network: LegNetwork, static_map: StaticMap, config: LegDetectorConfig) -> None:
        self._network, self._static_map, self._config = network, static_map, config
        self._history = ScanHistory(config)

    def detect(self, reading: PlacedScan, stamp_s: float) -> RangeResult:
        scan = PolarScan(reading.scan, reading.laser)
        unreported = self._history.add(scan, stamp_s, reading.is_estimate, reading.frame_is_on_robot)
        detections = self._find_people(reading, scan)
        visibility = partial(scan.visibility, no_return_weight=self._config.no_return_visibility)
        return RangeResult(
            detections, visibility, scan.walls_in_tracking_frame, scan.world_motion(unreported)
        )

    def shift(self, motion: Pose2D) -> None:
        self._history.shift(motion)

    def _find_people(self, reading: PlacedScan, scan: PolarScan) -> RangeDetections:
        history = self._history.features()
        anchors, inputs, free_space = (
            scan.points[scan.anchors],
            network_inputs(scan, history),
            history.free_space,
        )
        if self._static_map.occupancy:
            kept = ~self._static_map.is_occupied(scan.to_tracking_frame(anchors), reading.frame, reading.map)
            # Something that has come into free space is not the furniture that the map has there.
            kept |= free_space.max(axis=0) == 1
            anchors, inputs, free_space = anchors[kept], inputs[kept], free_space[:, kept]
        clusters = cluster_votes(anchors, self._network(inputs), free_space, self._config.votes)
        log_odds = self._network.calibrated_log_odds(clusters.features)
        clearance = np.zeros(len(log_odds))
        if len(likely := (log_odds > self._config.min_clearance_log_odds).nonzero()[0]):
            clearance[likely] = self._history.clearance(clusters.positions[likely], self._config.own_radius_m)
        positions = scan.to_tracking_frame(clusters.positions)
        return RangeDetections(positions, log_odds, clusters.novelty, clearance)
