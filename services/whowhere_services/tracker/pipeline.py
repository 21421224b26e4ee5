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
        self._network, self._site = network, site
        self._fusion = MultiSensorTracker(numbers)
        self._histories: defaultdict[str, ScanHistory] = defaultdict(ScanHistory)
        # With no odometry, one scanner says how the robot moves: its name, and its last stamp.
        self._pilot = "", -math.inf

    def take_scan(self, reading: PlacedScan, stamp_s: float, sensors: Sequence[str]) -> Tracks:
        name, sweep = reading.scan.sensor, PolarScan(reading.scan, reading.laser)
        history = self._histories[name]
        carried = self._allow_for(history.add(sweep, stamp_s, reading.is_estimate), sweep, name, stamp_s)
        drift = carried.transform() if carried and reading.is_estimate else None
        self._fusion.take_scan(sensors.index(name), stamp_s, self._detect(reading, sweep, history), sweep)
        tracks = self._fusion.tracks(stamp_s, sensors)
        return Tracks(reading.stamp_ns, reading.frame, tracks, (), self._fusion.doubtful(), drift)

    def take_observations(self, reading: Observations, stamp_s: float, sensors: Sequence[str]) -> Tracks:
        places = np.array([complex(each.x, each.y) for each in reading.people], complex)
        allowed = ~self._site.excluded(places, reading.frame, reading.map)
        matches = np.zeros(len(places), int)
        matches[allowed] = self._fusion.take_observations(
            sensors.index(reading.sensor), stamp_s, list(compress(reading.people, allowed)), reading.coverage
        )
        tracks = self._fusion.tracks(stamp_s, sensors)
        return Tracks(
            reading.stamp_ns, reading.frame, tracks, tuple(matches.tolist()), self._fusion.doubtful()
        )

    def shift(self, motion: Pose2D) -> None:
        self._fusion.carry(motion)
        for history in self._histories.values():
            history.shift(motion)

    def _allow_for(self, moved: Pose2D | None, sweep: PolarScan, name: str, stamp_s: float) -> Pose2D | None:
        """Move the tracks against a motion of the scanner that its poses lack. Returns their motion."""
        if name == self._pilot[0] or stamp_s > self._pilot[1] + _SILENT_S:
            self._pilot = name, stamp_s
            if moved:
                self._fusion.carry(carried := sweep.pose @ moved.inverse() @ sweep.pose.inverse())
                return carried
        return None

    def _detect(self, reading: PlacedScan, sweep: PolarScan, history: ScanHistory) -> Found:
        past = history.past()
        points, rows, verdicts = sweep.points[sweep.anchors], features(sweep, past), past.verdicts
        if self._site.occupancy:
            # What has come into free space is not the furniture that the map has there.
            free = ~self._site.mapped(sweep.placed(points), reading.frame, reading.map)
            free |= verdicts.max(axis=0) == 1
            points, rows, verdicts = points[free], rows[free], verdicts[:, free]
        elected = cluster_votes(points, self._network(rows), verdicts)
        places, odds = sweep.placed(elected.places), self._network.odds(elected.measures)
        return Found(places, odds, elected.arrived).only(
            ~self._site.excluded(places, reading.frame, reading.map)
        )
