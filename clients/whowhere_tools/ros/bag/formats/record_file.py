"""Implements what ROS 1 bags and MCAP files have in common.

Both are a sequence of records that each state their own length. Most records are chunks, which hold further
records and may be compressed. An index of the chunks follows at the end, if the recorder stopped cleanly.
"""

import bz2
import io
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import BinaryIO

import lz4.frame  # type: ignore[import-untyped]
import zstandard

from whowhere import limits
from whowhere_tools.ros.bag.formats.bag_file import MAX_RECORD_BYTES, BagFile, Chunk, RawMessage


class RecordFile(BagFile):
    """Reads a file of records. A subclass reads the index, and implements `_read_record`."""

    def read(self, chunk: Chunk, topics: Collection[str]) -> Iterator[RawMessage]:
        with self.path.open("rb") as file:
            file.seek(chunk.start_offset)
            while file.tell() < chunk.end_offset:
                messages = []
                try:
                    for message in self._read_record(file):
                        if message.topic in topics:
                            messages.append(message)
                finally:
                    # If the record is damaged, the messages before the damage still precede the error.
                    yield from sorted(messages, key=attrgetter("recorded_ns"))
        if self.is_truncated:
            raise EOFError("the file has no proper end")

    @abstractmethod
    def _read_record(self, file: BinaryIO) -> Iterator[RawMessage]:
        """Read one record, yield the messages in it, and note any topics that it declares."""

    def _read_chunk_content(self, content: bytes, stated_size: int) -> Iterator[RawMessage]:
        """Yield the messages in a decompressed chunk, and then fail if the chunk is shorter than stated."""
        file = io.BytesIO(content)
        while file.tell() < len(content):
            yield from self._read_record(file)
        require_size(content, stated_size)

    def _scan_without_index(self, file: BinaryIO, start_offset: int, end_offset: int) -> None:
        """Find the topics, counts and times by reading all records, and treat them as one chunk.

        The whole file is read, because a sensor may start at any time. If damage ends the scan early, the
        counts and the duration are extrapolated from the part before it.
        """
        counts: Counter[str] = Counter()
        first_ns = last_ns = 0
        file.seek(start_offset)
        with suppress(Exception):
            while file.tell() < end_offset:
                for last_ns, topic, _ in self._read_record(file):
                    if not counts:
                        first_ns = last_ns
                    counts[topic] += 1
        scanned_bytes = max(file.tell() - start_offset, 1)
        scale = max((end_offset - start_offset) / scanned_bytes, 1)
        self.message_counts = Counter({topic: round(count * scale) for topic, count in counts.items()})
        self.chunks = [Chunk(first_ns, set(counts), start_offset, end_offset)]
        self.end_ns = last_ns + round((last_ns - first_ns) * (scale - 1))


def indexed_chunk(start_ns: int, topics: tuple[str, ...], offset: int) -> Chunk:
    """Return the chunk that consists of the one record at a byte offset."""
    return Chunk(start_ns, _interned(topics), offset, offset + 1)


@lru_cache(1000)
def _interned(topics: tuple[str, ...]) -> frozenset[str]:
    """Return one shared set for equal topics. A long bag has many chunks, and most have the same topics."""
    return frozenset(topics)


def read_up_to(file: BinaryIO, size: int) -> bytes:
    """Return the next `size` bytes, or fewer at the end of the file. An absurd size is refused."""
    limits.at_most(MAX_RECORD_BYTES, size, "bytes in a record")
    return file.read(size)


def require_size(data: bytes, size: int) -> bytes:
    """Return the data, or raise `EOFError` if it has fewer than `size` bytes."""
    if len(data) < size:
        raise EOFError(f"a record has {len(data)} of its {size} bytes")
    return data


def decompress(data: bytes, compression: str, size: int) -> bytes:
    """Decompress at most `size` bytes of a chunk. A truncated chunk gives as much as is there."""
    limits.at_most(MAX_RECORD_BYTES, size, "bytes in a chunk")
    if compression == "zstd":
        return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(size)
    if compression == "lz4":
        return bytes(lz4.frame.LZ4FrameDecompressor().decompress(data, size))
    if compression == "bz2":
        return bz2.BZ2Decompressor().decompress(data, size)
    if compression not in ("", "none"):
        raise ValueError(f"the compression {compression!r} is unknown")
    return data
