"""A live ROS 2 robot, as readings. Its drivers may start late, stop, and come back."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

from whowhere.errors import InvalidInputError
from whowhere.faults import FaultCode
from whowhere.readings import CAMERAS, Reading, SensorKind
from whowhere.results import Problem
from whowhere_tools.ros.convert import robots, topics
from whowhere_tools.ros.convert.codecs import TF, RosMessage, decoded
from whowhere_tools.ros.convert.sensor_config import RigFile
from whowhere_tools.ros.convert.tf import FrameTree
from whowhere_tools.ros.convert.tf_edges import updates
from whowhere_tools.ros.convert.translator import Translator
from whowhere_tools.ros.dds.node import Node, Publication

# After a new topic or frame is heard, its fellows get this long to show up before sensors are chosen.
_SETTLE_S = 2.0
_STARVED_S = 5.0
_POLL_S = 0.1
_MOST_TF_MESSAGES = 1000


class Listener:
    def __init__(self, node: Node, choices: topics.Choices, rig: RigFile, say: Callable[[str], None]) -> None:
        self._node, self._rig, self._say = node, rig, say
        self._choices = {
            kind: [name if name == topics.LEAVE_OUT else f"/{name.lstrip('/')}" for name in names]
            for kind in SensorKind
            if (names := topics.chosen(choices, kind))
        }
        self.translator: Translator | None = None
        self._published: dict[str, Publication] = {}
        self._newest: dict[str, RosMessage] = {}
        # The newest message for each set of frames, since many nodes share a tf topic.
        self._tf: dict[str, dict[tuple[object, ...], RosMessage]] = defaultdict(dict)
        self._wanted: set[str] = set()
        self._started_s = time.monotonic()
        self._heard_s: dict[str, float] = {}
        self._starved: set[str] = set()
        self._settled_s: float | None = None

    def readings(self, stop: threading.Event) -> Iterator[Reading | Problem]:
        look_s = 0.0
        while not stop.is_set():
            if (now_s := time.monotonic()) > look_s:
                look_s = now_s + _POLL_S
                self._discover()
                if self._settled_s and now_s > self._settled_s:
                    self._settled_s = None
                    yield from self._choose()
                yield from self._starving(now_s)
            for topic, arrived_ns, data in self._node.take(_POLL_S):
                try:
                    heard = RosMessage(topic, arrived_ns, decoded(data, self._published[topic].type))
                except InvalidInputError as error:
                    yield Problem(topic, arrived_ns, str(error))
                    continue
                self._note(heard)
                if self.translator and topic in self._wanted:
                    yield from self.translator.translate(heard)

    def _discover(self) -> None:
        for each in self._node.new_publications():
            is_tf = topics.tf_topics({each.topic: each.type})
            if each.topic not in self._published and (is_tf or each.type in topics.TYPES):
                is_sent_once = each.type == topics.CAMERA_INFO or each.topic.endswith("/tf_static")
                self._published[each.topic] = each._replace(is_latched=each.is_latched and is_sent_once)
                self._heard_s[each.topic] = time.monotonic()
                self._subscribe(each.topic)

    def _subscribe(self, topic: str) -> None:
        publication = self._published[topic]
        self._node.subscribe(publication, depth=2 if publication.type in topics.IMAGES else 100)

    def _note(self, heard: RosMessage) -> None:
        topic, _, message = heard
        self._heard_s[topic] = time.monotonic()
        self._starved.discard(topic)
        if message.__msgtype__ in TF:
            # Static transforms are sent once, so those that contradict each other must all be kept.
            kept = self._tf[topic]
            frames = tuple(
                (each.parent, each.child, each.is_static and each.transform) for each in updates(heard)
            )
            is_new = frames not in kept and len(kept) < _MOST_TF_MESSAGES
            if is_new or frames in kept:
                kept[frames] = heard
        else:
            is_new = topic not in self._newest
            self._newest[topic] = heard
            # One message says what a topic is. More would make its publisher compress images for nobody.
            if topic not in self._wanted:
                self._node.unsubscribe(topic)
        if is_new:
            self._settled_s = self._settled_s or time.monotonic() + _SETTLE_S

    def _choose(self) -> Iterator[Reading | Problem]:
        """A sensor that is in use stays in use, and one that the user named is waited for."""
        before = self.translator
        choices: dict[SensorKind, list[str]] = defaultdict(list)
        for name, kind in before.sensors.items() if before else ():
            choices[kind].append(name)
        for kind, names in self._choices.items():
            choices[kind] = [name for name in names if name in self._newest] or [topics.LEAVE_OUT]
        try:
            tf = {topic: kept.values() for topic, kept in self._tf.items()}
            foreign = robots.foreign_topics(topics.described(self._newest), tf, choices)
            own = {topic: heard for topic, heard in self._newest.items() if topic not in foreign}
            if not (sensors := topics.choose_sensors(topics.described(own), choices)):
                return
            own_tf = {topic: TF[0] for topic in tf if topic not in foreign}
            tf_topics = topics.tf_topics(own_tf, next(iter(sensors)).name)
            tree = FrameTree()
            for heard in (heard for topic in tf_topics for heard in self._tf[topic].values()):
                for update in updates(heard):
                    tree.update(update)
            self.translator = Translator(own, tree, choices, self._rig)
        except InvalidInputError as error:
            if not before:
                raise
            yield Problem("ROS", 0, str(error))
            return
        self._wanted = {*tf_topics, *self.translator.topics}
        for topic in self._wanted:
            self._subscribe(topic)
            if not before or topic not in before.topics:
                self._heard_s[topic] = time.monotonic()
        if not before or before.summary != self.translator.summary:
            self._say(f"Taking {self.translator.summary}.")
        yield from self.translator.opening()

    def _starving(self, now_s: float) -> Iterator[Problem]:
        """Each input that should come and does not, once until it comes again."""
        sensors = self.translator.sensors if self.translator else {}
        expected = {*sensors, *(name for names in self._choices.values() for name in names)} - {
            topics.LEAVE_OUT
        }
        for kinds, types in (({SensorKind.LASER}, topics.SCANS), (set(CAMERAS), topics.IMAGES)):
            if kinds.isdisjoint(sensors.values()) and not kinds <= self._choices.keys():
                unheard = (each for each in self._published.values() if each.topic not in self._newest)
                expected |= {each.topic for each in unheard if each.type in types}
        if not expected and not self._settled_s:
            expected = {"ROS"}
        for topic in sorted(expected - self._starved):
            if now_s - self._heard_s.get(topic, self._started_s) > _STARVED_S:
                self._starved.add(topic)
                yield Problem(topic, 0, self._why_silent(topic), FaultCode.SENSOR_SILENT)

    def _why_silent(self, topic: str) -> str:
        if topic == "ROS":
            return (
                f"no laser or camera is published in domain {self._node.domain}; "
                "check ROS_DOMAIN_ID, and that the robot's nodes use DDS and can reach this machine"
            )
        if not self._node.has_publisher(topic):
            return "nothing publishes it; check its name, and that its driver runs"
        advice = "check its driver, and the firewall"
        if self._published[topic].type == topics.IMAGES[0]:
            advice = "choose a compressed topic, or raise the sysctl net.core.rmem_max"
        return f"it has a publisher, but nothing has arrived for {_STARVED_S:.0f} s; {advice}"
