"""One edge of tf: whether a transform is valid, and whether two publishers contradict each other on it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from whowhere.faults import Fault, FaultCode
from whowhere.geometry import Transform
from whowhere_tools.ros.convert import messages
from whowhere_tools.ros.convert.codecs import RosMessage

# Two values that arrive within this time are from two publishers. A later one is a new calibration.
_TOGETHER_NS = 10**9
# A joint that turns round comes back to its last value once, but not again and again within this time.
_LEAP_NS, _RETURNS_OF_RIVALS = 250_000_000, 3
# Smaller differences are rounding, or the steps of a joint's encoder.
_SAME_METRES, _SAME_RADIANS = 0.03, math.radians(2)


class Update(NamedTuple):
    """One transform of a tf message."""

    parent: str
    child: str
    transform: Transform
    stamp_ns: int
    arrived_ns: int
    is_static: bool

    def fault(self) -> Fault | None:
        """Return why tf2 would refuse this transform, if it would."""
        length = math.hypot(*self.transform.quaternion)
        if not (self.parent and self.child) or self.parent == self.child:
            cause = "does not join two named frames"
        elif not math.hypot(length, *self.transform.translation) < 1e8:
            cause = "holds NaN or infinity"
        elif abs(length - 1) > 0.05:
            cause = f"has a quaternion of length {length:.3g}, not 1"
        else:
            return None
        text = f"tf's edge from {self.parent!r} to {self.child!r} {cause}, and is left out"
        return Fault(FaultCode.TF_INVALID, f"{text}; correct the node that publishes it")


def updates(tf: RosMessage) -> Iterator[Update]:
    is_static = tf.topic.endswith("static")
    for each in tf.message.transforms:
        parent, child = messages.frame_name(each.header.frame_id), messages.frame_name(each.child_frame_id)
        transform = messages.transform(each.transform.translation, each.transform.rotation)
        yield Update(parent, child, transform, messages.stamp_ns(each), tf.arrived_ns, is_static)


def _differ(one: Transform, other: Transform) -> bool:
    alignment = abs(sum(a * b for a, b in zip(one.quaternion, other.quaternion, strict=True)))
    lengths = math.hypot(*one.quaternion) * math.hypot(*other.quaternion)
    is_turned = alignment < math.cos(_SAME_RADIANS / 2) * lengths
    return is_turned or math.dist(one.translation, other.translation) > _SAME_METRES


class Edge:
    """The value of one edge. Of two publishers that disagree, it keeps to one."""

    def __init__(self, first: Update) -> None:
        self.transform, self.moves = first.transform, not first.is_static
        self.contradiction = ""
        """Completes the sentence "tf has this edge ...", if its publishers disagree."""
        self._heard_ns = self._rival_ns = self._left_ns = first.arrived_ns
        self._returns = 0
        self._previous: Transform | None = None
        self._rival: Transform | None = None

    def is_fresh(self, update: Update) -> bool:
        return abs(update.arrived_ns - self._heard_ns) <= _TOGETHER_NS

    def update(self, update: Update) -> None:
        value = update.transform
        if update.is_static == self.moves:
            if _differ(value, self.transform):
                self.contradiction = "on both /tf and /tf_static, and /tf is used"
            if update.is_static:
                return
            self.moves = True
        elif update.is_static:
            if self.is_fresh(update) and _differ(value, self.transform):
                self.contradiction = (
                    "twice on /tf_static, with different values, and the last is used, as in tf2"
                )
            elif value != self.transform and not self.is_fresh(update):
                self.contradiction = ""
        elif self._is_from_rival(update):
            return
        if value != self.transform:
            self._previous, self._left_ns, self.transform = self.transform, update.arrived_ns, value
        self._heard_ns = update.arrived_ns

    def _is_from_rival(self, update: Update) -> bool:
        """Two publishers show as a value that leaps away, and then back to exactly where it was."""
        if update.transform == self._rival and self.is_fresh(update):
            self._rival_ns = update.arrived_ns
            return True
        if update.transform not in (self.transform, self._previous):
            self._returns = 0
        is_back = update.transform == self._previous and update.arrived_ns - self._left_ns <= _LEAP_NS
        self._returns += is_back and _differ(update.transform, self.transform)
        if self._returns >= _RETURNS_OF_RIVALS:
            self._rival, self._rival_ns, self._returns = self.transform, update.arrived_ns, 0
            self.contradiction = "with two values by turns, and one of them is used"
        elif self._rival and update.arrived_ns - self._rival_ns > 2 * _TOGETHER_NS:
            self._rival, self.contradiction = None, ""
        return False
