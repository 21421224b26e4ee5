"""Checks that the poses are those of one robot that moves smoothly."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from whowhere.faults import FaultCode
from whowhere.geometry import Transform
from whowhere.readings import Pose
from whowhere_services.common.checks import Finding

# A pose may differ from the prediction by noise, by a sudden change of speed, and by an error in its stamp.
_NOISE_M, _NOISE_RADIANS = 0.1, 0.1
_SPEED_CHANGE, _TURN_RATE_CHANGE = 2.0, 3.0
_STAMP_ERROR_S = 0.2
# The speed between two poses that are closer together than this is mostly noise.
_BASELINE_NS = 200_000_000
# Poses from elsewhere are a reset once the old ones have stayed away for some of their periods.
_PERIODS_TO_CONFIRM, _CONFIRM_NS = 2.5, (300_000_000, 2_500_000_000)
_MOST_POSES = 1000


class Verdict(NamedTuple):
    poses: Sequence[Pose]
    """Those that can be used now. A pose is held back while it may be a jump or a second publisher's."""
    jump: Transform | None = None
    """If the odometry jumped just before these poses: its old axes in its new ones."""
    finding: Finding | None = None


class _Path:
    """Recent poses that follow from each other."""

    def __init__(self, first: Pose) -> None:
        self.poses = deque([first], _MOST_POSES)

    def add(self, pose: Pose) -> None:
        if pose.stamp_ns >= self.poses[-1].stamp_ns:
            self.poses.append(pose)

    def trim(self) -> None:
        while len(self.poses) > 2 and self.poses[1].stamp_ns <= self.poses[-1].stamp_ns - _BASELINE_NS:
            self.poses.popleft()

    @property
    def period_ns(self) -> float:
        return (self.poses[-1].stamp_ns - self.poses[0].stamp_ns) / max(len(self.poses) - 1, 1)

    def predicted(self, stamp_ns: int) -> Transform:
        first, last = self.poses[0], self.poses[-1]
        if (span_ns := last.stamp_ns - first.stamp_ns) < _BASELINE_NS / 4:
            return last.base
        return first.base.towards(last.base, (stamp_ns - first.stamp_ns) / span_ns)

    def misfit(self, pose: Pose) -> float:
        """Return how badly a pose fits this path. Above 1, no robot could have got there."""
        first, last = self.poses[0], self.poses[-1]
        if pose.frame != last.frame:
            return math.inf
        if pose.base == last.base == first.base:
            return 0.0
        span_s = max(last.stamp_ns - first.stamp_ns, _BASELINE_NS / 4) / 1e9
        elapsed_s, yaw = (pose.stamp_ns - last.stamp_ns) / 1e9, last.base.yaw
        velocity = (_place(last) - _place(first)) / span_s
        turn_rate = math.remainder(yaw - first.base.yaw, math.tau) / span_s
        metres = abs(_place(pose) - _place(last) - velocity * elapsed_s)
        radians = abs(math.remainder(pose.base.yaw - yaw - turn_rate * elapsed_s, math.tau))
        return max(
            metres / (_NOISE_M + _SPEED_CHANGE * abs(elapsed_s) + abs(velocity) * _STAMP_ERROR_S),
            radians / (_NOISE_RADIANS + _TURN_RATE_CHANGE * abs(elapsed_s) + abs(turn_rate) * _STAMP_ERROR_S),
        )


def _place(pose: Pose) -> complex:
    return complex(pose.base.x, pose.base.y)


def _apart(expected: Transform, pose: Pose) -> str:
    step = expected.inverse() @ pose.base
    return f"{math.hypot(step.x, step.y):.1f} m and {abs(math.degrees(step.yaw)):.0f} degrees"


class OdometryCheck:
    """Follows one publisher of poses, and tells a reset of its odometry from a second publisher."""

    def __init__(self) -> None:
        self._trusted: _Path | None = None
        self._rival: _Path | None = None
        # The rival's poses since the trusted path's last one.
        self._held: deque[Pose] = deque(maxlen=_MOST_POSES)

    def check(self, pose: Pose) -> Verdict:
        if (trusted := self._trusted) is None:
            self._trusted = _Path(pose)
            return Verdict([pose])
        misfit = trusted.misfit(pose)
        if self._rival and pose.stamp_ns - self._rival.poses[-1].stamp_ns > _CONFIRM_NS[1]:
            self._rival = None
        rival_misfit = self._rival.misfit(pose) if self._rival else math.inf
        # A known rival keeps its own poses, even where a long step would let them pass for trusted ones.
        if misfit <= 1 and rival_misfit >= misfit / 4:
            return self._follow(trusted, pose)
        if self._rival and rival_misfit <= 1:
            self._rival.add(pose)
            self._rival.trim()
        else:
            self._rival = _Path(pose)
        self._held.append(pose)
        low, high = _CONFIRM_NS
        patience_ns = min(max(_PERIODS_TO_CONFIRM * trusted.period_ns, low), high)
        if len(self._held) > 1 and pose.stamp_ns - trusted.poses[-1].stamp_ns > patience_ns:
            return self._switch(trusted)
        return Verdict([])

    def _follow(self, trusted: _Path, pose: Pose) -> Verdict:
        finding = None
        if self._held:
            apart = _apart(trusted.predicted(self._held[0].stamp_ns), self._held[0])
            text = f"some of its poses lie {apart} from the others, and are left out"
            fix = "check that only one node publishes the odometry"
            finding = Finding(FaultCode.ODOMETRY_CONFLICT, f"{text}; {fix}")
            self._held.clear()
        trusted.add(pose)
        trusted.trim()
        return Verdict([pose], None, finding)

    def _switch(self, old: _Path) -> Verdict:
        poses = [each for each in self._held if each.frame == self._held[-1].frame]
        self._trusted, self._rival = self._rival, None
        self._held.clear()
        if poses[0].frame != old.poses[-1].frame:
            return Verdict(poses)
        expected = old.predicted(poses[0].stamp_ns)
        text = f"it jumped by {_apart(expected, poses[0])}, and the tracks were moved with it"
        fix = "unless it was reset on purpose, send odometry that never jumps, and not the pose in the map"
        jump = poses[0].base @ expected.inverse()
        return Verdict(poses, jump, Finding(FaultCode.ODOMETRY_JUMP, f"{text}; {fix}"))
