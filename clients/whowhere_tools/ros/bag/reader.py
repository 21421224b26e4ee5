"""A ROS 1 or ROS 2 bag, as a robot's readings."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere.readings import Reading
from whowhere.results import Problem
from whowhere_tools.ros.bag.formats.bag_reader import BagReader
from whowhere_tools.ros.convert import messages, realsense, robots, topics
from whowhere_tools.ros.convert.codecs import TF, RosMessage
from whowhere_tools.ros.convert.sensor_config import RigFile
from whowhere_tools.ros.convert.tf import FrameTree
from whowhere_tools.ros.convert.translator import Translator

# How long after the first scan or frame the frames on /tf must all have come.
_TF_SURVEY_NS = 10 * 10**9
_MOST_STATIC_MESSAGES = 500
# Enough to hear from each robot that publishes on a tf topic.
_FIRST_TF_MESSAGES = 100


class Bag:
    def __init__(self, path: Path, choices: topics.Choices, rig: RigFile) -> None:
        self._reader = reader = BagReader(path)
        wanted = [
            name
            for name, kind in reader.topic_types.items()
            if kind in topics.TYPES or realsense.is_needed(name)
        ]
        first = {name: heard for name in wanted if (heard := self._first(name))}
        early_tf = {name: list(self._first_messages(name)) for name in topics.tf_topics(reader.topic_types)}
        foreign = robots.foreign_topics(topics.described(first), early_tf, choices)
        first = {name: heard for name, heard in first.items() if name not in foreign}
        found = topics.described(first)
        sensors = topics.choose_sensors(found, choices)
        if not sensors:
            causes = [f"{each.sensor}: {each.cause}" for each in topics.undecided(found, sensors, choices)]
            causes += ["it is cut short"] * reader.is_truncated
            causes.append(f"it holds {', '.join(sorted(set(reader.topic_types.values()))) or 'nothing'}")
            raise InvalidInputError(f"{path} has no LaserScan and no image to use; {'; '.join(causes)}")
        lead = next(iter(sensors))
        self._tf_topics = topics.tf_topics(
            {name: TF[0] for name in early_tf if name not in foreign}, lead.name
        )
        tree = self._early_tree(first[lead.name].arrived_ns + _TF_SURVEY_NS)
        for edge in realsense.edges(first):
            tree.place(*edge)
        self._new_translator = partial(Translator, first, tree, choices, rig)
        self.translator = self._new_translator()
        self.kinds, self.summary = tuple(sensors.values()), self.translator.summary
        self.result_count = sum(
            reader.message_counts[each.name] for each in sensors if sensors[each] is sensors[lead]
        )
        self.seconds = reader.seconds

    def readings(self) -> Iterator[Reading | Problem]:
        self.translator = translator = self._new_translator()
        yield from self._reader.unreadable_files
        yield from translator.opening()
        for item in self._reader.messages([*self._tf_topics, *translator.topics]):
            if isinstance(item, RosMessage):
                yield from translator.translate(item)
            else:
                yield item

    def _heard(self, name: str) -> Iterator[RosMessage]:
        return (item for item in self._reader.messages([name]) if isinstance(item, RosMessage))

    def _first(self, name: str) -> RosMessage | None:
        """A simulator's very first stamp may be 0, so the next message then stands for the topic."""
        heard = self._heard(name)
        first = next(heard, None)
        is_zero = first and hasattr(first.message, "header") and not messages.stamp_ns(first.message)
        return next(heard, first) if is_zero and self._reader.message_counts[name] > 1 else first

    def _first_messages(self, name: str) -> Iterator[RosMessage]:
        most = _MOST_STATIC_MESSAGES if name.endswith("static") else _FIRST_TF_MESSAGES
        return islice(self._heard(name), min(self._reader.message_counts[name], most))

    def _early_tree(self, until_ns: int) -> FrameTree:
        """Learnt ahead of time, since the first scans often come before the first transforms."""
        tree = FrameTree()
        for name in self._tf_topics:
            early: Iterator[RosMessage]
            if name.endswith("static"):
                early = self._first_messages(name)
            else:
                early = takewhile(lambda heard: heard.arrived_ns < until_ns, self._heard(name))
            for heard in early:
                tree.learn(heard)
        return tree
