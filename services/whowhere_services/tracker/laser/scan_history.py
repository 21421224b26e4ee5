"""Compares a scan with those of the last few seconds, to tell what stands still from what has just come."""

import math
from typing import NamedTuple

import numpy as np

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Points, Pose2D
from whowhere_services.tracker.config.laser import LegDetectorConfig
from whowhere_services.tracker.laser.ego_motion import EgoMotionEstimator, Keyframe
from whowhere_services.tracker.laser.polar_scan import NO_RETURN_M, PolarScan

# The values in this file define inputs of the trained network, so they are not tunable.

_KEYFRAME_PERIOD_S = 0.19
# These keyframes are compared with the scan, counting back from the newest: about 0.4, 1 and 2.6 s ago.
_KEYFRAMES_BACK = np.array([1, 4, 12])
_KEYFRAME_SLOTS = _KEYFRAMES_BACK.max() + 1

# A keyframe's ranges are stored in bins of bearing.
_BINS = 720
_BIN_BEARINGS = np.linspace(-math.pi, math.pi, _BINS, endpoint=False) + math.pi / _BINS
# Alignment is never exact, so a position was free only if this many bins around it were.
_FAR_WINDOW_BINS = 7
# Near the scanner the same error spans more bins, so the window is wider within this distance.
_NEAR_WINDOW_BINS = 17
_NEAR_M = 1.8

# An earlier beam that ended within this distance of a position shows that it was occupied.
_OCCUPIED_M = 0.12
# These limits on how far the beam went past the position separate: hidden, occupied, free and no return.
_OVERSHOOT_LIMITS_M = np.array([-_OCCUPIED_M, _OCCUPIED_M, NO_RETURN_M / 2])
_FREE_SPACE_VALUES = np.array([0.0, -1.0, 1.0, 0.5])

# An earlier anchor has been vacated if the beams now pass it at all of these offsets to its side.
_VACATED_ACROSS_M = np.linspace(-0.07, 0.07, 5)[:, None]
_MAX_VACATED = 200
# `vacated` falls to 1/e at this distance from a vacated anchor, which is about one stride.
_VACATED_SCALE_M = 0.6
# `self_hit` falls to one half when a return has moved this far relative to the scanner.
_SELF_HIT_SCALE_M = 0.05


class HistoryFeatures(NamedTuple):
    """Says what earlier scans show about each anchor of the newest scan."""

    free_space: Floats
    """The shape is (3 keyframes, anchors). It is 1 if the anchor's position was free, -1 if it was occupied,
    0.5 if the beam through it had no return, and 0 if it was hidden."""
    vacated: Floats
    """This says from 0 to 1 how near each anchor is to a position that something has just left."""
    self_hit: Floats
    """This says from 0 to 1 how closely each anchor moves with the scanner, as the robot's own parts do."""


