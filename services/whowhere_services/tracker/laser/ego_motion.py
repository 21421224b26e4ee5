"""Estimates a scanner's own motion, from odometry and scan matching or from scan matching alone."""

from typing import NamedTuple

from whowhere_services.common.pose2d import Pose2D
from whowhere_services.tracker.config.laser import EgoMotionConfig
from whowhere_services.tracker.laser.polar_scan import PolarScan
from whowhere_services.tracker.laser.scan_matcher import ScanMatcher

# Poses that differ by less than this many metres and radians differ only by rounding.
_ROUNDING = 1e-6


class Keyframe(NamedTuple):
    """Holds an earlier scan, and the pose that was estimated for it."""

    scan: PolarScan
    pose: Pose2D


class _Twist(NamedTuple):
    """Holds a velocity in the scanner's axes: vx + i vy in metres a second, and radians a second."""

    linear: complex = 0j
    angular: float = 0.0

    def over(self, seconds: float) -> Pose2D:
        translation = self.linear * seconds
        return Pose2D.from_xy_yaw(translation.real, translation.imag, self.angular * seconds)


class EgoMotionEstimator:
    """Keeps `pose`, the scanner's pose relative to where it was at `start`.

    Odometry gives a first guess at each step, and matching the scan with a keyframe corrects it.
    """

    def __init__(self, config: EgoMotionConfig) -> None:
        self._config, self._matcher = config, ScanMatcher(config.matcher)
        self.start(Pose2D(), is_estimate=False)

    def start(self, odometry: Pose2D, is_estimate: bool) -> None:
        """Begin anew at a scan that has this pose in the frame to track in."""
        self.pose = Pose2D()
        self._last_odometry, self._was_estimate = odometry, is_estimate
        self._velocity = _Twist()
        # This is the part of the velocity that odometry does not report.
        self._slip = _Twist()

    def shift(self, motion: Pose2D) -> None:
        """Allow for a reset of the odometry. `motion` is the frame's old axes in its new ones."""
        self._last_odometry = motion @ self._last_odometry

    def update(
        self, scan: PolarScan, keyframe: Keyframe, dt: float, is_estimate: bool, frame_is_on_robot: bool
    ) -> Pose2D | None:
        """Estimate the pose of the next scan, which came `dt` seconds after the last.

        Returns the motion that the scan's own pose leaves out, in the scanner's axes, if the tracks must be
        moved to make up for it. That is so in three cases:

        - The frame to track in is on the robot, because there is no odometry.
        - This scan's pose or the last one's is an estimate, because the odometry has a gap.
        - The odometry is frozen: it repeats its pose, although the walls show that the scanner moves. On a
          parked robot, nothing is returned as long as the match stays within the matcher's usual noise.

        In every other case the odometry defines the frame to track in, even where it drifts.
        """
        odometry_step = self._last_odometry.inverse() @ scan.pose
        has_gap = is_estimate or self._was_estimate
        self._last_odometry, self._was_estimate = scan.pose, is_estimate
        before, reported = self.pose, self.pose @ odometry_step

        matched_in_gap = self._match_without_odometry(scan, keyframe, dt) if has_gap else None
        self.pose = matched_in_gap or self._match_from_odometry(scan, keyframe, reported, dt)
        step = before.inverse() @ self.pose
        if dt:
            self._velocity = _Twist(step.translation / dt, step.yaw / dt)

        if matched_in_gap:
            return reported.inverse() @ (matched_in_gap if self._is_motion(step) else before)
        if frame_is_on_robot or _is_standstill(odometry_step):
            unreported = reported.inverse() @ self.pose
            return unreported if self._is_motion(unreported) else None
        return None

    def _is_motion(self, step: Pose2D) -> bool:
        """Return whether a step is larger than the scan matcher's noise."""
        config = self._config
        return abs(step.translation) > config.min_translation_m or abs(step.yaw) > config.min_rotation_rad

    def _match_without_odometry(self, scan: PolarScan, keyframe: Keyframe, dt: float) -> Pose2D | None:
        """Match from the scanner's last velocity. That is a better guess than a pose which may jump."""
        self._slip = _Twist()
        guess = keyframe.pose.inverse() @ self.pose @ self._velocity.over(dt)
        matched = self._matcher.match(scan, keyframe.scan, guess)
        return keyframe.pose @ matched if matched else None

    def _match_from_odometry(
        self, scan: PolarScan, keyframe: Keyframe, reported: Pose2D, dt: float
    ) -> Pose2D:
        """Match from the reported pose and the recent slip. If that fails, return the reported pose."""
        guess = keyframe.pose.inverse() @ (reported @ self._slip.over(dt))
        matched = self._matcher.match(scan, keyframe.scan, guess)
        pose = keyframe.pose @ matched if matched else reported
        slipped, memory_s = reported.inverse() @ pose, self._config.slip_memory_s
        retained_s = self._config.slip_retention * memory_s
        self._slip = _Twist(
            (retained_s * self._slip.linear + slipped.translation) / (memory_s + dt),
            (retained_s * self._slip.angular + slipped.yaw) / (memory_s + dt),
        )
        return pose


def _is_standstill(odometry_step: Pose2D) -> bool:
    return abs(odometry_step.translation) < _ROUNDING and abs(odometry_step.yaw) < _ROUNDING
