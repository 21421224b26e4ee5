"""The robot's recent poses, and its pose at any moment among them or after them."""

import bisect
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple

from whowhere.geometry import Transform
from whowhere.readings import Pose

_KEPT_NS = 10 * 10**9
_MOST_POSES, _MOST_ESTIMATES, _MOST_SEGMENTS = 20_000, 64, 4
# A live scan often arrives before the pose that follows it. Further from a pose, the result is an estimate.
_MEASURED_WITHIN_NS = 150_000_000
# Odometry that has never come this near to a reading is on another clock.
_WIDEST_GAP_NS = 2 * 10**9
# A pose is extrapolated for this long, or for one and a half of the odometry's periods. Then it is held.
_LEAST_EXTRAPOLATION_NS = 500_000_000
# The speed between two poses closer together than this is mostly noise.
_LEAST_BASELINE_NS = 50_000_000

_stamp = attrgetter("stamp_ns")


class OdometryOrigin(NamedTuple):
    """The odometry frame's axes between two jumps of the odometry."""

    jumps: int = 0
    first_axes: Transform = Transform()
    """Where the axes from before the first jump lie in these."""


class PoseEstimate(NamedTuple):
    """The robot's pose at one moment, and what it rests on."""

    pose: Pose
    origin: OdometryOrigin
    anchor_ns: int | None = None
    """If the pose is an estimate: the stamp of the last measured pose, from which it is reckoned."""


@dataclass
class _Segment:
    """The measured poses between two jumps, in the order of their stamps."""

    origin: OdometryOrigin
    poses: list[Pose] = field(default_factory=list)


class PoseHistory:
    """Across a gap in the odometry, the pose is reckoned from the tracker's scan matching."""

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

    def jump(self, old_in_new: Transform) -> None:
        """The poses that are added from now on are in other axes."""
        jumps, first_axes = self._segments[-1].origin
        self._segments.append(_Segment(OdometryOrigin(jumps + 1, old_in_new @ first_axes)))

    def add(self, pose: Pose) -> None:
        if self and self._segments[-1].poses[-1].frame != pose.frame:
            self.clear()
        poses = self._segments[-1].poses
        # The last two stay, since a long gap is interpolated from them.
        old = bisect.bisect_left(poses, pose.stamp_ns - _KEPT_NS, key=_stamp) - 2
        del poses[: max(old, len(poses) - _MOST_POSES, 0)]
        bisect.insort(poses, pose, key=_stamp)

    def gap_ns(self, stamp_ns: int) -> int:
        """Return how far the nearest measured pose lies from a stamp. There must be one."""
        poses = self._segment(stamp_ns).poses
        index = bisect.bisect_left(poses, stamp_ns, key=_stamp)
        return min(abs(pose.stamp_ns - stamp_ns) for pose in poses[max(index - 1, 0) : index + 1])

    def at(self, stamp_ns: int) -> Pose | None:
        fix = self.fix(stamp_ns)
        return fix.pose if fix else None

    def fix(self, stamp_ns: int) -> PoseEstimate | None:
        """Return None if there is no odometry, or none on the clock of this stamp."""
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
            pose = _along(last, poses[index], stamp_ns)
        else:
            pose = _extrapolated(poses, stamp_ns)
        return PoseEstimate(pose, segment.origin, anchor_ns)

    def correct(self, fix: PoseEstimate, drift: Transform | None) -> None:
        """Take in what scan matching made of a scan that was placed by this fix.

        `drift` is by how much the error of the estimates grew since the scan before.
        """
        if fix.anchor_ns != self._anchor_ns:
            # After another estimate, the drift also holds the step back to the measured poses.
            drift = drift if self._anchor_ns is None else None
            self._anchor_ns, self._error = fix.anchor_ns, Transform()
            self._estimates.clear()
        if drift and fix.anchor_ns is not None and fix.pose.stamp_ns > fix.anchor_ns:
            self._error = drift @ self._error
            self._estimates.append(replace(fix.pose, base=self._error.inverse() @ fix.pose.base))

    def _segment(self, stamp_ns: int) -> _Segment:
        for segment in reversed(self._segments):
            if segment.poses and segment.poses[0].stamp_ns <= stamp_ns:
                return segment
        return next(segment for segment in self._segments if segment.poses)


def _extrapolated(poses: Sequence[Pose], stamp_ns: int) -> Pose:
    last = poses[-1]
    earlier = bisect.bisect_left(poses, last.stamp_ns - _LEAST_BASELINE_NS, key=_stamp) - 1
    if earlier < 0:
        return replace(last, stamp_ns=stamp_ns)
    period_ns = last.stamp_ns - poses[-2].stamp_ns
    farthest_ns = min(max(_LEAST_EXTRAPOLATION_NS, 3 * period_ns // 2), _WIDEST_GAP_NS)
    return replace(
        _along(poses[earlier], last, min(stamp_ns, last.stamp_ns + farthest_ns)), stamp_ns=stamp_ns
    )


def _along(first: Pose, second: Pose, stamp_ns: int) -> Pose:
    share = (stamp_ns - first.stamp_ns) / (second.stamp_ns - first.stamp_ns)
    return Pose(stamp_ns, first.base.towards(second.base, share), first.frame, second.map)
