"""The default method: the learned detector on each scanner's scans, and one filter for all sensors."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from whowhere.results import Tracks
from whowhere.tracker import Observations, PlacedScan
from whowhere_services.common.pose2d import Pose2D
from whowhere_services.tracker.filtering.existence import Found
from whowhere_services.tracker.filtering.multi_sensor_tracker import MultiSensorTracker
from whowhere_services.tracker.laser.leg_network import LegNetwork, features
from whowhere_services.tracker.laser.polar_scan import PolarScan
from whowhere_services.tracker.laser.scan_history import ScanHistory
from whowhere_services.tracker.laser.vote_clustering import cluster_votes
from whowhere_services.tracker.static_map import StaticMap

_SILENT_S = 1.0


class ProbabilisticTracker:
    def __init__(self, network: LegNetwork, site: StaticMap, numbers: Iterator[int]) -> None:
        self._network, self._static_map = network, site
        self._tracker = MultiSensorTracker(numbers)
        self._histories: defaultdict[str, ScanHistory] = defaultdict(ScanHistory)
        # With no odometry, one scanner says how the robot moves: its name, and its last stamp.
        self._ego_motion_sensor = "", -math.inf

    def take_scan(self, reading: PlacedScan, stamp_s: float, sensors: Sequence[str]) -> Tracks:
        name, polar_scan = reading.scan.sensor, PolarScan(reading.scan, reading.laser)
        history = self._histories[name]
        carried = self._allow_for(
            history.add(polar_scan, stamp_s, reading.is_estimate), polar_scan, name, stamp_s
        )
        drift = carried.to_transform() if carried and reading.is_estimate else None
        self._tracker.take_scan(
            sensors.index(name), stamp_s, self._detect(reading, polar_scan, history), polar_scan
        )
        tracks = self._tracker.tracks(stamp_s, sensors)
        return Tracks(reading.stamp_ns, reading.frame, tracks, (), self._tracker.doubtful(), drift)

    def take_observations(self, reading: Observations, stamp_s: float, sensors: Sequence[str]) -> Tracks:
        places = np.array([complex(each.x, each.y) for each in reading.people], complex)
        allowed = ~self._static_map.excluded(places, reading.frame, reading.map)
        matches = np.zeros(len(places), int)
        matches[allowed] = self._tracker.take_observations(
            sensors.index(reading.sensor), stamp_s, list(compress(reading.people, allowed)), reading.coverage
        )
        tracks = self._tracker.tracks(stamp_s, sensors)
        return Tracks(
            reading.stamp_ns, reading.frame, tracks, tuple(matches.tolist()), self._tracker.doubtful()
        )

    def shift(self, motion: Pose2D) -> None:
        self._tracker.transform(motion)
        for history in self._histories.values():
            history.shift(motion)

    def _allow_for(
        self, moved: Pose2D | None, polar_scan: PolarScan, name: str, stamp_s: float
    ) -> Pose2D | None:
        """Move the tracks against a motion of the scanner that its poses lack. Returns their motion."""
        if name == self._ego_motion_sensor[0] or stamp_s > self._ego_motion_sensor[1] + _SILENT_S:
            self._ego_motion_sensor = name, stamp_s
            if moved:
                self._tracker.transform(
                    carried := polar_scan.pose @ moved.inverse() @ polar_scan.pose.inverse()
                )
                return carried
        return None

    def _detect(self, reading: PlacedScan, polar_scan: PolarScan, history: ScanHistory) -> Found:
        past = history.past()
        points, rows, free_space = (
            polar_scan.points[polar_scan.anchors],
            features(polar_scan, past),
            past.free_space,
        )
        if self._static_map.occupancy:
            # What has come into free space is not the furniture that the map has there.
            free = ~self._static_map.mapped(polar_scan.placed(points), reading.frame, reading.map)
            free |= free_space.max(axis=0) == 1
            points, rows, free_space = points[free], rows[free], free_space[:, free]
        clusters = cluster_votes(points, self._network(rows), free_space)
        places, odds = polar_scan.placed(clusters.places), self._network.odds(clusters.measures)
        return Found(places, odds, clusters.arrived).only(
            ~self._static_map.excluded(places, reading.frame, reading.map)
        )
