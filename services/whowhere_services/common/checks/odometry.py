"""Checks that the poses come from one source of odometry, and that they do not jump.

Each pose is compared with a constant-velocity prediction from the poses before it. Poses are in the odometry
frame, and stamps are nanoseconds on the robot's clock.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from whowhere.faults import FaultCode
from whowhere.geometry import Transform
from whowhere.readings import Pose
from whowhere_services.common.checks import Finding

# A pose may differ from the prediction by the sum of three allowances: for noise, for a sudden change of
# speed, and for an error in its stamp. Larger values miss small jumps. Smaller ones hold back good poses.
# This much noise is allowed in the position, in metres.
_NOISE_M = 0.1
# This much noise is allowed in the heading, in radians.
_NOISE_RADIANS = 0.1
# The velocity may change by this many metres a second from one pose to the next.
_SPEED_CHANGE_M_PER_S = 2.0
# The rate of turn may change by this many radians a second from one pose to the next.
_TURN_RATE_CHANGE_RAD_PER_S = 3.0
# A stamp may be wrong by this many seconds. The distance and the angle covered in that time are allowed.
_STAMP_ERROR_S = 0.2

# The velocity is measured over this many nanoseconds. Over a shorter time it would be mostly noise.
_BASELINE_NS = 200_000_000
# Poses that do not fit are accepted as a reset once none has fitted for this many of the publisher's periods.
_PERIODS_TO_CONFIRM = 2.5
# That wait lasts at least this many nanoseconds, so that a fast publisher may pause briefly.
_MIN_CONFIRM_NS = 300_000_000
# It lasts at most this many nanoseconds. A second publisher that is silent for longer is forgotten.
_MAX_CONFIRM_NS = 2_500_000_000
# At most this many poses are kept in a trajectory or held back, which bounds the memory.
_MAX_POSES = 1000


class CheckedPoses(NamedTuple):
    """Says what to do after one pose has been checked."""

    poses: Sequence[Pose]
    """These poses can be used now. One that may be a jump or from a second publisher is held back."""
    jump: Transform | None = None
    """If the odometry jumped just before these poses, this is the old odometry frame in the new one."""
    finding: Finding | None = None


class _Trajectory:
    """Keeps the recent poses of one smooth motion, and predicts the next from them."""

    def __init__(self, first: Pose) -> None:
        self.poses = deque([first], _MAX_POSES)

    def add(self, pose: Pose) -> None:
        if pose.stamp_ns >= self.poses[-1].stamp_ns:
            self.poses.append(pose)

    def trim(self) -> None:
        """Drop the poses that are too old to be needed for measuring the velocity."""
        while len(self.poses) > 2 and self.poses[1].stamp_ns <= self.poses[-1].stamp_ns - _BASELINE_NS:
            self.poses.popleft()

    @property
    def period_ns(self) -> float:
        return (self.poses[-1].stamp_ns - self.poses[0].stamp_ns) / max(len(self.poses) - 1, 1)

    def predicted(self, stamp_ns: int) -> Transform:
        """Return the robot's pose at this stamp, at constant velocity and rate of turn."""
        first, last = self.poses[0], self.poses[-1]
        if (span_ns := last.stamp_ns - first.stamp_ns) < _BASELINE_NS / 4:
            return last.base
        return first.base.towards(last.base, (stamp_ns - first.stamp_ns) / span_ns)

    def residual(self, pose: Pose) -> float:
        """Return a pose's distance from the prediction, as a share of what is allowed.

        A pose fits the trajectory if this is at most 1.
        """
        first, last = self.poses[0], self.poses[-1]
        if pose.frame != last.frame:
            return math.inf
        if pose.base == last.base == first.base:
            return 0.0
        span_s = max(last.stamp_ns - first.stamp_ns, _BASELINE_NS / 4) / 1e9
        elapsed_s, yaw = (pose.stamp_ns - last.stamp_ns) / 1e9, last.base.yaw
        velocity = (_position(last) - _position(first)) / span_s
        turn_rate = math.remainder(yaw - first.base.yaw, math.tau) / span_s
        error_m = abs(_position(pose) - _position(last) - velocity * elapsed_s)
        error_rad = abs(math.remainder(pose.base.yaw - yaw - turn_rate * elapsed_s, math.tau))
        allowed_m = _NOISE_M + _SPEED_CHANGE_M_PER_S * abs(elapsed_s) + abs(velocity) * _STAMP_ERROR_S
        allowed_rad = (
            _NOISE_RADIANS + _TURN_RATE_CHANGE_RAD_PER_S * abs(elapsed_s) + abs(turn_rate) * _STAMP_ERROR_S
        )
        return max(error_m / allowed_m, error_rad / allowed_rad)


