"""ROS 1 and ROS 2 bags, read with no ROS installed."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_typestore

from whowhere.errors import InvalidInputError, WhowhereError
from whowhere.readings import CAMERAS, Reading, SensorKind
from whowhere.results import Problem
from whowhere_tools.recordings import messages, topics
from whowhere_tools.recordings.messages import Message
from whowhere_tools.recordings.topics import Topic
from whowhere_tools.recordings.translator import Translator

# How long after the first scan or frame the tf tree must be complete.
_TF_SURVEY_NS = 10 * 10**9


class Bag:
    def __init__(self, path: Path, wanted: topics.Choices) -> None:
        self._path = path
        with self._opened() as reader:
            first = dict(
                _first_messages(reader, (topics.SCAN, topics.ODOMETRY, topics.CAMERA_INFO, *topics.IMAGES))
            )
            found = [_described(name, message) for name, (_, message) in first.items()]
            infos = {topic.name: topic.frame for topic in found if topic.type == topics.CAMERA_INFO}
            found = [topic for topic in found if topic.name not in infos]
            sensors = topics.choose_sensors(found, wanted)
            lasers = [topic for topic, kind in sensors.items() if kind is SensorKind.LASER]
            leads = lasers or [topic for topic, kind in sensors.items() if kind is SensorKind.COLOR]
            if not leads:
                types = (
                    ", ".join(sorted({connection.msgtype for connection in reader.connections})) or "nothing"
                )
                raise InvalidInputError(
                    f"{path} has no LaserScan and no colour image to use; it holds {types}"
                )

            lead = leads[0]
            self._translator = Translator(sensors)
            tf_topics = [
                name for name, info in reader.topics.items() if info.msgtype in topics.TF and _is_tf(name)
            ]
            early_tf = _messages(reader, tf_topics, first[lead.name][0] + _TF_SURVEY_NS) if tf_topics else ()
            self._translator.survey(((name, message) for name, _, message in early_tf if message), lead)
            odometry = next(iter(topics.chosen(wanted, SensorKind.ODOMETRY)), None)
            if odometry or not self._translator.odometry_source:
                topic = topics.choose(found, SensorKind.ODOMETRY, odometry)
                self._translator.use_odometry(topic and (topic.name, first[topic.name][1]))
            for topic, kind in sensors.items():
                if kind in CAMERAS and (info := topics.camera_info_for(topic, infos)):
                    self._translator.use_camera_info(topic, info, first[info][1])

            self._topics = [*tf_topics, *self._translator.topics]
            self.kinds = tuple(sensors.values())
            self.result_count = sum(reader.topics[topic.name].msgcount for topic in leads)
            self.seconds = reader.duration / 1e9
            chosen = [f"{kind} from {topic.name}" for topic, kind in sensors.items()]
            self.summary = ", ".join(
                [*chosen, f"odometry from {self._translator.odometry_source or 'nowhere'}"]
            )

    def readings(self) -> Iterator[Reading | Problem]:
        translator = copy.deepcopy(self._translator)
        yield from translator.opening()
        with self._opened() as reader:
            for name, recorded_ns, message in _messages(reader, self._topics):
                try:
                    if message is None:
                        raise InvalidInputError("the message is damaged")
                    yield from translator.translate(name, message)
                except InvalidInputError as error:
                    yield Problem(name, recorded_ns, str(error))

    @contextmanager
    def _opened(self) -> Iterator[AnyReader]:
        try:
            # Bags from before ROS 2 Iron carry no message definitions.
            with AnyReader([self._path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
                yield reader
        except WhowhereError:
            raise
        # On a damaged file, rosbags lets out whatever its parsers and decompressors raise.
        except Exception as error:
            cause = (
                " ".join(str(error).split())
                or "its index disagrees with its records; `rosbag reindex` may mend it"
            )
            raise InvalidInputError(f"{self._path} cannot be read as a bag: {cause}") from error


def _is_tf(name: str) -> bool:
    """Other topics of that type, such as /tf_old, are not the robot's tree."""
    return name.rpartition("/")[2] in ("tf", "tf_static")


def _messages(
    reader: AnyReader, names: Iterable[str], stop_ns: int | None = None
) -> Iterator[tuple[str, int, Message]]:
    """Topic, time of recording, and the message, which is None if it cannot be decoded."""
    wanted = set(names)
    connections = [connection for connection in reader.connections if connection.topic in wanted]
    for connection, recorded_ns, data in reader.messages(connections, stop=stop_ns):
        try:
            yield connection.topic, recorded_ns, reader.deserialize(data, connection.msgtype)
        except AnyReaderError:
            yield connection.topic, recorded_ns, None


def _first_messages(reader: AnyReader, types: tuple[str, ...]) -> Iterator[tuple[str, tuple[int, Message]]]:
    for name, info in reader.topics.items():
        if info.msgtype in types and info.msgcount:
            for _, recorded_ns, message in _messages(reader, [name]):
                if message:
                    yield name, (recorded_ns, message)
                    break


def _described(name: str, message: Message) -> Topic:
    encoding = messages.encoding(message) if message.__msgtype__ in topics.IMAGES else ""
    return Topic(name, message.__msgtype__, messages.frame_name(message.header.frame_id), encoding)