def circular_minimum(values: Floats, width: int) -> Floats:
    """Return the least of the `width` values around each one, on a circle. The width is odd and at least 3.

    Each pass doubles the width that is covered, which is quicker than SciPy's `minimum_filter1d`.
    """
    least, covered = np.concatenate([values[-(width // 2) :], values, values[: width // 2]]), 1
    while covered < width:
        shift = min(covered, width - covered)
        least, covered = np.minimum(least[:-shift], least[shift:]), covered + shift
    return least


class ScanHistory:
    """Keeps one scanner's recent keyframes, aligned with each other."""

    def __init__(self, config: LegDetectorConfig) -> None:
        self._max_pause_s = config.max_pause_s
        self._ego_motion = EgoMotionEstimator(config.ego_motion)
        self._newest: PolarScan | None = None
        self._newest_s = -math.inf
        # The next four are ring buffers, with one slot for each keyframe.
        self._keyframes: dict[int, Keyframe] = {}
        self._anchors: dict[int, Points] = {}
        self._origins = np.zeros(_KEYFRAME_SLOTS, complex)
        # This holds the least range around each bin, for the far window and for the near one.
        self._min_ranges = np.zeros((_KEYFRAME_SLOTS, 2, _BINS))
        self._keyframe_count, self._last_keyframe_s = 0, -math.inf
        # These are the slots of the three keyframes that the newest scan is compared with.
        self._compared = np.zeros_like(_KEYFRAMES_BACK)

    @property
    def pose(self) -> Pose2D:
        """This is the newest scan's estimated pose, relative to that of the history's first scan."""
        return self._ego_motion.pose

    def shift(self, motion: Pose2D) -> None:
        """Allow for a reset of the odometry. `motion` is the frame's old axes in its new ones."""
        self._ego_motion.shift(motion)

    def add(
        self, scan: PolarScan, stamp_s: float, is_estimate: bool = False, frame_is_on_robot: bool = False
    ) -> Pose2D | None:
        """Take in the next scan, and return the result of `EgoMotionEstimator.update` for it."""
        previous, previous_s = self._newest, self._newest_s
        self._newest, self._newest_s = scan, stamp_s
        if previous is None or stamp_s - previous_s > self._max_pause_s:
            self._keyframe_count, self._last_keyframe_s = 0, -math.inf
            self._ego_motion.start(scan.pose, is_estimate)
            return None
        if previous_s - self._last_keyframe_s >= _KEYFRAME_PERIOD_S:
            self._add_keyframe(previous, previous_s)
        keyframe = self._keyframes[(self._keyframe_count - 1) % _KEYFRAME_SLOTS]
        return self._ego_motion.update(scan, keyframe, stamp_s - previous_s, is_estimate, frame_is_on_robot)

    def _add_keyframe(self, scan: PolarScan, stamp_s: float) -> None:
        slot, pose = self._keyframe_count % _KEYFRAME_SLOTS, self.pose
        ranges = scan.ranges[scan.beams_at(_BIN_BEARINGS - pose.yaw)]
        for window, bins in enumerate((_FAR_WINDOW_BINS, _NEAR_WINDOW_BINS)):
            self._min_ranges[slot, window] = circular_minimum(ranges, bins)
        self._origins[slot] = pose.translation
        self._keyframes[slot] = Keyframe(scan, pose)
        self._anchors[slot] = pose.apply(scan.points[scan.anchors])
        self._compared = np.maximum(self._keyframe_count - _KEYFRAMES_BACK, 0) % _KEYFRAME_SLOTS
        self._keyframe_count, self._last_keyframe_s = self._keyframe_count + 1, stamp_s

    def features(self) -> HistoryFeatures:
        """Return the features of the newest scan's anchors. They are all 0 until there are two keyframes."""
        scan = self._newest
        assert scan
        anchors = scan.points[scan.anchors]
        if self._keyframe_count < 2:
            return HistoryFeatures(
                np.zeros((len(_KEYFRAMES_BACK), len(anchors))), *np.zeros((2, len(anchors)))
            )
        slots = self._compared
        # A part of the robot gives the same return at the same bearing, wherever the robot has gone.
        older = self._keyframes[slots[1]].scan
        displacements = np.abs(older.points[older.beams_at(np.angle(anchors))] - anchors)
        self_hit = _SELF_HIT_SCALE_M / (_SELF_HIT_SCALE_M + displacements)
        return HistoryFeatures(self.free_space(anchors), self._vacated(scan, anchors, slots[0]), self_hit)

    def free_space(self, points: Points) -> Floats:
        """Return `HistoryFeatures.free_space` for any points in the newest scan's axes."""
        if self._keyframe_count < 2:
            return np.zeros((len(_KEYFRAMES_BACK), len(points)))
        slots = self._compared
        rays = self.pose.apply(points) - self._origins[slots[:, None]]
        distances = np.abs(rays)
        bins = ((np.angle(rays) + math.pi) * (_BINS / math.tau - 1e-9)).astype(np.intp)
        # This is `_min_ranges[slot, is_near, bin]`, with one flat index because that is faster.
        min_ranges = self._min_ranges.take((2 * slots[:, None] + (distances < _NEAR_M)) * _BINS + bins)
        return np.asarray(_FREE_SPACE_VALUES[_OVERSHOOT_LIMITS_M.searchsorted(min_ranges - distances)])

    def clearance(self, positions: Points, own_radius_m: float) -> Floats:
        """Return the metres from each position in the newest scan to the nearest return beyond this radius.

        The anchors of two keyframes count too, because glass and dark things give a return only now and then.
        So the first scan alone proves nothing, and gives 0.
        """
        scan = self._newest
        assert scan
        if not self._keyframe_count:
            return np.zeros(len(positions))
        first, second, _ = self._compared.tolist()
        earlier = self.pose.inverse().apply(np.concatenate([self._anchors[first], self._anchors[second]]))
        returns = [scan.walls, scan.points[scan.anchors], earlier]
        distances = np.abs(positions[:, None] - np.concatenate(returns))
        distances[distances < own_radius_m] = np.inf
        return np.asarray(distances.min(axis=1, initial=np.inf))

    def _vacated(self, scan: PolarScan, anchors: Points, slot: int) -> Floats:
        earlier = self.pose.inverse().apply(self._anchors[slot])
        vacated = earlier[scan.overshoots(earlier, _VACATED_ACROSS_M).min(axis=0) > _OCCUPIED_M]
        distances = np.abs(vacated[:_MAX_VACATED, None] - anchors).min(axis=0, initial=np.inf)
        return np.asarray(np.exp(distances / -_VACATED_SCALE_M))