def _position(pose: Pose) -> complex:
    """Return the position in metres as x + iy, so that `abs` of a difference is a distance."""
    return complex(pose.base.x, pose.base.y)


def _describe_offset(expected: Transform, pose: Pose) -> str:
    """Describe, for a message, how far a pose is from the expected one."""
    step = expected.inverse() @ pose.base
    return f"{math.hypot(step.x, step.y):.1f} m and {abs(math.degrees(step.yaw)):.0f} degrees"


class OdometryCheck:
    """Follows one publisher of poses, and tells a reset of its odometry from a second publisher.

    Poses that do not fit the trusted trajectory are held back, and form a rival trajectory. If the trusted
    one then goes on, they came from a second publisher, and are dropped. If it does not, the odometry was
    reset, and the rival becomes the trusted one.
    """

    def __init__(self) -> None:
        self._trusted: _Trajectory | None = None
        self._rival: _Trajectory | None = None
        # These are the poses that did not fit since the last one that did.
        self._held: deque[Pose] = deque(maxlen=_MAX_POSES)

    def check(self, pose: Pose) -> CheckedPoses:
        """Check the next pose, and return those that can be used now."""
        if (trusted := self._trusted) is None:
            self._trusted = _Trajectory(pose)
            return CheckedPoses([pose])
        residual = trusted.residual(pose)
        if self._rival and pose.stamp_ns - self._rival.poses[-1].stamp_ns > _MAX_CONFIRM_NS:
            self._rival = None
        rival_residual = self._rival.residual(pose) if self._rival else math.inf
        # After a long step, the allowance is so wide that a second publisher's pose may fit the trusted
        # trajectory too. If it fits the rival trajectory over four times better, it belongs there.
        if residual <= 1 and rival_residual >= residual / 4:
            return self._accept(trusted, pose)
        if self._rival and rival_residual <= 1:
            self._rival.add(pose)
            self._rival.trim()
        else:
            self._rival = _Trajectory(pose)
        self._held.append(pose)
        wait_ns = min(max(_PERIODS_TO_CONFIRM * trusted.period_ns, _MIN_CONFIRM_NS), _MAX_CONFIRM_NS)
        if len(self._held) > 1 and pose.stamp_ns - trusted.poses[-1].stamp_ns > wait_ns:
            return self._switch_to_rival(trusted)
        return CheckedPoses([])

    def _accept(self, trusted: _Trajectory, pose: Pose) -> CheckedPoses:
        """Accept a pose that fits the trusted trajectory, and drop any that were held back."""
        finding = None
        if self._held:
            apart = _describe_offset(trusted.predicted(self._held[0].stamp_ns), self._held[0])
            text = f"some of its poses lie {apart} from the others, and are left out"
            fix = "check that only one node publishes the odometry"
            finding = Finding(FaultCode.ODOMETRY_CONFLICT, f"{text}; {fix}")
            self._held.clear()
        trusted.add(pose)
        trusted.trim()
        return CheckedPoses([pose], None, finding)

    def _switch_to_rival(self, old: _Trajectory) -> CheckedPoses:
        """Trust the rival trajectory, and release its poses. A change of the frame's name is no jump."""
        poses = [each for each in self._held if each.frame == self._held[-1].frame]
        self._trusted, self._rival = self._rival, None
        self._held.clear()
        if poses[0].frame != old.poses[-1].frame:
            return CheckedPoses(poses)
        expected = old.predicted(poses[0].stamp_ns)
        text = f"it jumped by {_describe_offset(expected, poses[0])}, and the tracks were moved with it"
        fix = "unless it was reset on purpose, send odometry that never jumps, and not the pose in the map"
        jump = poses[0].base @ expected.inverse()
        return CheckedPoses(poses, jump, Finding(FaultCode.ODOMETRY_JUMP, f"{text}; {fix}"))
