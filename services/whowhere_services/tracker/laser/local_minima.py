"""Implements Cielniak and Duckett's detector, in which a leg is a local minimum of the ranges."""

import math

import numpy as np
from scipy.spatial import KDTree

from whowhere.geometry import Floats
from whowhere.readings import Scan
from whowhere.tracker import PlacedScan
from whowhere_services.common.pose2d import Points, Pose2D
from whowhere_services.tracker.config.laser import LocalMinimaConfig
from whowhere_services.tracker.laser.polar_scan import PolarScan
from whowhere_services.tracker.range_detector import RangeDetections, RangeResult
from whowhere_services.tracker.static_map import StaticMap

# Returns that are more than this many beams apart have a beam with no return between them.
_ADJACENT_BEAMS = 1.5


class LocalMinimaDetector:
    """Is a `RangeDetector` that looks at one scan at a time.

    It has no history, so it cannot tell what has just come into free space, or how the robot moves.
    """

    def __init__(self, static_map: StaticMap, config: LocalMinimaConfig) -> None:
        self._static_map, self._config = static_map, config

    def positions(self, reading: PlacedScan) -> Points:
        """Return the people in the frame to track in, but for those on the map's occupied cells."""
        people = reading.laser.apply(find_people(reading.scan, self._config))
        positions: Points = people[:, 0] + 1j * people[:, 1]
        return positions[~self._static_map.is_occupied(positions, reading.frame, reading.map)]

    def detect(self, reading: PlacedScan, stamp_s: float) -> RangeResult:
        positions, scan = self.positions(reading), PolarScan(reading.scan, reading.laser)
        log_odds, novelty = np.full(len(positions), self._config.log_odds), np.zeros(len(positions))
        detections = RangeDetections(positions, log_odds, novelty)
        return RangeResult(detections, scan.visibility, scan.walls_in_tracking_frame)

    def shift(self, motion: Pose2D) -> None:
        """Do nothing, since no earlier scan is kept."""


def find_people(scan: Scan, config: LocalMinimaConfig) -> Floats:
    """Return the x and y of each person in the laser's frame, in metres, with the shape (people, 2)."""
    centres, widths = _minima(scan, config)
    legs = centres[widths <= config.max_leg_width_m]
    return np.concatenate([centres[widths > config.max_leg_width_m], _pair_legs(legs, config.max_stride_m)])


def _minima(scan: Scan, config: LocalMinimaConfig) -> tuple[Floats, Floats]:
    """Return the centres (n, 2) and widths (n,) of the segments that stand in front of both neighbours."""
    angles, ranges = scan.returns()
    step = abs(scan.angle_increment)
    points = ranges * np.exp(1j * angles)
    # Gap i lies before return i. The scan is taken as a circle, so a person across its ends is one segment.
    before = np.arange(len(ranges)) - 1
    is_gap = np.abs(points - points[before]) > config.jump_m + ranges * step
    starts = np.flatnonzero(is_gap)
    if not len(starts):
        return np.empty((0, 2)), np.empty(0)
    next_starts = np.append(starts[1:], starts[0])
    ends = next_starts - 1
    counts = (next_starts - starts - 1) % len(ranges) + 1

    # A side of a segment is clear if its neighbour there is further away, or if beams there have no return.
    empty_angle = np.abs(np.angle(points[starts] / points[starts - 1])) - _ADJACENT_BEAMS * step
    comes_nearer = ranges[starts] < ranges[starts - 1]
    clear_before = comes_nearer | (empty_angle * ranges[starts] > config.jump_m)
    clear_after = np.roll(~comes_nearer | (empty_angle * ranges[starts - 1] > config.jump_m), -1)

    widths = np.abs(points[ends] - points[starts]) + ranges[starts] * step
    keep = clear_before & clear_after & (counts >= config.min_returns)
    keep &= (widths >= config.min_width_m) & (widths <= config.max_body_width_m)
    centres = (np.add.reduceat(np.roll(points, -starts[0]), starts - starts[0]) / counts)[keep]
    return np.column_stack([centres.real, centres.imag]), widths[keep]


def _pair_legs(legs: Floats, max_stride_m: float) -> Floats:
    """Pair the nearest legs first, and return the midpoints. A single leg counts: the other may be hidden."""
    pairs = sorted((math.dist(legs[a], legs[b]), a, b) for a, b in KDTree(legs).query_pairs(max_stride_m))
    partner = np.arange(len(legs))
    for _, a, b in pairs:
        if partner[a] == a and partner[b] == b:
            partner[a], partner[b] = b, a
    midpoints: Floats = ((legs + legs[partner]) / 2)[partner >= np.arange(len(legs))]
    return midpoints
