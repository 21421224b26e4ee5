"""Topics over DDS, named and typed as ROS 2 does it."""

import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from cyclonedds.builtin import BuiltinDataReader, BuiltinTopicDcpsPublication
from cyclonedds.core import DDSException, InstanceState, ReadCondition, SampleState, ViewState, WaitSet
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from whowhere.errors import UnavailableError
from whowhere_tools.ros import output_messages
from whowhere_tools.ros.convert.codecs import Message
from whowhere_tools.ros.dds.idl import Sample, sample_type

_PREFIX = "rt"
# A raw image is a megabyte in one burst, and one lost fragment loses all of it. The kernel may grant less.
_BUFFER = '<Internal><SocketReceiveBufferSize max="16MiB"/></Internal>'
LOOPBACK = """
<General>
  <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
  <AllowMulticast>false</AllowMulticast>
  <DontRoute>true</DontRoute>
</General>
<Discovery>
  <ParticipantIndex>auto</ParticipantIndex>
  <MaxAutoParticipantIndex>100</MaxAutoParticipantIndex>
  <Peers><Peer address="127.0.0.1"/></Peers>
</Discovery>
"""
_ANY = SampleState.Any | ViewState.Any | InstanceState.Any


class Publication(NamedTuple):
    topic: str
    type: str
    is_latched: bool


def _configuration(loopback: bool) -> str:
    """The variables are ROS's own and Cyclone's."""
    asked = os.environ.get("ROS_LOCALHOST_ONLY"), os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE")
    if loopback or asked[0] == "1" or asked[1] in ("LOCALHOST", "OFF"):
        return _BUFFER + LOOPBACK
    return f"{_BUFFER},{os.environ.get('CYCLONEDDS_URI', '')}"


class Node:
    """One thread may subscribe and take, while another publishes."""

    def __init__(self, domain: int, *, loopback: bool) -> None:
        self.domain = domain
        try:
            self._domain = Domain(domain, _configuration(loopback))
            self._participant = DomainParticipant(domain)
        except (DDSException, UnicodeError):
            raise UnavailableError("DDS cannot start: check CYCLONEDDS_URI and the network") from None
        self._publications = BuiltinDataReader(self._participant, BuiltinTopicDcpsPublication)
        self._news = WaitSet(self._participant)
        self._readers: dict[str, tuple[DataReader[Sample], ReadCondition]] = {}
        self._writers: dict[str, DataWriter[Sample]] = {}

    def new_publications(self) -> Iterator[Publication]:
        for each in self._publications.take(1000):
            parts = (each.type_name or "").split("::")
            if each.sample_info.valid_data and each.topic_name.startswith(f"{_PREFIX}/") and len(parts) == 4:
                is_latched = Policy.Durability.TransientLocal in each.qos and isinstance(
                    each.qos[Policy.Reliability], Policy.Reliability.Reliable
                )
                name = f"{parts[0]}/msg/{parts[3].removesuffix('_')}"
                yield Publication(each.topic_name.removeprefix(_PREFIX), name, is_latched)

    def subscribe(self, publication: Publication, depth: int) -> None:
        """Best-effort, which every publisher serves. Only what is latched, and so sent once, is reliable."""
        if publication.topic not in self._readers:
            # Releases of ROS differ on whether a field's DDS name ends in an underscore.
            qos = _qos(publication, depth, Policy.TypeConsistency.AllowTypeCoercion(), reliable=False)
            reader = DataReader(self._participant, self._topic(publication), qos)
            self._readers[publication.topic] = reader, ReadCondition(reader, _ANY)
            self._news.attach(self._readers[publication.topic][1])

    def unsubscribe(self, topic: str) -> None:
        if topic in self._readers:
            self._news.detach(self._readers.pop(topic)[1])

    def has_publisher(self, topic: str) -> bool:
        return topic in self._readers and bool(self._readers[topic][0].get_matched_publications())

    def take(self, timeout_s: float) -> list[tuple[str, int, bytes]]:
        """Topic, time of arrival and CDR, of all that has come or next comes."""
        self._news.wait(round(timeout_s * 1e9))
        now_ns = time.time_ns()
        return [
            (topic, now_ns, sample.serialize())
            for topic, (reader, _) in self._readers.items()
            for sample in reader.take(100)
            if isinstance(sample, Sample)
        ]

    def advertise(self, publication: Publication, *, reliable: bool = True) -> None:
        qos = _qos(publication, 5, reliable=reliable)
        self._writers[publication.topic] = DataWriter(self._participant, self._topic(publication), qos)

    def publish(self, topic: str, message: Message) -> None:
        writer = self._writers[topic]
        writer.write(writer.data_type.deserialize(output_messages.encoded(message)))

    def _topic(self, publication: Publication) -> Topic[Sample]:
        return Topic(self._participant, _PREFIX + publication.topic, sample_type(publication.type))


def _qos(publication: Publication, depth: int, *more: Any, reliable: bool) -> Qos:
    return Qos(
        Policy.Reliability.Reliable(10**8)
        if reliable or publication.is_latched
        else Policy.Reliability.BestEffort,
        Policy.Durability.TransientLocal if publication.is_latched else Policy.Durability.Volatile,
        Policy.History.KeepLast(depth),
        Policy.DataRepresentation(use_cdrv0_representation=True),
        # From Iron on, nodes warn of a topic without this.
        Policy.Userdata(f"typehash={output_messages.types().hash_rihs01(publication.type)};".encode()),
        *more,
    )
