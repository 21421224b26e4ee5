"""Turns one robot's ROS messages into readings: scans, images, poses and calibrations."""

from collections.abc import Callable, Iterable, Iterator, Mapping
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
from whowhere_tools.ros.convert.lidars import POINT_CLOUD, Lidars
from whowhere_tools.ros.convert.mounts import Mounts
from whowhere_tools.ros.convert.sensor_config import RigFile, SensorConfig
from whowhere_tools.ros.convert.shared_topics import SharedTopic, topic_of
from whowhere_tools.ros.convert.tf import FrameTree

# This stands in place of a topic's name when the odometry comes from tf.
_TF = "tf"


class Translator:
    """Converts a stream of ROS messages, and sends a sensor's calibration again whenever it changes.

    It is set up from each topic's first message and from the tf tree as far as that is known. Call `start`
    once, and then `translate` with each message of `topics` and of tf, in the order of arrival.
    """

    def __init__(
        self,
        first_messages: Mapping[str, RosMessage],
        tree: FrameTree,
        choices: topics.Choices,
        rig: RigFile,
        awaited_camera: str | None = None,
    ) -> None:
        """`awaited_camera` is the colour topic of the robot's first camera, if that has not started yet."""
        self._first_messages, self._awaited_camera = first_messages, awaited_camera
        available = topics.describe(first_messages)
        chosen = topics.choose_sensors(available, choices)
        self.sensors = {topic.name: kind for topic, kind in chosen.items()}
        """The kind of each laser and camera topic that is used, with the primary sensor first."""
        self._configs = rig.sensor_configs(self.sensors)
        self._cameras = _cameras_of_companions(chosen, self._configs, has_more=bool(awaited_camera))

        kinds_and_frames = {
            topic.name: (kind, self._configs[topic.name].frame_id or topic.frame_id)
            for topic, kind in chosen.items()
        }
        self.mounts = Mounts(tree, kinds_and_frames, self._configs)
        self._lidars = Lidars(self.mounts)
        self._shared_topics = {
            name: SharedTopic(name, kind, frame_id, self.mounts)
            for name, (kind, frame_id) in kinds_and_frames.items()
        }

        self.odometry = _TF if self.mounts.tf_odometry else None
        """Where the poses come from: "tf", a topic, or None."""
        wanted = next(iter(topics.chosen(choices, SensorKind.ODOMETRY)), None)
        if wanted or not self.odometry:
            topic = topics.choose(available, SensorKind.ODOMETRY, wanted)
            self.odometry = topic.name if topic else None
            self.mounts.use_odometry_topic(first_messages[topic.name].message if topic else None)
        if self.odometry:
            self._configs |= rig.sensor_configs({self.odometry: SensorKind.ODOMETRY})
        self.clocks = Clocks(self._configs, first_messages, primary=next(iter(self.sensors)))

        # Each camera takes its intrinsics from a camera_info topic, unless the rig file gives them.
        self._info_topics = {
            topic.name: info_topic
            for topic, kind in chosen.items()
            if kind in CAMERAS
            and not (self._configs[topic.name].intrinsics or self._configs[topic.name].field_of_view_deg)
            and (info_topic := topics.camera_info_for(topic, available))
        }
        self._intrinsics: dict[str, Intrinsics | None] = {}
        self._intrinsics_faults: dict[str, Fault] = {}
        # Once a camera has had a camera_info with its own frame_id, it ignores those with any other.
        self._has_matching_info: set[str] = set()
        self._sent_calibrations: dict[str, Calibration] = {}

        self._initial_problems = list(topics.ambiguous_images(available, chosen, choices))
        self._initial_problems += [
            Problem(name, 0, "the rig file has a section for this topic, but it has no messages")
            for name in rig.sections
            if name.startswith("/") and name not in first_messages and name[1:] not in first_messages
        ]

    @property
    def topics(self) -> set[str]:
        """Return the topics whose messages it needs, besides those of tf."""
        return {*self.sensors, self.odometry or _TF, *self._info_topics.values()} - {_TF}

    @property
    def unused(self) -> list[str]:
        """Return the other topics that the user could choose."""
        available = topics.describe(self._first_messages)
        return sorted({topic.name for topic in available if topic.type != topics.CAMERA_INFO} - self.topics)

    @property
    def kinds_with_several(self) -> set[SensorKind]:
        """Return the kinds of which the robot has several sensors, whether they are in use or not."""
        return topics.kinds_with_several(topics.describe(self._first_messages))

    @property
    def summary(self) -> str:
        """Return one line that says where each sensor's readings come from."""
        chosen = [f"{kind} from {name}" for name, kind in self.sensors.items()]
        return ", ".join([*chosen, f"odometry from {self.odometry or 'nowhere'}"])

    def start(self) -> Iterator[Reading | Problem]:
        """Yield the problems of the set-up, and each sensor's first calibration."""
        yield from self._initial_problems
        yield from self.clocks.zero_stamp_problems()
        # The gateway's first camera is the one that is announced first, so this holds that place.
        if self._awaited_camera:
            yield Calibration(self._awaited_camera, SensorKind.COLOR)
        for sensor in self.sensors:
            self._set_intrinsics(sensor, partial(self._initial_intrinsics, sensor))
            yield from self._calibration_if_changed(sensor, 0)

    def translate(self, received: RosMessage) -> Iterator[Reading | Problem]:
        """Yield the readings that one message gives. A message that cannot be used gives a problem."""
        topic, arrived_ns, message = received
        try:
            if topic in self.sensors:
                yield from self._on_scan_or_image(received)
            elif message.__msgtype__ == topics.CAMERA_INFO:
                self._on_camera_info(received)
            elif message.__msgtype__ == topics.ODOMETRY:
                yield from self._on_poses(self.mounts.on_odometry(message), received)
            else:
                yield from self._on_poses(self.mounts.on_tf(received), received)
        except InvalidInputError as error:
            yield Problem(topic, arrived_ns, str(error))

    def _on_scan_or_image(self, received: RosMessage) -> Iterator[Reading | Problem]:
        topic, arrived_ns, message = received
        frame_id = self._configs[topic].frame_id or topics.frame_id_of(received)
        if sensor := self._shared_topics[topic].sensor(frame_id, arrived_ns):
            stamp_ns = self.clocks.stamp_ns(topic, messages.stamp_ns(message), arrived_ns)
            reading = self._reading(sensor, stamp_ns, message)
            yield from self._calibration_if_changed(sensor, stamp_ns)
            yield from self.clocks.check_skew(topic, stamp_ns)
            yield reading

    def _on_camera_info(self, received: RosMessage) -> None:
        for camera, info_topic in self._info_topics.items():
            if info_topic != received.topic:
                continue
            if topics.frame_id_of(received) == self._shared_topics[camera].frame_ids[camera]:
                self._has_matching_info.add(camera)
            elif camera in self._has_matching_info:
                continue
            read = partial(messages.intrinsics, received.message, rectified=_is_rectified(camera))
            self._set_intrinsics(camera, read)

    def _on_poses(self, items: Iterable[Pose | Fault], received: RosMessage) -> Iterator[Pose | Problem]:
        """Correct the stamps of the poses in a tf or odometry message, and report its faults."""
        for item in items:
            if isinstance(item, Pose):
                assert self.odometry
                stamp_ns = self.clocks.stamp_ns(self.odometry, item.stamp_ns, received.arrived_ns)
                yield from self.clocks.check_skew(self.odometry, stamp_ns)
                yield item if stamp_ns == item.stamp_ns else replace(item, stamp_ns=stamp_ns)
            else:
                yield Problem(received.topic, received.arrived_ns, item.text, item.code)

    def _reading(self, sensor: str, stamp_ns: int, message: Message) -> Scan | Frame:
        if message.__msgtype__ == POINT_CLOUD:
            return self._lidars.scan(message, stamp_ns, sensor)
        if self.sensors[topic_of(sensor)] is SensorKind.LASER:
            return messages.scan(message, stamp_ns, sensor)
        return Frame(stamp_ns, self._image(sensor, message), self.sensors[sensor], sensor)

    def _image(self, camera: str, message: Message) -> Image:
        # It is imported here, so that a robot with only lasers does not wait for OpenCV to load.
        from whowhere_tools.ros.convert import encodings

        image = encodings.image(message, self.sensors[camera])
        metres_per_count = realsense.metres_per_count(camera, self._first_messages)
        return self._configs[camera].in_units(image, self.sensors[camera], metres_per_count)

    def _set_intrinsics(self, sensor: str, read: Callable[[], Intrinsics | None]) -> None:
        """Store what `read` returns. If it refuses the calibration, store that as the sensor's fault."""
        try:
            self._intrinsics[sensor] = read()
            self._intrinsics_faults.pop(sensor, None)
        except InvalidInputError as error:
            self._intrinsics[sensor] = None
            self._intrinsics_faults[sensor] = Fault(FaultCode.BAD_INTRINSICS, str(error))

    def _initial_intrinsics(self, sensor: str) -> Intrinsics | None:
        config = self._configs[sensor]
        if sensor in self._info_topics:
            first_info = self._first_messages[self._info_topics[sensor]].message
            return messages.intrinsics(first_info, rectified=_is_rectified(sensor))
        if config.field_of_view_deg and self.sensors[sensor] in CAMERAS:
            return config.pinhole(*self._image(sensor, self._first_messages[sensor].message).size())
        return config.rectified if _is_rectified(sensor) else config.intrinsics

    def _calibration_if_changed(self, sensor: str, stamp_ns: int) -> Iterator[Calibration]:
        topic = topic_of(sensor)
        shared = self._shared_topics[topic]
        own_faults = shared.fault, self._intrinsics_faults.get(sensor)
        faults = self.mounts.faults_of(sensor) + tuple(filter(None, own_faults))
        mount, intrinsics = self.mounts.of_sensor(sensor), self._intrinsics.get(sensor)
        frame_id = shared.frame_ids[sensor]
        sent = self._sent_calibrations.get(sensor)
        current = mount, intrinsics, frame_id, faults
        if not sent or (sent.mount, sent.intrinsics, sent.frame, sent.faults) != current:
            calibration = Calibration(
                sensor,
                self.sensors[topic],
                mount,
                intrinsics,
                frame_id,
                stamp_ns,
                faults,
                self._cameras.get(sensor, ""),
            )
            self._sent_calibrations[sensor] = calibration
            yield calibration


