"""One scanner's last few seconds, aligned, to tell what stands still from what has come into free space."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Pose2D
from whowhere_services.tracker.laser.polar_scan import OPEN, PolarScan
from whowhere_services.tracker.laser.scan_matcher import match_scans

_KEEP_EVERY_S = 0.19
_LONGEST_PAUSE_S = 1.5
# Which of the kept sweeps are compared, counting back from the last.
_LOOKS_BACK = np.array([1, 4, 12])
_KEPT = _LOOKS_BACK.max() + 1
_BINS = 720
_BEARINGS = np.linspace(-math.pi, math.pi, _BINS, endpoint=False) + math.pi / _BINS
# A place was free only if so many bins around it were, since alignment is never exact.
_FAR_BINS, _NEAR_BINS, _NEAR_M = 7, 17, 1.8
# By how far an earlier beam went past a place: it was hidden, taken, free, or gave no return.
_OVERSHOOTS_M = np.array([-0.12, 0.12, OPEN / 2])
_VERDICTS = np.array([0.0, -1.0, 1.0, 0.5])
_SLIP_MEMORY_S = 0.08
# Less motion than this between two scans is the scan matcher's noise: metres, and radians.
_LEAST_SHIFT, _LEAST_TURN = 0.008, 0.003
_VACATED_ACROSS_M = np.linspace(-0.07, 0.07, 5)[:, None]
_MOST_VACATED = 200
_STRIDE_M, _RIDING_M = 0.6, 0.05


def _is_motion(step: Pose2D) -> bool:
    return abs(step.translation) > _LEAST_SHIFT or abs(step.yaw) > _LEAST_TURN


class HistoryFeatures(NamedTuple):
    free_space: Floats
    """Earlier sweeps by anchors: 1 if the anchor's place was free, -1 if it was taken, 0 if unknown."""
    vacated: Floats
    """From 0 to 1: how near each anchor is to a place that something has just left."""
    self_hit: Floats
    """From 0 to 1: how closely each keeps its place beside the scanner, as the robot's own parts do."""


