"""Subscribes and publishes over DDS, with the topic names, type names and QoS that ROS 2 uses."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from cyclonedds.builtin import BuiltinDataReader, BuiltinTopicDcpsPublication
from cyclonedds.core import DDSException, InstanceState, ReadCondition, SampleState, ViewState, WaitSet
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere_tools.ros import output_messages
from whowhere_tools.ros.convert.codecs import Message, decoded
from whowhere_tools.ros.dds.configuration import configuration
from whowhere_tools.ros.dds.idl import Sample, sample_type

# ROS 2 puts this before the name of each topic.
_TOPIC_PREFIX = "rt"
# This many requests wait in an `Inbox`. Past that, the oldest is dropped.
_INBOX_DEPTH = 20
_ANY_SAMPLE = SampleState.Any | ViewState.Any | InstanceState.Any


class Publication(NamedTuple):
    """Describes a published topic. A latched one resends its last messages to each new subscriber."""

    topic: str
    type: str
    is_latched: bool

    def under(self, prefix: str) -> "Publication":
        """Return the same topic in a namespace such as "/robot1"."""
        return self._replace(topic=prefix + self.topic)


class Node:
    """Takes part in one DDS domain. One thread may subscribe and take, while another publishes."""

    def __init__(self, domain: int, *, loopback: bool) -> None:
        self.domain = domain
        try:
            self._domain = Domain(domain, configuration(loopback=loopback))
            self._participant = DomainParticipant(domain)
        except (DDSException, UnicodeError):
            raise UnavailableError(
                "DDS cannot start: check CYCLONEDDS_URI, ROS_STATIC_PEERS and the network"
            ) from None
        self._publications = BuiltinDataReader(self._participant, BuiltinTopicDcpsPublication)
        self._wait_set = WaitSet(self._participant)
        self._readers: dict[str, tuple[DataReader[Sample], ReadCondition]] = {}
        self._writers: dict[str, DataWriter[Sample]] = {}

    def new_publications(self) -> Iterator[Publication]:
        """Yield the publishers of other ROS nodes that were discovered since the last call."""
        for each in self._publications.take(1000):
            # A ROS type has a DDS name such as "sensor_msgs::msg::dds_::Image_".
            parts = (each.type_name or "").split("::")
            if (
                each.sample_info.valid_data
                and each.topic_name.startswith(f"{_TOPIC_PREFIX}/")
                and len(parts) == 4
                and each.participant_key != self._participant.guid
            ):
                is_latched = Policy.Durability.TransientLocal in each.qos and isinstance(
                    each.qos[Policy.Reliability], Policy.Reliability.Reliable
                )
                name = f"{parts[0]}/msg/{parts[3].removesuffix('_')}"
                yield Publication(each.topic_name.removeprefix(_TOPIC_PREFIX), name, is_latched)

    def subscribe(self, publication: Publication, depth: int) -> None:
        """Subscribe to a topic with a queue of `depth` messages, unless that is already done.

        The subscription is best-effort, which matches every publisher. Only a latched topic is taken
        reliably, because its message may never be sent again.
        """
        if publication.topic not in self._readers:
            reader = self.reader(publication, depth, reliable=False)
            self._readers[publication.topic] = reader, ReadCondition(reader, _ANY_SAMPLE)
            self._wait_set.attach(self._readers[publication.topic][1])

    def reader(self, publication: Publication, depth: int, *, reliable: bool) -> DataReader[Sample]:
        """Return a subscription that `take` does not read. It does not hear this node's own messages."""
        # Releases of ROS differ on whether a field's DDS name ends in an underscore.
        more = Policy.TypeConsistency.AllowTypeCoercion(), Policy.IgnoreLocal.Participant
        qos = _qos(publication, depth, *more, reliable=reliable)
        return DataReader(self._participant, self._topic(publication), qos)

    def unsubscribe(self, topic: str) -> None:
        if topic in self._readers:
            self._wait_set.detach(self._readers.pop(topic)[1])

    def has_publisher(self, topic: str) -> bool:
        """Say whether the subscription to a topic has a matching publisher."""
        return topic in self._readers and bool(self._readers[topic][0].get_matched_publications())

    def take(self, timeout_s: float) -> list[tuple[str, int, bytes]]:
        """Return the waiting messages. If there are none, wait up to `timeout_s` for the next.

        Each is a topic, a time of arrival on this machine's wall clock in nanoseconds, and CDR bytes.
        """
        self._wait_set.wait(round(timeout_s * 1e9))
        now_ns = time.time_ns()
        return [
            (topic, now_ns, sample.serialize())
            for topic, (reader, _) in self._readers.items()
            for sample in reader.take(100)
            if isinstance(sample, Sample)
        ]

    def advertise(self, publication: Publication, *, reliable: bool = True) -> None:
        """Create the publisher of a topic, which `publish` needs."""
        qos = _qos(publication, 5, reliable=reliable)
        self._writers[publication.topic] = DataWriter(self._participant, self._topic(publication), qos)

    def withdraw(self, topic: str) -> None:
        """Remove the publisher of a topic, if there is one, and with it any latched message."""
        self._writers.pop(topic, None)

    def publish(self, topic: str, message: Message) -> None:
        writer = self._writers[topic]
        writer.write(writer.data_type.deserialize(output_messages.encoded(message)))

    def _topic(self, publication: Publication) -> Topic[Sample]:
        return Topic(self._participant, _TOPIC_PREFIX + publication.topic, sample_type(publication.type))


class Inbox:
    """Subscribes reliably to a topic of requests, and is read without waiting."""

    def __init__(self, node: Node, publication: Publication) -> None:
        self._reader, self._type = node.reader(publication, _INBOX_DEPTH, reliable=True), publication.type

    def take(self) -> Message | None:
        """Return the oldest waiting message, if any. One that cannot be decoded is skipped."""
        while samples := self._reader.take(1):
            if isinstance(samples[0], Sample):
                with suppress(InvalidInputError):
                    return decoded(samples[0].serialize(), self._type)
        return None


def _qos(publication: Publication, depth: int, *more: Any, reliable: bool) -> Qos:
    return Qos(
        Policy.Reliability.Reliable(10**8)
        if reliable or publication.is_latched
        else Policy.Reliability.BestEffort,
        Policy.Durability.TransientLocal if publication.is_latched else Policy.Durability.Volatile,
        Policy.History.KeepLast(depth),
        Policy.DataRepresentation(use_cdrv0_representation=True),
        # From ROS 2 Iron on, nodes warn about a topic that has no type hash.
        Policy.Userdata(f"typehash={output_messages.types().hash_rihs01(publication.type)};".encode()),
        *more,
    )
