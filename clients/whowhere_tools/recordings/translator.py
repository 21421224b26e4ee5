"""From one robot's ROS messages to readings, with poses, and calibrations whenever they change."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere.lens import Intrinsics
from whowhere.readings import MAP_FRAME, Calibration, Pose, Reading, SensorKind
from whowhere.results import Problem
from whowhere_tools.recordings import messages, topics
from whowhere_tools.recordings.messages import Message
from whowhere_tools.recordings.tf import FrameTree
from whowhere_tools.recordings.topics import Topic


def _edges(tf: Message) -> Iterator[tuple[str, str, Transform, int]]:
    for each in tf.transforms:
        parent, child = messages.frame_name(each.header.frame_id), messages.frame_name(each.child_frame_id)
        yield (
            parent,
            child,
            messages.transform(each.transform.translation, each.transform.rotation),
            messages.stamp_ns(each),
        )


class Translator:
    """Set it up with `survey` and the `use_` methods; then `opening` comes before any `translate`."""

    def __init__(self, sensors: Mapping[Topic, SensorKind]) -> None:
        self.odometry_source: str | None = None
        self._sensors = {topic.name: topic for topic in sensors}
        self._kinds = {topic.name: kind for topic, kind in sensors.items()}
        self._tree = FrameTree()
        self._base = ""
        self._tf_odometry: tuple[str, str] | None = None
        self._first_infos: dict[str, tuple[str, Message]] = {}
        self._intrinsics: dict[str, Intrinsics | None] = {}
        self._sent: dict[str, Calibration] = {}

    @property
    def topics(self) -> list[str]:
        """Those it needs, besides tf."""
        odometry = [self.odometry_source] if self.odometry_source and not self._tf_odometry else []
        return [*self._kinds, *odometry, *(name for name, _ in self._first_infos.values())]

    def survey(self, early_tf: Iterable[tuple[str, Message]], lead: Topic) -> None:
        """Learn the tree ahead of time, since the first scans often come before the first transforms."""
        moving = set()
        for name, message in early_tf:
            for parent, child, transform, _ in _edges(message):
                if child not in self._tree:
                    self._tree.set(parent, child, transform)
                if not name.endswith("static"):
                    moving.add(child)
        anchor = lead.frame if lead.frame in self._tree or "base_link" not in self._tree else "base_link"
        self._tf_odometry = self._tree.odometry_edge(anchor, moving)
        self.odometry_source = "tf" if self._tf_odometry else None
        self._base = self._tree.base(
            self._tf_odometry[1] if self._tf_odometry else self._tree.chain(anchor)[-1]
        )
        # A lone frame says nothing of where the floor is.
        if self._base == lead.frame and not self._base.startswith("base") and not self._tf_odometry:
            self._base = ""

    def use_odometry(self, first: tuple[str, Message] | None) -> None:
        """Take poses from a topic, given with its first message, or from nowhere."""
        self._tf_odometry, self.odometry_source = None, first[0] if first else None
        if first and self._tree.lookup(self._base, _odometry_child(first[1])) is None:
            self._base = _odometry_child(first[1])

    def use_camera_info(self, camera: Topic, name: str, first: Message) -> None:
        self._first_infos[camera.name] = name, first

    def opening(self) -> Iterator[Reading | Problem]:
        for camera, (name, message) in self._first_infos.items():
            try:
                self._take_camera_info(camera, message)
            except InvalidInputError as error:
                yield Problem(name, 0, str(error))
        for name in self._sensors:
            yield from self._calibration_if_changed(name, 0)

    def translate(self, name: str, message: Message) -> Iterator[Reading]:
        if kind := self._kinds.get(name):
            reading = (
                messages.scan(message, name)
                if kind is SensorKind.LASER
                else messages.frame(message, kind, name)
            )
            yield from self._calibration_if_changed(name, reading.stamp_ns)
            yield reading
        elif message.__msgtype__ == topics.ODOMETRY:
            pose = messages.transform(message.pose.pose.position, message.pose.pose.orientation)
            frame = messages.frame_name(message.header.frame_id) or "odom"
            yield from self._pose(frame, _odometry_child(message), pose, messages.stamp_ns(message))
        elif message.__msgtype__ == topics.CAMERA_INFO:
            for camera, (info, _) in self._first_infos.items():
                if info == name:
                    self._take_camera_info(camera, message)
        else:
            for parent, child, transform, stamp_ns in _edges(message):
                if (parent, child) == self._tf_odometry:
                    yield from self._pose(parent, child, transform, stamp_ns)
                else:
                    self._tree.set(parent, child, transform)

    def _take_camera_info(self, camera: str, message: Message) -> None:
        self._intrinsics[camera] = messages.intrinsics(message, rectified="_rect" in camera)

    def _pose(self, frame: str, child: str, transform: Transform, stamp_ns: int) -> Iterator[Pose]:
        if base := self._tree.lookup(child, self._base):
            yield Pose(stamp_ns, transform @ base, frame, self._tree.lookup(MAP_FRAME, frame))

    def _calibration_if_changed(self, name: str, stamp_ns: int) -> Iterator[Calibration]:
        topic = self._sensors[name]
        mount = self._tree.lookup(self._base, topic.frame) if self._base else None
        calibration = Calibration(name, self._kinds[name], mount, self._intrinsics.get(name), topic.frame)
        if calibration != self._sent.get(name):
            self._sent[name] = calibration
            yield replace(calibration, stamp_ns=stamp_ns)


def _odometry_child(message: Message) -> str:
    return messages.frame_name(message.child_frame_id) or "base_link"
