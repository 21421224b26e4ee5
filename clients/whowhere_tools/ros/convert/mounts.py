"""Where the robot's base is, and each sensor on it: from tf, an odometry topic and the rig file."""

import copy
from collections.abc import Iterator, Mapping

from whowhere.faults import Fault
from whowhere.geometry import Transform
from whowhere.readings import MAP_FRAME, Pose, SensorKind
from whowhere_tools.ros.convert import messages
from whowhere_tools.ros.convert.codecs import Message, RosMessage
from whowhere_tools.ros.convert.sensor_config import SensorConfig
from whowhere_tools.ros.convert.tf import BASE_NAMES, FrameTree
from whowhere_tools.ros.convert.tf_edges import updates

# A camera this near the origin of a tree's topmost frame is on its own housing, not above a floor.
_HOUSING_M = 0.1


class Mounts:
    def __init__(
        self,
        tree: FrameTree,
        sensors: Mapping[str, tuple[SensorKind, str]],
        setups: Mapping[str, SensorConfig],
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
        self._has_odometry = self.tf_odometry is not None
        self._on_this_robot: set[tuple[str, str]] = set()
        self.base = tree.base(self.tf_odometry[1] if self.tf_odometry else tree.chain(anchor)[-1], anchor)
        if not (self.tf_odometry or self.base.startswith("base") or self.base.endswith(BASE_NAMES)):
            # The topmost frame is only a guess at the floor.
            lead = tree.lookup(self.base, frame)
            is_housing = kind is not SensorKind.LASER and lead and abs(lead.z) < _HOUSING_M
            if self.base == frame or is_housing or self._given:
                self.base = ""

    def use_odometry_topic(self, first: Message | None) -> None:
        """Take poses from a topic, given by its first message, or from nowhere."""
        self.tf_odometry, self._has_odometry = None, first is not None
        if first and self._tree.lookup(self.base, _child(first)) is None:
            self.base = _child(first)

    def set_frame(self, sensor: str, frame: str) -> None:
        """Add a sensor that shares another's topic, or give a sensor another frame."""
        self._frames[sensor] = frame

    def knows(self, frame: str) -> bool:
        return frame in self._tree

    def of(self, sensor: str) -> Transform | None:
        """The rig file's; else tf's; else by way of a sensor that the rig file places."""
        return self._given.get(sensor) or self.of_frame(self._frames[sensor])

    def of_frame(self, frame: str) -> Transform | None:
        if self.base and (mount := self._rigid(self.base, frame)):
            return mount
        for other, mount in self._given.items():
            if frame and (step := self._rigid(self._frames[other], frame)):
                return mount @ step
        return None

    def faults_of(self, sensor: str) -> tuple[Fault, ...]:
        """Return what is wrong with the tf that places a sensor. With no odometry, the base's counts too."""
        if not self._tree.has_faults or sensor in self._given:
            return ()
        above_base = self._tree.chain(self.base) if self._has_odometry else []
        return self._tree.faults(
            frame for frame in self._tree.chain(self._frames[sensor]) if frame not in above_base
        )

    def take_tf(self, heard: RosMessage) -> Iterator[Pose | Fault]:
        """Yield each pose in a message, and the fault of each invalid edge that no sensor depends on."""
        for update in updates(heard):
            if fault := update.fault():
                self._tree.update(update)
                used = (self.base, *self._frames.values())
                if not any(update.child in self._tree.chain(frame) for frame in used):
                    yield fault
            elif (update.parent, update.child) == self.tf_odometry and not update.is_static:
                self._tree.note_valid(update)
                yield from self._pose(update.stamp_ns, update.parent, update.child, update.transform)
            else:
                self._tree.update(update)

    def take_odometry(self, message: Message) -> Iterator[Pose]:
        pose = messages.transform(message.pose.pose.position, message.pose.pose.orientation)
        frame = messages.frame_name(message.header.frame_id) or "odom"
        return self._pose(messages.stamp_ns(message), frame, _child(message), pose)

    def _rigid(self, parent: str, child: str) -> Transform | None:
        """Look a frame up, unless it belongs to another robot or to the world."""
        found = self._tree.lookup(parent, child)
        if found and (parent, child) not in self._on_this_robot:
            if not self._tree.are_on_one_robot(parent, child):
                return None
            self._on_this_robot.add((parent, child))
        return found

    def _pose(self, stamp_ns: int, frame: str, child: str, transform: Transform) -> Iterator[Pose]:
        if base := self._rigid(child, self.base):
            body = transform if child == self.base else transform @ base
            faults = self._tree.faults(self._tree.chain(self.base)) if self._tree.has_faults else ()
            yield Pose(stamp_ns, body, frame, self._tree.lookup(MAP_FRAME, frame), faults)


def _child(odometry: Message) -> str:
    return messages.frame_name(odometry.child_frame_id) or "base_link"
