"""Reads the ROS messages of a bag of any format, whether it is sound or damaged."""

import heapq
import math
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import zstandard

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.results import Problem
from whowhere_tools.ros.bag.formats import mcap_file, ros1_file, sqlite_file
from whowhere_tools.ros.bag.formats.bag_file import MAX_RECORD_BYTES, BagFile, Chunk, RawMessage, TopicType
from whowhere_tools.ros.bag.formats.folders import files_of
from whowhere_tools.ros.convert.codecs import RosMessage, decoded

_Item = RosMessage | Problem


class BagReader:
    """Streams the decoded messages of a bag's files in the order of recording.

    Damage does not raise an error. A file, a chunk or a message that cannot be read becomes a `Problem`, and
    the rest is used. Only a bag with no readable file is refused, with an `InvalidInputError`.
    """

    def __init__(self, path: Path) -> None:
        files: list[BagFile] = []
        self.unreadable_files: list[Problem] = []
        for file_path in files_of(path):
            try:
                files.append(self._open(file_path))
            except Exception as error:
                cause = f"it is left out ({_describe(error)}); copy it anew"
                self.unreadable_files.append(Problem(str(file_path), 0, cause))
                refusal = f"{file_path} cannot be read as a bag: {_describe(error)}"
        if not files:
            raise InvalidInputError(refusal)
        self.message_counts = sum((file.message_counts for file in files), Counter())
        self.topic_types = {
            topic: topic_type.name
            for file in files
            for topic, topic_type in file.topic_types.items()
            if self.message_counts[topic]
        }
        """The message type of each topic that has messages."""
        self.is_truncated = any(file.is_truncated for file in files)
        self._chunks = [(chunk, file) for file in files for chunk in file.chunks]
        self._chunks.sort(key=lambda pair: pair[0].start_ns)
        end_ns = max(file.end_ns for file in files)
        start_ns = self._chunks[0][0].start_ns if self._chunks else end_ns
        self.seconds = max(end_ns - start_ns, 0) / 1e9

    def messages(self, topics: Collection[str]) -> Iterator[_Item]:
        """Yield the messages on these topics. Chunks that hold none of them are not read.

        Chunks may overlap in time, so this is a k-way merge. Unlike `heapq.merge`, it opens a chunk only
        when the merge reaches the chunk's start time, so that few chunks are in memory at once.
        """
        wanted = frozenset(topics)
        # The heap has one entry for each open chunk: the time of its next item, the chunk's number, which
        # breaks ties, that item, and the items after it.
        heap: list[tuple[int, int, _Item, Iterator[_Item]]] = []

        def push_next(number: int, items: Iterator[_Item]) -> None:
            if item := next(items, None):
                time_ns = item.arrived_ns if isinstance(item, RosMessage) else item.stamp_ns
                heapq.heappush(heap, (time_ns, number, item, items))

        def pop_until(limit_ns: float) -> Iterator[_Item]:
            while heap and heap[0][0] <= limit_ns:
                _, number, item, items = heapq.heappop(heap)
                yield item
                push_next(number, items)

        for number, (chunk, file) in enumerate(self._chunks):
            if not wanted.isdisjoint(chunk.topics):
                yield from pop_until(chunk.start_ns)
                push_next(number, _read_chunk(file, chunk, wanted))
        yield from pop_until(math.inf)

    def _open(self, path: Path) -> BagFile:
        """Open a file in the format that its first bytes show."""
        with path.open("rb") as file:
            magic = file.read(len(sqlite_file.MAGIC))
        if magic.startswith(zstandard.FRAME_HEADER) and path.suffix == ".zstd":
            plain_path = self._temporary_folder() / path.stem
            with path.open("rb") as compressed, plain_path.open("wb") as plain:
                zstandard.ZstdDecompressor().copy_stream(compressed, plain)
            return self._open(plain_path)
        if magic.startswith(ros1_file.MAGIC):
            return ros1_file.Ros1File(path)
        if magic.startswith(mcap_file.MAGIC):
            return mcap_file.McapFile(path)
        if magic.startswith(sqlite_file.MAGIC):
            return sqlite_file.SqliteFile(path, self._temporary_folder)
        raise ValueError("it is none of ROS 1 (format 2.0), MCAP and SQLite" if magic else "it is empty")

    def _temporary_folder(self) -> Path:
        """Make a folder that lasts as long as this reader, since nothing may be written beside the bag."""
        folder = tempfile.mkdtemp(prefix="whowhere-")
        weakref.finalize(self, shutil.rmtree, folder)
        return Path(folder)


def _read_chunk(file: BagFile, chunk: Chunk, topics: Collection[str]) -> Iterator[_Item]:
    """Yield a chunk's decoded messages. If the chunk is damaged, end with a problem that says where."""
    recorded_ns = chunk.start_ns
    try:
        for raw in file.read(chunk, topics):
            recorded_ns = raw.recorded_ns
            yield _decode(raw, file.topic_types[raw.topic])
    except Exception as error:
        if file.is_truncated:
            cause = "the file is cut short here, and all before is used; stop the recorder cleanly next time"
        else:
            cause = f"the file is damaged here ({_describe(error)}), and a part is left out; copy it anew"
        yield Problem(file.path.name, recorded_ns, cause)


def _decode(raw: RawMessage, topic_type: TopicType) -> _Item:
    recorded_ns, topic, data = raw
    try:
        # rosbag2 can compress each message alone. No CDR message starts with Zstandard's magic number.
        if data.startswith(zstandard.FRAME_HEADER) and topic_type.encoding == "cdr":
            data = _decompress_message(data)
        return RosMessage(topic, recorded_ns, decoded(data, topic_type.name, topic_type.encoding))
    except InvalidInputError as error:
        return Problem(topic, recorded_ns, str(error))


def _decompress_message(data: bytes) -> bytes:
    try:
        # `decompress` applies its limit only to a frame that does not state its own size.
        limits.at_most(MAX_RECORD_BYTES, zstandard.frame_content_size(data), "bytes in a message")
        return zstandard.decompress(data, MAX_RECORD_BYTES)
    except zstandard.ZstdError:
        raise InvalidInputError("the message is damaged") from None


def _describe(error: Exception) -> str:
    """Return the cause of any error on one line."""
    return getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
