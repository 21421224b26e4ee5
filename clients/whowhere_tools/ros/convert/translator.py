"""From one robot's ROS messages to readings, with poses, and calibrations whenever they change."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from whowhere.errors import InvalidInputError
from whowhere.faults import Fault, FaultCode
from whowhere.images import Image
from whowhere.lens import Intrinsics
from whowhere.readings import CAMERAS, Calibration, Frame, Pose, Reading, Scan, SensorKind
from whowhere.results import Problem
from whowhere_tools.ros.convert import messages, realsense, topics
from whowhere_tools.ros.convert.clocks import Clocks
from whowhere_tools.ros.convert.codecs import Message, RosMessage
from whowhere_tools.ros.convert.mounts import Mounts
from whowhere_tools.ros.convert.sensor_config import RigFile
from whowhere_tools.ros.convert.shared_topics import SharedTopic, topic_of
from whowhere_tools.ros.convert.tf import FrameTree

_TF = "tf"


class Translator:
    """It is set up from each topic's first message and the early tf tree. `opening` precedes `translate`."""

    def __init__(
        self, first: Mapping[str, RosMessage], tree: FrameTree, choices: topics.Choices, rig: RigFile
    ) -> None:
        self._first, found = first, topics.described(first)
        chosen = topics.choose_sensors(found, choices)
        self.sensors = {topic.name: kind for topic, kind in chosen.items()}
        self._setups = rig.setups(self.sensors)
        frames = {topic.name: self._setups[topic.name].frame or topic.frame for topic in chosen}
        self.mounts = Mounts(
            tree, {name: (kind, frames[name]) for name, kind in self.sensors.items()}, self._setups
        )
        self._shared = {
            name: SharedTopic(name, kind, frames[name], self.mounts) for name, kind in self.sensors.items()
        }

        self.odometry = _TF if self.mounts.tf_odometry else None
        wanted = next(iter(topics.chosen(choices, SensorKind.ODOMETRY)), None)
        if wanted or not self.odometry:
            topic = topics.choose(found, SensorKind.ODOMETRY, wanted)
            self.odometry = topic.name if topic else None
            self.mounts.use_odometry_topic(first[topic.name].message if topic else None)
        if self.odometry:
            self._setups |= rig.setups({self.odometry: SensorKind.ODOMETRY})
        self.clocks = Clocks(self._setups, first, lead=next(iter(self.sensors)))

        self._infos = {
            topic.name: info
            for topic, kind in chosen.items()
            if kind in CAMERAS
            and not (self._setups[topic.name].intrinsics or self._setups[topic.name].field_of_view_deg)
            and (info := topics.camera_info_for(topic, found))
        }
        self._intrinsics: dict[str, Intrinsics | None] = {}
        self._lens_faults: dict[str, Fault] = {}
        # The cameras for which a camera_info in their own frame has come. They take no other.
        self._matched: set[str] = set()
        self._sent: dict[str, Calibration] = {}
        self._remarks = list(topics.undecided(found, chosen, choices))
        self._remarks += [
            Problem(name, 0, "the rig file has a section for this topic, but it has no messages")
            for name in rig.sections
            if name.startswith("/") and name not in first and name[1:] not in first
        ]

    @property
    def topics(self) -> set[str]:
        """Those it needs, besides tf."""
        return {*self.sensors, self.odometry or _TF, *self._infos.values()} - {_TF}

    @property
    def unused(self) -> list[str]:
        """The other topics that could be chosen."""
        others = (each for each in topics.described(self._first) if each.type != topics.CAMERA_INFO)
        return sorted({each.name for each in others} - self.topics)

    @property
    def summary(self) -> str:
        chosen = [f"{kind} from {name}" for name, kind in self.sensors.items()]
        return ", ".join([*chosen, f"odometry from {self.odometry or 'nowhere'}"])

    def opening(self) -> Iterator[Reading | Problem]:
        yield from self._remarks
        yield from self.clocks.opening()
        for name in self.sensors:
            self._set_lens(name, partial(self._first_lens, name))
            yield from self._calibration_if_changed(name, 0)

    def translate(self, heard: RosMessage) -> Iterator[Reading | Problem]:
        name, arrived_ns, message = heard
        try:
            if name in self.sensors:
                yield from self._take_reading(heard)
            elif message.__msgtype__ == topics.CAMERA_INFO:
                self._take_camera_info(heard)
            else:
                is_odometry = message.__msgtype__ == topics.ODOMETRY
                for item in self.mounts.take_odometry(message) if is_odometry else self.mounts.take_tf(heard):
                    if isinstance(item, Pose):
                        yield from self._timed(item, arrived_ns)
                    else:
                        yield Problem(name, arrived_ns, item.text, item.code)
        except InvalidInputError as error:
            yield Problem(name, arrived_ns, str(error))

    def _take_reading(self, heard: RosMessage) -> Iterator[Reading | Problem]:
        topic, arrived_ns, message = heard
        frame = self._setups[topic].frame or topics.frame_of(heard)
        if sensor := self._shared[topic].sensor(frame, arrived_ns):
            stamp_ns = self.clocks.stamp_ns(topic, messages.stamp_ns(message), arrived_ns)
            reading = self._reading(sensor, stamp_ns, message)
            yield from self._calibration_if_changed(sensor, stamp_ns)
            yield from self.clocks.complaint(topic, stamp_ns)
            yield reading

    def _take_camera_info(self, heard: RosMessage) -> None:
        for camera in (camera for camera, info in self._infos.items() if info == heard.topic):
            if topics.frame_of(heard) == self._shared[camera].frames[camera]:
                self._matched.add(camera)
            elif camera in self._matched:
                continue
            self._set_lens(
                camera, partial(messages.intrinsics, heard.message, rectified=_is_rectified(camera))
            )

    def _set_lens(self, camera: str, read: Callable[[], Intrinsics | None]) -> None:
        try:
            self._intrinsics[camera] = read()
            self._lens_faults.pop(camera, None)
        except InvalidInputError as error:
            self._intrinsics[camera] = None
            self._lens_faults[camera] = Fault(FaultCode.BAD_INTRINSICS, str(error))

    def _timed(self, pose: Pose, arrived_ns: int) -> Iterator[Pose | Problem]:
        assert self.odometry
        stamp_ns = self.clocks.stamp_ns(self.odometry, pose.stamp_ns, arrived_ns)
        yield from self.clocks.complaint(self.odometry, stamp_ns)
        yield pose if stamp_ns == pose.stamp_ns else replace(pose, stamp_ns=stamp_ns)

    def _reading(self, name: str, stamp_ns: int, message: Message) -> Scan | Frame:
        if self.sensors[topic_of(name)] is SensorKind.LASER:
            return messages.scan(message, stamp_ns, name)
        return Frame(stamp_ns, self._image(name, message), self.sensors[name], name)

    def _image(self, name: str, message: Message) -> Image:
        # Here, so that a robot with only lasers does not wait for OpenCV.
        from whowhere_tools.ros.convert import encodings

        image = encodings.image(message, self.sensors[name])
        unit = realsense.metres_per_count(name, self._first)
        return self._setups[name].in_units(image, self.sensors[name], unit)

    def _first_lens(self, name: str) -> Intrinsics | None:
        setup = self._setups[name]
        if name in self._infos:
            return messages.intrinsics(self._first[self._infos[name]].message, rectified=_is_rectified(name))
        if setup.field_of_view_deg and self.sensors[name] in CAMERAS:
            return setup.pinhole(*self._image(name, self._first[name].message).size())
        return setup.rectified if _is_rectified(name) else setup.intrinsics

    def _calibration_if_changed(self, name: str, stamp_ns: int) -> Iterator[Calibration]:
        shared, sent = self._shared[topic_of(name)], self._sent.get(name)
        faults = self.mounts.faults_of(name) + tuple(
            filter(None, (shared.fault, self._lens_faults.get(name)))
        )
        mount, intrinsics, frame = self.mounts.of(name), self._intrinsics.get(name), shared.frames[name]
        if not sent or (sent.mount, sent.intrinsics, sent.frame, sent.faults) != (
            mount,
            intrinsics,
            frame,
            faults,
        ):
            kind = self.sensors[topic_of(name)]
            self._sent[name] = Calibration(name, kind, mount, intrinsics, frame, stamp_ns, faults)
            yield self._sent[name]


def _is_rectified(topic: str) -> bool:
    return "_rect" in topic
