"""Where the robot's base is, and each sensor on it: from tf, an odometry topic and the rig file."""

import copy
from collections.abc import Iterator, Mapping

from whowhere.geometry import Transform
from whowhere.readings import MAP_FRAME, Pose, SensorKind
from whowhere_tools.recordings import messages
from whowhere_tools.recordings.codecs import Message
from whowhere_tools.recordings.rig import Setup
from whowhere_tools.recordings.tf import BASE_NAMES, FrameTree, edges

# A camera this near the origin of a tree's topmost frame is on its own housing, not above a floor.
_HOUSING_M = 0.1


class Mounts:
    def __init__(
        self, tree: FrameTree, sensors: Mapping[str, tuple[SensorKind, str]], setups: Mapping[str, Setup]
    ) -> None:
        """`sensors` holds each one's kind and frame, with the leading one first."""
        self._tree = tree = copy.deepcopy(tree)
        self._frames = {name: frame for name, (_, frame) in sensors.items()}
        self._given = {
            name: mount for name, (kind, _) in sensors.items() if (mount := setups[name].mount(kind))
        }
        kind, frame = next(iter(sensors.values()))
        anchor = next((each for each in (frame, *BASE_NAMES[::-1]) if each in tree), frame)
        self.tf_odometry = tree.odometry_edge(anchor)
        self.base = tree.base(self.tf_odometry[1] if self.tf_odometry else tree.chain(anchor)[-1])
        if not (self.tf_odometry or self.base.startswith("base") or self.base.endswith(BASE_NAMES)):
            # The topmost frame is only a guess at the floor.
            lead = tree.lookup(self.base, frame)
            is_housing = kind is not SensorKind.LASER and lead and abs(lead.z) < _HOUSING_M
            if self.base == frame or is_housing or self._given:
                self.base = ""

    def use_odometry_topic(self, first: Message | None) -> None:
        """Take poses from a topic, given by its first message, or from nowhere."""
        self.tf_odometry = None
        if first and self._tree.lookup(self.base, _child(first)) is None:
            self.base = _child(first)

    def of(self, sensor: str) -> Transform | None:
        """The rig file's; else tf's; else by way of a sensor that the rig file places."""
        frame = self._frames[sensor]
        if mount := self._given.get(sensor) or (self.base and self._tree.lookup(self.base, frame)):
            return mount
        for other, mount in self._given.items():
            if frame and (step := self._tree.lookup(self._frames[other], frame)):
                return mount @ step
        return None

    def take_tf(self, message: Message) -> Iterator[Pose]:
        for parent, child, transform, stamped in edges(message):
            if (parent, child) == self.tf_odometry:
                yield from self._pose(messages.stamp_ns(stamped), parent, child, transform)
            else:
                self._tree.place(parent, child, transform)

    def take_odometry(self, message: Message) -> Iterator[Pose]:
        pose = messages.transform(message.pose.pose.position, message.pose.pose.orientation)
        frame = messages.frame_name(message.header.frame_id) or "odom"
        return self._pose(messages.stamp_ns(message), frame, _child(message), pose)

    def _pose(self, stamp_ns: int, frame: str, child: str, transform: Transform) -> Iterator[Pose]:
        if base := self._tree.lookup(child, self.base):
            body = transform if child == self.base else transform @ base
            yield Pose(stamp_ns, body, frame, self._tree.lookup(MAP_FRAME, frame))


def _child(odometry: Message) -> str:
    return messages.frame_name(odometry.child_frame_id) or "base_link"