class ScanHistory:
    """Odometry gives a first guess at each pose, and scan matching corrects it, or does without it."""

    def __init__(self) -> None:
        self._last: PolarScan | None = None
        self._last_s, self._last_pose, self._was_estimate = -math.inf, Pose2D(), False
        self._nearest = np.zeros((_KEPT, 2, _BINS))
        self._origins = np.zeros(_KEPT, complex)
        self._keyframes: dict[int, tuple[PolarScan, Pose2D]] = {}
        self._restart()

    def _restart(self) -> None:
        self.pose = Pose2D()
        # Motion a second that odometry did not report: x + iy, and yaw.
        self._slip = 0j, 0.0
        # The scanner's whole motion a second, in the same form.
        self._velocity = 0j, 0.0
        self._kept, self._kept_s = 0, -math.inf

    def shift(self, motion: Pose2D) -> None:
        """The axes of the frame to track in have moved so."""
        self._last_pose = motion @ self._last_pose

    def add(self, polar_scan: PolarScan, now_s: float, is_estimate: bool = False) -> Pose2D | None:
        """Return the scanner's motion since its last scan that its poses lack, if they cannot be trusted.

        They cannot if they stand still, as with no odometry, or if either of the two is an estimate.
        """
        last, last_pose, elapsed = self._last, self._last_pose, now_s - self._last_s
        is_doubtful, self._was_estimate = is_estimate or self._was_estimate, is_estimate
        if last is None or elapsed > _LONGEST_PAUSE_S:
            self._restart()
            last = None
        elif self._last_s - self._kept_s >= _KEEP_EVERY_S:
            self._keep(last)
        self._last, self._last_s, self._last_pose = polar_scan, now_s, polar_scan.pose
        if last is None:
            return None
        before, reported = self.pose, self.pose @ (last_pose.inverse() @ polar_scan.pose)
        found = self._matched_without_odometry(polar_scan, elapsed) if is_doubtful else None
        self.pose = found or self._corrected(polar_scan, reported, elapsed)
        step = before.inverse() @ self.pose
        if elapsed:
            self._velocity = step.translation / elapsed, step.yaw / elapsed
        if found:
            return reported.inverse() @ (found if _is_motion(step) else before)
        moved = reported.inverse() @ self.pose
        return moved if polar_scan.pose == last_pose and _is_motion(moved) else None

    def _matched_without_odometry(self, polar_scan: PolarScan, elapsed: float) -> Pose2D | None:
        """An estimated pose may leap, so the scanner's own last motion is the better first guess."""
        earlier, earlier_pose = self._keyframes[(self._kept - 1) % _KEPT]
        shift, yaw = self._velocity[0] * elapsed, self._velocity[1] * elapsed
        found = match_scans(
            polar_scan,
            earlier,
            earlier_pose.inverse() @ self.pose @ Pose2D.from_xy_yaw(shift.real, shift.imag, yaw),
        )
        self._slip = 0j, 0.0
        return earlier_pose @ found if found else None

    def _corrected(self, polar_scan: PolarScan, reported: Pose2D, elapsed: float) -> Pose2D:
        earlier, earlier_pose = self._keyframes[(self._kept - 1) % _KEPT]
        shift, yaw = (rate * elapsed for rate in self._slip)
        guess = reported @ Pose2D.from_xy_yaw(shift.real, shift.imag, yaw.real)
        found = match_scans(polar_scan, earlier, earlier_pose.inverse() @ guess)
        pose = earlier_pose @ found if found else reported
        slipped, memory = reported.inverse() @ pose, _SLIP_MEMORY_S
        self._slip = (
            (0.8 * memory * self._slip[0] + slipped.translation) / (memory + elapsed),
            (0.8 * memory * self._slip[1] + slipped.yaw) / (memory + elapsed),
        )
        return pose

    def _keep(self, polar_scan: PolarScan) -> None:
        slot = self._kept % _KEPT
        ranges = polar_scan.ranges[polar_scan.beams_at(_BEARINGS - self.pose.yaw)]
        for row, bins in enumerate((_FAR_BINS, _NEAR_BINS)):
            minimum_filter1d(ranges, bins, output=self._nearest[slot, row], mode="wrap")
        self._origins[slot] = self.pose.translation
        self._keyframes[slot] = polar_scan, self.pose
        self._kept, self._kept_s = self._kept + 1, self._last_s

    def past(self) -> HistoryFeatures:
        """Of the last polar_scan's anchors."""
        assert self._last
        polar_scan, points = self._last, self._last.points[self._last.anchors]
        if self._kept < 2:
            return HistoryFeatures(np.zeros((len(_LOOKS_BACK), len(points))), *np.zeros((2, len(points))))
        slots = (np.maximum(self._kept - 1 - _LOOKS_BACK, 0) % _KEPT)[:, None]
        rays = self.pose.apply(points) - self._origins[slots]
        distances = np.abs(rays)
        bins = ((np.angle(rays) + math.pi) * (_BINS / math.tau - 1e-9)).astype(np.intp)
        nearest = self._nearest.take((2 * slots + (distances < _NEAR_M)) * _BINS + bins)
        free_space = _VERDICTS[_OVERSHOOTS_M.searchsorted(nearest - distances)]

        (recent, recent_pose), (older, _) = self._keyframes[slots[0, 0]], self._keyframes[slots[1, 0]]
        earlier = (self.pose.inverse() @ recent_pose).apply(recent.points[recent.anchors])
        vacated = earlier[polar_scan.beyond(earlier, _VACATED_ACROSS_M).min(axis=0) > _OVERSHOOTS_M[1]]
        gaps = np.abs(vacated[:_MOST_VACATED, None] - points).min(axis=0, initial=np.inf)
        shifts = np.abs(older.points[older.beams_at(np.angle(points))] - points)
        return HistoryFeatures(free_space, np.exp(gaps / -_STRIDE_M), _RIDING_M / (_RIDING_M + shifts))
