"""Defines the interface that each format of bag file implements."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

# A damaged or hostile file can claim any size, so nothing larger than this is read or decompressed at once.
MAX_RECORD_BYTES = 2**30


class RawMessage(NamedTuple):
    """Holds a message that is not yet decoded. `recorded_ns` is on the recording computer's clock."""

    recorded_ns: int
    topic: str
    data: bytes


class TopicType(NamedTuple):
    """Holds a topic's message type, as ROS 2 spells it, and its encoding: "cdr" or "ros1"."""

    name: str
    encoding: str


class Chunk(NamedTuple):
    """Locates a part of a file that can be read alone. A file without an index of chunks is one part."""

    start_ns: int
    """The time at which its first message was recorded."""
    topics: Collection[str]
    start_offset: int = 0
    end_offset: int = 0
    """Each record that starts before this byte belongs to the chunk. SQLite does not use the offsets."""


class BagFile(ABC):
    """Describes one file of a bag, and reads it chunk by chunk, so that damage costs only its own chunk.

    Parsers and decompressors raise many kinds of error on a damaged file, so callers catch `Exception`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.topic_types: dict[str, TopicType] = {}
        self.message_counts: Counter[str] = Counter()
        self.chunks: list[Chunk] = []
        self.end_ns = 0
        """The time at which the last message was recorded."""
        self.is_truncated = False

    @abstractmethod
    def read(self, chunk: Chunk, topics: Collection[str]) -> Iterator[RawMessage]:
        """Yield a chunk's messages on these topics, in the order of recording.

        If the chunk is damaged or truncated, the messages before the damage come first, and then an error.
        """

    def _add_topic(self, topic: str, type_name: str, encoding: str) -> None:
        """Note a topic's type. ROS 1's "sensor_msgs/Image" becomes ROS 2's "sensor_msgs/msg/Image"."""
        if type_name.count("/") == 1:
            type_name = type_name.replace("/", "/msg/")
        self.topic_types.setdefault(topic, TopicType(type_name, encoding))