def _cameras_of_companions(
    chosen: Mapping[topics.Topic, SensorKind], configs: Mapping[str, SensorConfig], *, has_more: bool
) -> dict[str, str]:
    """Return the colour topic of each depth or thermal topic, where the rig file or the topics tell it.

    The gateway pairs the others by their mounts. A robot with one camera needs none of this. `has_more` says
    that it has a camera besides the chosen ones.
    """
    colors = [topic for topic, kind in chosen.items() if kind is SensorKind.COLOR]
    color_names = {color.name.lstrip("/"): color.name for color in colors}
    cameras: dict[str, str] = {}
    for kind in (SensorKind.DEPTH, SensorKind.THERMAL):
        companions = [topic for topic in chosen if chosen[topic] is kind]
        given = {topic.name: name.lstrip("/") for topic in companions if (name := configs[topic.name].camera)}
        for name, camera in given.items():
            if rivals := [other for other in given if other != name and given[other] == camera]:
                raise InvalidInputError(
                    f"the rig file gives the camera /{camera} two {kind} topics, {name} and {rivals[0]}"
                )
            # A colour topic that is not in use leaves its companion a camera of its own, under that name.
            cameras[name] = color_names.get(camera, f"/{camera}")
        taken = {cameras[name] for name in given}
        for topic in companions if has_more or len(colors) > 1 or len(companions) > 1 else ():
            color = topics.color_topic_of(topic, colors)
            if color and topic.name not in cameras and color.name not in taken:
                cameras[topic.name] = color.name
                taken.add(color.name)
    return cameras


def _is_rectified(topic: str) -> bool:
    return "_rect" in topic
