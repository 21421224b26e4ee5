"""Finds the robot's base frame, its poses, and each sensor's mount, from tf, odometry and the rig file."""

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

# If a camera is less than this above or below tf's root frame, that frame is its housing and not the floor.
_HOUSING_HEIGHT_M = 0.1


class Mounts:
    """Keeps one robot's tf tree up to date, and places its base and its sensors by it.

    A mount is a sensor's pose in the base frame. `sensors` holds the kind and the frame_id of each sensor,
    with the primary sensor first. `tree` is copied, so a recording can be read again from the same state.
    """

    def __init__(
        self,
        tree: FrameTree,
        sensors: Mapping[str, tuple[SensorKind, str]],
        configs: Mapping[str, SensorConfig],
    ) -> None:
        self._tree = tree = copy.deepcopy(tree)
        self._frame_ids = {name: frame_id for name, (_, frame_id) in sensors.items()}
        self._configured_mounts = {
            name: mount for name, (kind, _) in sensors.items() if (mount := configs[name].mount(kind))
        }
        self._pairs_on_this_robot: set[tuple[str, str]] = set()

        # The search for odometry and base starts at the primary sensor or, if tf lacks it, at a usual base.
        kind, frame_id = next(iter(sensors.values()))
        anchor = next((each for each in (frame_id, *reversed(BASE_NAMES)) if each in tree), frame_id)
        self.tf_odometry = tree.odometry_edge(anchor)
        """The parent and the child of the tf edge that gives the poses, if tf gives them."""
        self._has_odometry = self.tf_odometry is not None
        robot_root = self.tf_odometry[1] if self.tf_odometry else tree.chain(anchor)[-1]
        self.base = tree.base(robot_root, anchor)
        """The frame_id of the robot's base, which is on the floor. It is empty if tf has no such frame."""
        # A sensor's own frame, such as TurtleBot's "base_scan", is no base, however its name begins.
        has_base_name = self.base == "base" or (self.base.startswith("base") and self.base != frame_id)
        self.base_is_a_guess = not (self.tf_odometry or has_base_name or self.base.endswith(BASE_NAMES))
        if self.base_is_a_guess:
            # That tf's root frame is on the floor is only a guess. Drop it if anything speaks against it.
            mount = tree.lookup(self.base, frame_id)
            is_housing = kind is not SensorKind.LASER and mount and abs(mount.z) < _HOUSING_HEIGHT_M
            if self.base == frame_id or is_housing or self._configured_mounts:
                self.base = ""

    def use_odometry_topic(self, first_message: Message | None) -> None:
        """Take the poses from the topic of this `Odometry` message and not from tf. None means no poses."""
        self.tf_odometry, self._has_odometry = None, first_message is not None
        if first_message and self._tree.lookup(self.base, _child_frame_id(first_message)) is None:
            self.base = _child_frame_id(first_message)

    def set_frame_id(self, sensor: str, frame_id: str) -> None:
        """Add a sensor that shares another's topic, or move a sensor to another frame."""
        self._frame_ids[sensor] = frame_id

    @property
    def tree(self) -> FrameTree:
        return self._tree

    def is_in_tf(self, frame_id: str) -> bool:
        return frame_id in self._tree

    def of_sensor(self, sensor: str) -> Transform | None:
        """Return a sensor's mount, if it is known. The rig file wins over tf."""
        return self._configured_mounts.get(sensor) or self.of_frame(self._frame_ids[sensor])

    def of_frame(self, frame_id: str) -> Transform | None:
        """Return a frame's pose in the base frame: by tf, or through a sensor that the rig file places."""
        if self.base and (mount := self._lookup_on_robot(self.base, frame_id)):
            return mount
        for other, mount in self._configured_mounts.items():
            if frame_id and (offset := self._lookup_on_robot(self._frame_ids[other], frame_id)):
                return mount @ offset
        return None

    def faults_of(self, sensor: str) -> tuple[Fault, ...]:
        """Return the faults of the tf edges that place a sensor.

        The poses carry the faults of the edges above the base, so those count here only with no odometry.
        """
        if not self._tree.has_faults or sensor in self._configured_mounts:
            return ()
        above_base = self._tree.chain(self.base) if self._has_odometry else []
        chain = self._tree.chain(self._frame_ids[sensor])
        return self._tree.faults(frame_id for frame_id in chain if frame_id not in above_base)

    def on_tf(self, tf: RosMessage) -> Iterator[Pose | Fault]:
        """Apply a tf message. Yield each pose in it, and the fault of each invalid edge that nothing uses."""
        for update in updates(tf):
            if fault := update.fault():
                self._tree.update(update)
                used = (self.base, *self._frame_ids.values())
                if not any(update.child in self._tree.chain(frame_id) for frame_id in used):
                    yield fault
            elif (update.parent, update.child) == self.tf_odometry and not update.is_static:
                self._tree.note_valid(update)
                yield from self._base_pose(update.stamp_ns, update.parent, update.child, update.transform)
            else:
                self._tree.update(update)

    def on_odometry(self, message: Message) -> Iterator[Pose]:
        """Yield the pose of the base that an `Odometry` message gives, if tf joins its child to the base."""
        pose = messages.transform(message.pose.pose.position, message.pose.pose.orientation)
        frame_id = messages.plain_frame_id(message.header.frame_id) or "odom"
        return self._base_pose(messages.stamp_ns(message), frame_id, _child_frame_id(message), pose)

    def _lookup_on_robot(self, parent: str, child: str) -> Transform | None:
        """Return the pose of `child` in `parent`, unless one belongs to another robot or to the world."""
        transform = self._tree.lookup(parent, child)
        if transform and (parent, child) not in self._pairs_on_this_robot:
            if not self._tree.are_on_one_robot(parent, child):
                return None
            self._pairs_on_this_robot.add((parent, child))
        return transform

    def _base_pose(self, stamp_ns: int, odom: str, child: str, child_in_odom: Transform) -> Iterator[Pose]:
        """Yield the pose of the base in the frame `odom`, given that of another frame on the robot."""
        if base_in_child := self._lookup_on_robot(child, self.base):
            base_in_odom = child_in_odom if child == self.base else child_in_odom @ base_in_child
            faults = self._tree.faults(self._tree.chain(self.base)) if self._tree.has_faults else ()
            yield Pose(stamp_ns, base_in_odom, odom, self._in_map(odom), faults)

    def _in_map(self, odom: str) -> Transform | None:
        """Return the pose of a frame in "map" or, failing that, in a map above it such as "robot1/map"."""
        if pose := self._tree.lookup(MAP_FRAME, odom):
            return pose
        prefixed = [
            each for each in self._tree.chain(odom) if each.endswith((f"/{MAP_FRAME}", f"_{MAP_FRAME}"))
        ]
        return self._tree.lookup(prefixed[0], odom) if prefixed else None


def _child_frame_id(odometry: Message) -> str:
    return messages.plain_frame_id(odometry.child_frame_id) or "base_link"
