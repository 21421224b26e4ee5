"""The robot's recent poses, and its pose at any moment among them."""

import bisect
from operator import attrgetter

from whowhere.readings import Pose

_KEPT_NS = 10 * 10**9
_MOST_POSES = 20_000
_WIDEST_GAP_NS = 2 * 10**9
# A live scan often arrives before the pose that follows it.
_FARTHEST_GUESS_NS = 500_000_000
# The speed between two poses closer together than this is mostly noise.
_LEAST_BASELINE_NS = 50_000_000

_stamp = attrgetter("stamp_ns")


class PoseHistory:
    def __init__(self) -> None:
        self._poses: list[Pose] = []

    def __bool__(self) -> bool:
        return bool(self._poses)

    def add(self, pose: Pose) -> None:
        if self._poses and self._poses[-1].frame != pose.frame:
            self._poses.clear()
        del self._poses[: max(self._index(pose.stamp_ns - _KEPT_NS), len(self._poses) - _MOST_POSES)]
        bisect.insort(self._poses, pose, key=_stamp)

    def at(self, stamp_ns: int) -> Pose | None:
        """Interpolated, or extrapolated a little. None if no pose is near enough in time."""
        index = self._index(stamp_ns)
        if index < len(self._poses) and self._poses[index].stamp_ns == stamp_ns:
            return self._poses[index]
        around = self._poses[max(index - 1, 0) : index + 1]
        if len(around) == 2 and around[1].stamp_ns - around[0].stamp_ns <= _WIDEST_GAP_NS:
            return _along(around[0], around[1], stamp_ns)
        nearest = min(around, key=lambda pose: abs(pose.stamp_ns - stamp_ns), default=None)
        if nearest is None or abs(nearest.stamp_ns - stamp_ns) > _FARTHEST_GUESS_NS:
            return None
        earlier = self._index(nearest.stamp_ns - _LEAST_BASELINE_NS) - 1
        return _along(self._poses[earlier], nearest, stamp_ns) if earlier >= 0 else nearest

    def _index(self, stamp_ns: int) -> int:
        return bisect.bisect_left(self._poses, stamp_ns, key=_stamp)


def _along(first: Pose, second: Pose, stamp_ns: int) -> Pose:
    share = (stamp_ns - first.stamp_ns) / (second.stamp_ns - first.stamp_ns)
    return Pose(stamp_ns, first.base.towards(second.base, share), first.frame, second.map)
