"""Turns a ROS 1 or ROS 2 bag into a robot's readings."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere.readings import Reading, SensorKind
from whowhere.results import Problem
from whowhere_tools.ros.bag.formats.bag_reader import BagReader
from whowhere_tools.ros.convert import messages, realsense, robots, topics
from whowhere_tools.ros.convert.codecs import TF_TYPES, RosMessage
from whowhere_tools.ros.convert.sensor_config import RigFile
from whowhere_tools.ros.convert.tf import FrameTree
from whowhere_tools.ros.convert.translator import Translator

# Each coordinate frame on /tf must appear within this time after the first scan or image.
_TF_LOOKAHEAD_NS = 10 * 10**9
# At most this many messages of a /tf_static topic are read ahead, wherever in the bag they are.
_MAX_STATIC_TF_MESSAGES = 500
# This many messages of a /tf topic are enough to see each robot that publishes on it.
_FIRST_TF_MESSAGES = 100


class BagRecording:
    """Implements `Recording` for a bag. It chooses the sensors when opened, and then streams their readings.

    `choices` holds the topics that the user named. The others are chosen from each topic's first message.
    """

    def __init__(self, path: Path, choices: topics.Choices, rig: RigFile) -> None:
        self._reader = reader = BagReader(path)
        first_messages = {
            name: first
            for name, type_name in reader.topic_types.items()
            if (type_name in topics.TYPES or realsense.is_needed(name))
            and (first := self._first_message(name))
        }
        early_tf = {
            name: list(self._first_tf_messages(name)) for name in topics.tf_topics(reader.topic_types)
        }
        foreign = robots.foreign_topics(topics.describe(first_messages), early_tf, choices)
        first_messages = {name: first for name, first in first_messages.items() if name not in foreign}

        available = topics.describe(first_messages)
        sensors = topics.choose_sensors(available, choices)
        if not sensors:
            causes = self._why_no_sensors(available, choices)
            raise InvalidInputError(
                f"{path} has no LaserScan, no lidar's cloud and no image to use; {causes}"
            )
        primary = next(iter(sensors))

        own_tf_types = {name: TF_TYPES[0] for name in early_tf if name not in foreign}
        self._tf_topics = topics.tf_topics(own_tf_types, primary.name)
        tree = self._preloaded_tree(first_messages[primary.name].arrived_ns + _TF_LOOKAHEAD_NS)
        for edge in realsense.extrinsics(first_messages):
            tree.add_static(*edge)

        self._new_translator = partial(Translator, first_messages, tree, choices, rig)
        self.translator = self._new_translator()
        """The translator of the latest call of `readings`."""
        self.kinds = tuple(sensors.values())
        self.summary = self.translator.summary
        # Every laser's scans give results, but only one camera's frames.
        lasers = [topic for topic, kind in sensors.items() if kind is SensorKind.LASER]
        self.result_count = sum(reader.message_counts[topic.name] for topic in lasers or [primary])
        self.seconds = reader.seconds

    def readings(self) -> Iterator[Reading | Problem]:
        """Yield the readings from the start of the bag, and a problem for whatever cannot be used."""
        self.translator = translator = self._new_translator()
        yield from self._reader.unreadable_files
        yield from translator.start()
        for item in self._reader.messages([*self._tf_topics, *translator.topics]):
            if isinstance(item, RosMessage):
                yield from translator.translate(item)
            else:
                yield item

    def _valid_messages(self, topic: str) -> Iterator[RosMessage]:
        return (item for item in self._reader.messages([topic]) if isinstance(item, RosMessage))

    def _first_message(self, topic: str) -> RosMessage | None:
        """Return a topic's first message, or its second if the first has a stamp of 0, as in a simulator."""
        remaining = self._valid_messages(topic)
        first = next(remaining, None)
        has_zero_stamp = first and hasattr(first.message, "header") and not messages.stamp_ns(first.message)
        return next(remaining, first) if has_zero_stamp and self._reader.message_counts[topic] > 1 else first

    def _first_tf_messages(self, topic: str) -> Iterator[RosMessage]:
        limit = _MAX_STATIC_TF_MESSAGES if topic.endswith("static") else _FIRST_TF_MESSAGES
        # Stopping at the topic's count saves reading the rest of the bag in search of more.
        return islice(self._valid_messages(topic), min(self._reader.message_counts[topic], limit))

    def _preloaded_tree(self, until_ns: int) -> FrameTree:
        """Read ahead in tf, because the first scans are often recorded before the first transforms."""
        tree = FrameTree()
        for topic in self._tf_topics:
            early: Iterator[RosMessage]
            if topic.endswith("static"):
                early = self._first_tf_messages(topic)
            else:
                early = takewhile(lambda tf: tf.arrived_ns < until_ns, self._valid_messages(topic))
            for tf in early:
                tree.preload(tf)
        return tree

    def _why_no_sensors(self, available: list[topics.Topic], choices: topics.Choices) -> str:
        causes = [f"{each.sensor}: {each.cause}" for each in topics.ambiguous_images(available, {}, choices)]
        causes += [
            f"if {topic.name} is a 3D lidar, give --scan {topic.name}"
            for topic in available
            if topic.type == topics.POINT_CLOUD and not topic.kind
        ]
        if self._reader.is_truncated:
            causes.append("it is cut short")
        type_names = ", ".join(sorted(set(self._reader.topic_types.values())))
        return "; ".join([*causes, f"it holds {type_names or 'nothing'}"])
