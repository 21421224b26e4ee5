"""Turns a live ROS 2 robot's topics into readings. Its drivers may start late, stop, and come back."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

from whowhere.errors import InvalidInputError
from whowhere.faults import FaultCode
from whowhere.readings import CAMERAS, Reading, SensorKind
from whowhere.results import Problem
from whowhere_tools.ros.convert import lidars, robots, topics, transports
from whowhere_tools.ros.convert.codecs import TF_TYPES, RosMessage, decoded
from whowhere_tools.ros.convert.sensor_config import RigFile
from whowhere_tools.ros.convert.tf import FrameTree
from whowhere_tools.ros.convert.tf_edges import updates
from whowhere_tools.ros.convert.translator import Translator
from whowhere_tools.ros.dds.node import Node, Publication

# After a new topic or tf frame appears, the robot's others get this long to appear before sensors are chosen.
_SETTLE_S = 2.0
# An input that gives nothing for this long is reported.
_SILENCE_S = 5.0
# This is how often new publishers and silent inputs are looked for.
_POLL_S = 0.1
# At most this many different messages are kept for each tf topic.
_MAX_TF_MESSAGES = 1000
# DDS queues this many messages for each topic. Images are large, and only the newest are of use.
_IMAGE_QUEUE_DEPTH = 2
_QUEUE_DEPTH = 100
# This stands in place of a topic's name in a problem that concerns the whole domain.
_WHOLE_DOMAIN = "ROS"


class Listener:
    """Discovers a live robot's sensors, subscribes to them, and yields their readings.

    Whenever a new topic or tf frame has appeared, it chooses the sensors again and makes a new `Translator`.
    `say` gets a line for the user each time that the choice changes.
    """

    def __init__(self, node: Node, choices: topics.Choices, rig: RigFile, say: Callable[[str], None]) -> None:
        self._node, self._rig, self._say = node, rig, say
        self._choices = {
            kind: [name if name == topics.LEAVE_OUT else f"/{name.lstrip('/')}" for name in names]
            for kind in SensorKind
            if (names := topics.chosen(choices, kind))
        }
        self.translator: Translator | None = None
        """It is None until a laser or a camera has been chosen."""
        self._publications: dict[str, Publication] = {}
        self._newest_messages: dict[str, RosMessage] = {}
        # Many nodes share a tf topic, so the newest message is kept for each set of edges.
        self._tf_messages: dict[str, dict[tuple[object, ...], RosMessage]] = defaultdict(dict)
        self._topics_in_use: set[str] = set()
        self._reported_silent: set[str] = set()
        # These times are on the monotonic clock.
        self._started_s = time.monotonic()
        self._last_active_s: dict[str, float] = {}
        self._first_image_s: dict[str, float] = {}
        """This is when each camera's first image came in any form, by the name of its raw topic."""
        self._choose_at_s: float | None = None

    def readings(self, stop: threading.Event) -> Iterator[Reading | Problem]:
        """Yield readings and problems as they arrive, until `stop` is set."""
        next_poll_s = 0.0
        while not stop.is_set():
            if (now_s := time.monotonic()) > next_poll_s:
                next_poll_s = now_s + _POLL_S
                self._discover_topics()
                self._leave_silent_transports(now_s)
                if self._choose_at_s and now_s > self._choose_at_s:
                    self._choose_at_s = None
                    yield from self._choose_sensors()
                yield from self._report_silent_inputs(now_s)
            for topic, arrived_ns, data in self._node.take(_POLL_S):
                try:
                    received = RosMessage(topic, arrived_ns, decoded(data, self._publications[topic].type))
                except InvalidInputError as error:
                    yield Problem(topic, arrived_ns, str(error))
                    continue
                self._remember(received)
                if self.translator and topic in self._topics_in_use:
                    yield from self.translator.translate(received)

    def _discover_topics(self) -> None:
        """Subscribe to each new topic whose type may be of use."""
        for publication in self._node.new_publications():
            topic, type_name, is_latched = publication
            is_tf = topics.tf_topics({topic: type_name})
            # A depth camera's driver would start to compute its cloud for any subscriber.
            is_named = topic in self._choices.get(SensorKind.LASER, ())
            if type_name == topics.POINT_CLOUD and not (is_named or lidars.may_be_lidar(topic)):
                continue
            if topic not in self._publications and (is_tf or type_name in topics.TYPES):
                may_be_sent_once = type_name == topics.CAMERA_INFO or topic.endswith("/tf_static")
                self._publications[topic] = publication._replace(is_latched=is_latched and may_be_sent_once)
                self._last_active_s[topic] = time.monotonic()
                self._subscribe(topic)

    def _leave_silent_transports(self, now_s: float) -> None:
        """Unsubscribe from each form of a camera's images that is silent while another form has come.

        A driver offers forms that it cannot make, such as compressedDepth for colour, and logs an error for
        each frame as long as anybody subscribes.
        """
        named = {name for names in self._choices.values() for name in names}
        for topic in self._publications.keys() - self._newest_messages.keys() - named:
            heard_s = self._first_image_s.get(transports.raw_topic(topic))
            if heard_s and now_s - max(heard_s, self._last_active_s[topic]) > _SETTLE_S:
                self._node.unsubscribe(topic)

    def _subscribe(self, topic: str) -> None:
        publication = self._publications[topic]
        is_large = publication.type in (*topics.IMAGES, topics.POINT_CLOUD)
        depth = _IMAGE_QUEUE_DEPTH if is_large else _QUEUE_DEPTH
        self._node.subscribe(publication, depth)

    def _remember(self, received: RosMessage) -> None:
        """Keep a message for the next choice of sensors, and schedule that if it shows anything new."""
        topic, _, message = received
        self._last_active_s[topic] = time.monotonic()
        self._reported_silent.discard(topic)
        if message.__msgtype__ in TF_TYPES:
            # A static transform is sent only once. Its value is part of the key, so that two that contradict
            # each other are both kept.
            kept = self._tf_messages[topic]
            key = tuple(
                (each.parent, each.child, each.is_static and each.transform) for each in updates(received)
            )
            is_new = key not in kept and len(kept) < _MAX_TF_MESSAGES
            if is_new or key in kept:
                kept[key] = received
        else:
            is_new = topic not in self._newest_messages
            self._newest_messages[topic] = received
            if is_new and message.__msgtype__ in topics.IMAGES:
                self._first_image_s.setdefault(transports.raw_topic(topic), time.monotonic())
            # One message shows what a topic is. Staying subscribed would make its publisher do needless work,
            # such as compressing images.
            if topic not in self._topics_in_use:
                self._node.unsubscribe(topic)
        if is_new:
            self._choose_at_s = self._choose_at_s or time.monotonic() + _SETTLE_S

    def _choose_sensors(self) -> Iterator[Reading | Problem]:
        """Replace the translator, subscribe to its topics, and yield its first calibrations."""
        previous = self.translator
        choices = self._current_choices()
        try:
            tf = {topic: kept.values() for topic, kept in self._tf_messages.items()}
            foreign = robots.foreign_topics(topics.describe(self._newest_messages), tf, choices)
            own = {topic: newest for topic, newest in self._newest_messages.items() if topic not in foreign}
            if not (sensors := topics.choose_sensors(topics.describe(own), choices)):
                return
            own_tf_types = {topic: TF_TYPES[0] for topic in tf if topic not in foreign}
            tf_topics = topics.tf_topics(own_tf_types, next(iter(sensors)).name)
            tree = self._frame_tree(tf_topics)
            self.translator = Translator(own, tree, choices, self._rig, self._awaited_camera())
        except InvalidInputError as error:
            # An unclear first choice stops the command. Later, the sensors that are in use go on.
            if not previous:
                raise
            yield Problem(_WHOLE_DOMAIN, 0, str(error))
            return
        self._topics_in_use = {*tf_topics, *self.translator.topics}
        for topic in self._topics_in_use:
            self._subscribe(topic)
            if not previous or topic not in previous.topics:
                self._last_active_s[topic] = time.monotonic()
        if not previous or previous.summary != self.translator.summary:
            self._say(f"Taking {self.translator.summary}.")
        yield from self.translator.start()

    def _current_choices(self) -> topics.Choices:
        """Keep each sensor that is in use. Leave out one that the user named, until a message comes."""
        choices: dict[SensorKind, list[str]] = defaultdict(list)
        if self.translator:
            for name, kind in self.translator.sensors.items():
                # Of several cameras, one may start late, so their companions are chosen anew.
                if kind not in CAMERAS or len(self._choices.get(SensorKind.COLOR, ())) < 2:
                    choices[kind].append(name)
        for kind, names in self._choices.items():
            choices[kind] = [name for name in names if name in self._newest_messages] or [topics.LEAVE_OUT]
        return choices

    def _awaited_camera(self) -> str | None:
        """Return the first of several colour topics that the user named, until a message comes on it."""
        colors = [name for name in self._choices.get(SensorKind.COLOR, ()) if name != topics.LEAVE_OUT]
        return colors[0] if len(colors) > 1 and colors[0] not in self._newest_messages else None

    def _frame_tree(self, tf_topics: list[str]) -> FrameTree:
        tree = FrameTree()
        for topic in tf_topics:
            for tf in self._tf_messages[topic].values():
                for update in updates(tf):
                    tree.update(update)
        return tree

    def _report_silent_inputs(self, now_s: float) -> Iterator[Problem]:
        """Yield a problem for each expected input that is silent. It is said once for each silence."""
        for topic in sorted(self._expected_inputs() - self._reported_silent):
            if now_s - self._last_active_s.get(topic, self._started_s) > _SILENCE_S:
                self._reported_silent.add(topic)
                yield Problem(topic, 0, self._why_silent(topic), FaultCode.SENSOR_SILENT)

    def _expected_inputs(self) -> set[str]:
        """Return the sensors in use, the topics that the user named, and any that may be a missing sensor."""
        sensors = self.translator.sensors if self.translator else {}
        named = {name for names in self._choices.values() for name in names}
        expected = {*sensors, *named} - {topics.LEAVE_OUT}
        heard = {*self._newest_messages, *self._first_image_s}
        unheard = [
            each
            for each in self._publications.values()
            if heard.isdisjoint((each.topic, transports.raw_topic(each.topic)))
        ]
        for kinds, type_names in (({SensorKind.LASER}, topics.SCANS), (set(CAMERAS), topics.IMAGES)):
            if kinds.isdisjoint(sensors.values()) and not kinds <= self._choices.keys():
                expected |= {each.topic for each in unheard if each.type in type_names}
        if not expected and not self._choose_at_s:
            return {_WHOLE_DOMAIN}
        return expected

    def _why_silent(self, topic: str) -> str:
        if topic == _WHOLE_DOMAIN:
            return (
                f"no laser or camera is published in domain {self._node.domain}; "
                "check ROS_DOMAIN_ID, and that the robot's nodes use DDS and can reach this machine"
            )
        if not self._node.has_publisher(topic):
            return "nothing publishes it; check its name, and that its driver runs"
        advice = "check its driver, and the firewall"
        if self._publications[topic].type == topics.RAW_IMAGE:
            advice = "choose a compressed topic, or raise the sysctl net.core.rmem_max"
        if self._publications[topic].type == topics.POINT_CLOUD:
            advice = "check its driver, or raise the sysctl net.core.rmem_max"
        return f"it has a publisher, but nothing has arrived for {_SILENCE_S:.0f} s; {advice}"
