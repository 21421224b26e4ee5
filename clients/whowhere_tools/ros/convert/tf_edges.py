"""Checks one edge of tf: whether a transform is valid, and whether two publishers disagree about it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from whowhere.faults import Fault, FaultCode
from whowhere.geometry import Transform
from whowhere_tools.ros.convert import messages
from whowhere_tools.ros.convert.codecs import PERSON_FRAME_PREFIX, RosMessage

# Two static values that arrive within this time are from two publishers. A later one is a new calibration.
_CONCURRENT_NS = 10**9
# A value has flipped back if it returns within this time to exactly what it was before.
_FLIP_NS = 250_000_000
# A joint that reverses flips back once. This many flips in a row mean that there are two publishers.
_FLIPS_OF_TWO_PUBLISHERS = 3
# Smaller differences than these are rounding, or the steps of a joint's encoder.
_TOLERANCE_M = 0.03
_TOLERANCE_RAD = math.radians(2)
# A transform is invalid if its values are not below this bound, which also catches NaN.
_MAX_MAGNITUDE = 1e8
# A transform is invalid if the length of its quaternion is further than this from 1.
_QUATERNION_TOLERANCE = 0.05


class Update(NamedTuple):
    """Holds one transform of a tf message: the pose of the frame `child` in the frame `parent`.

    `stamp_ns` is on the publisher's clock, and `arrived_ns` on that of the recording or receiving computer.
    """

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
        elif not math.hypot(length, *self.transform.translation) < _MAX_MAGNITUDE:
            cause = "holds NaN or infinity"
        elif abs(length - 1) > _QUATERNION_TOLERANCE:
            cause = f"has a quaternion of length {length:.3g}, not 1"
        else:
            return None
        text = f"tf's edge from {self.parent!r} to {self.child!r} {cause}, and is left out"
        return Fault(FaultCode.TF_INVALID, f"{text}; correct the node that publishes it")


def updates(tf: RosMessage) -> Iterator[Update]:
    """Yield each transform of a tf message, but for the frames of people, which come and go without end."""
    is_static = tf.topic.endswith("static")
    for stamped in tf.message.transforms:
        parent = messages.plain_frame_id(stamped.header.frame_id)
        child = messages.plain_frame_id(stamped.child_frame_id)
        if child.startswith(PERSON_FRAME_PREFIX) and not is_static:
            continue
        transform = messages.transform(stamped.transform.translation, stamped.transform.rotation)
        yield Update(parent, child, transform, messages.stamp_ns(stamped), tf.arrived_ns, is_static)


def _differ(one: Transform, other: Transform) -> bool:
    # The dot product of two unit quaternions is the cosine of half the angle between their rotations.
    dot = abs(sum(a * b for a, b in zip(one.quaternion, other.quaternion, strict=True)))
    lengths = math.hypot(*one.quaternion) * math.hypot(*other.quaternion)
    is_rotated = dot < math.cos(_TOLERANCE_RAD / 2) * lengths
    return is_rotated or math.dist(one.translation, other.translation) > _TOLERANCE_M


class Edge:
    """Keeps the current transform of one edge. If two publishers disagree, it follows only one of them."""

    def __init__(self, first: Update) -> None:
        self.transform = first.transform
        self.is_dynamic = not first.is_static
        """Whether it has been published on /tf, and not only on /tf_static."""
        self.conflict = ""
        """If its publishers disagree, this completes the sentence "tf has this edge ..."."""
        self._updated_ns = first.arrived_ns
        # This is the value before the last change, and the time of that change.
        self._previous: Transform | None = None
        self._changed_ns = first.arrived_ns
        self._flips = 0
        # This is the second publisher's value, which is ignored, and the time at which it last came.
        self._ignored: Transform | None = None
        self._ignored_ns = first.arrived_ns

    def is_concurrent(self, update: Update) -> bool:
        """Say whether an update arrived at about the same time as the last one that was accepted."""
        return abs(update.arrived_ns - self._updated_ns) <= _CONCURRENT_NS

    def update(self, update: Update) -> None:
        """Accept a valid transform, unless it is from the publisher that is not followed."""
        value = update.transform
        is_on_both_topics = update.is_static == self.is_dynamic
        if is_on_both_topics:
            if _differ(value, self.transform):
                self.conflict = "on both /tf and /tf_static, and /tf is used"
            if update.is_static:
                return
            self.is_dynamic = True
        elif update.is_static:
            if self.is_concurrent(update) and _differ(value, self.transform):
                self.conflict = "twice on /tf_static, with different values, and the last is used, as in tf2"
            elif value != self.transform and not self.is_concurrent(update):
                self.conflict = ""
        elif self._is_from_second_publisher(update):
            return
        if value != self.transform:
            self._previous, self._changed_ns = self.transform, update.arrived_ns
            self.transform = value
        self._updated_ns = update.arrived_ns

    def _is_from_second_publisher(self, update: Update) -> bool:
        """Watch for a value that keeps flipping between two others, and say whether to ignore this update."""
        if update.transform == self._ignored and self.is_concurrent(update):
            self._ignored_ns = update.arrived_ns
            return True
        if update.transform not in (self.transform, self._previous):
            self._flips = 0
        is_back = update.transform == self._previous and update.arrived_ns - self._changed_ns <= _FLIP_NS
        if is_back and _differ(update.transform, self.transform):
            self._flips += 1
        if self._flips >= _FLIPS_OF_TWO_PUBLISHERS:
            self._ignored, self._ignored_ns = self.transform, update.arrived_ns
            self._flips = 0
            self.conflict = "with two values by turns, and one of them is used"
        elif self._ignored and update.arrived_ns - self._ignored_ns > 2 * _CONCURRENT_NS:
            # The second publisher has stopped.
            self._ignored, self.conflict = None, ""
        return False
