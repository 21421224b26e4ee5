"""Keeps the robot's recent odometry, and interpolates or extrapolates its pose at any stamp."""

import bisect
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple

from whowhere.geometry import Transform
from whowhere.readings import Pose

# These bound the memory of the history.
_KEPT_NS = 10 * 10**9
_MOST_POSES = 20_000
_MOST_ESTIMATES = 64
_MOST_SEGMENTS = 4
# A live scan often arrives before the pose that follows it, so a pose this near counts as measured.
_MEASURED_WITHIN_NS = 150_000_000
# Odometry that has never come this near to a reading is on another clock.
_WIDEST_GAP_NS = 2 * 10**9
# A pose is extrapolated for this long, or for one and a half of the odometry's periods. Then it is held.
_LEAST_EXTRAPOLATION_NS = 500_000_000
# The speed between two poses closer together than this is mostly noise.
_LEAST_BASELINE_NS = 50_000_000

_stamp = attrgetter("stamp_ns")


class OdometryOrigin(NamedTuple):
    """Identifies the axes of the odometry frame, which move whenever the odometry jumps or is reset."""

    jumps: int = 0
    """The number of jumps so far."""
    first_axes: Transform = Transform()
    """The pose, in these axes, of the axes from before the first jump."""


class PoseEstimate(NamedTuple):
    """The robot's pose at one stamp, with the axes that it is in."""

    pose: Pose
    origin: OdometryOrigin
    anchor_ns: int | None = None
    """In a gap in the odometry, this is the stamp of the last measured pose. Otherwise it is None."""


@dataclass
class _Segment:
    """The measured poses between two jumps, in the order of their stamps."""

    origin: OdometryOrigin
    poses: list[Pose] = field(default_factory=list)


class PoseHistory:
    """Holds the last ten seconds of odometry. It is false while it holds no pose.

    Across a gap in the odometry, the pose is carried on by dead reckoning, which the tracker's scan matching
    corrects through `apply_drift`.
    """

    def __init__(self) -> None:
        self._segments = deque([_Segment(OdometryOrigin())], _MOST_SEGMENTS)
        self._has_been_near = False
        self._estimates: deque[Pose] = deque(maxlen=_MOST_ESTIMATES)
        self._anchor_ns: int | None = None
        self._error = Transform()

    def __bool__(self) -> bool:
        return bool(self._segments[-1].poses)

    def clear(self) -> None:
        """Forget every pose, as after the odometry's clock has jumped back."""
        self._segments = deque([_Segment(self._segments[-1].origin)], _MOST_SEGMENTS)
        self._has_been_near = False

    def start_new_origin(self, old_in_new: Transform) -> None:
        """Note that the odometry has jumped. `old_in_new` is the pose of its old axes in the new ones."""
        jumps, first_axes = self._segments[-1].origin
        self._segments.append(_Segment(OdometryOrigin(jumps + 1, old_in_new @ first_axes)))

    def add(self, pose: Pose) -> None:
        """Add a measured pose. One in another frame than the last makes the history start anew."""
        if self and self._segments[-1].poses[-1].frame != pose.frame:
            self.clear()
        poses = self._segments[-1].poses
        # The newest two of the old poses stay, because a long gap is interpolated from them.
        old = bisect.bisect_left(poses, pose.stamp_ns - _KEPT_NS, key=_stamp) - 2
        del poses[: max(old, len(poses) - _MOST_POSES, 0)]
        bisect.insort(poses, pose, key=_stamp)

    def gap_ns(self, stamp_ns: int) -> int:
        """Return how far the nearest measured pose lies from a stamp. There must be one."""
        poses = self._segment(stamp_ns).poses
        index = bisect.bisect_left(poses, stamp_ns, key=_stamp)
        return min(abs(pose.stamp_ns - stamp_ns) for pose in poses[max(index - 1, 0) : index + 1])

    def at(self, stamp_ns: int) -> Pose | None:
        """Return the robot's pose at a stamp, as `estimate_at` finds it."""
        estimate = self.estimate_at(stamp_ns)
        return estimate.pose if estimate else None

    def estimate_at(self, stamp_ns: int) -> PoseEstimate | None:
        """Return the robot's pose at a stamp, or None if there is no odometry on that stamp's clock."""
        if not self:
            return None
        segment = self._segment(stamp_ns)
        poses, index = segment.poses, bisect.bisect_right(segment.poses, stamp_ns, key=_stamp)
        gap_ns = 0 if index and poses[index - 1].stamp_ns == stamp_ns else self.gap_ns(stamp_ns)
        if gap_ns > _WIDEST_GAP_NS and not (index and self._has_been_near):
            return None
        self._has_been_near = True
        last = poses[max(index - 1, 0)]
        anchor_ns = last.stamp_ns if gap_ns > _MEASURED_WITHIN_NS else None
        if not index or not gap_ns:
            pose = last
        elif anchor_ns is not None and anchor_ns == self._anchor_ns and self._estimates:
            pose = _extrapolated([last, *self._estimates], stamp_ns)
        elif index < len(poses):
            pose = _interpolated(last, poses[index], stamp_ns)
        else:
            pose = _extrapolated(poses, stamp_ns)
        return PoseEstimate(pose, segment.origin, anchor_ns)

    def apply_drift(self, estimate: PoseEstimate, drift: Transform | None) -> None:
        """Correct the dead reckoning by the tracker's scan matching of a scan that had this estimate.

        `drift` is the growth of the estimates' error since the scan before, in the odometry frame.
        """
        if estimate.anchor_ns != self._anchor_ns:
            # Just after an earlier gap, the drift also contains the step back to the measured poses.
            drift = drift if self._anchor_ns is None else None
            self._anchor_ns, self._error = estimate.anchor_ns, Transform()
            self._estimates.clear()
        if drift and estimate.anchor_ns is not None and estimate.pose.stamp_ns > estimate.anchor_ns:
            self._error = drift @ self._error
            self._estimates.append(replace(estimate.pose, base=self._error.inverse() @ estimate.pose.base))

    def _segment(self, stamp_ns: int) -> _Segment:
        for segment in reversed(self._segments):
            if segment.poses and segment.poses[0].stamp_ns <= stamp_ns:
                return segment
        return next(segment for segment in self._segments if segment.poses)


def _extrapolated(poses: Sequence[Pose], stamp_ns: int) -> Pose:
    """Go on from the last pose at constant velocity for a short while, and then stand still."""
    last = poses[-1]
    earlier = bisect.bisect_left(poses, last.stamp_ns - _LEAST_BASELINE_NS, key=_stamp) - 1
    if earlier < 0:
        return replace(last, stamp_ns=stamp_ns)
    period_ns = last.stamp_ns - poses[-2].stamp_ns
    farthest_ns = min(max(_LEAST_EXTRAPOLATION_NS, 3 * period_ns // 2), _WIDEST_GAP_NS)
    return replace(
        _interpolated(poses[earlier], last, min(stamp_ns, last.stamp_ns + farthest_ns)), stamp_ns=stamp_ns
    )


def _interpolated(first: Pose, second: Pose, stamp_ns: int) -> Pose:
    share = (stamp_ns - first.stamp_ns) / (second.stamp_ns - first.stamp_ns)
    return Pose(
        stamp_ns, first.base.towards(second.base, share), first.frame, second.map, map_name=second.map_name
    )
