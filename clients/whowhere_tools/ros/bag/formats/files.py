"""What the kinds of bag file share. Each is read in pieces, so that damage costs only its piece."""

import bz2
import io
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lz4.frame  # type: ignore[import-untyped]
import zstandard

from whowhere import limits

RECORD_BYTES = 2**30


class Record(NamedTuple):
    recorded_ns: int
    topic: str
    data: bytes


class TopicType(NamedTuple):
    """A topic's message type, as ROS 2 spells it, and its encoding: cdr or ros1."""

    type: str
    encoding: str


class Chunk(NamedTuple):
    start_ns: int
    topics: Collection[str]
    offset: int = 0
    end: int = 0


class BagFile(ABC):
    """Parsers and decompressors raise what they like on a damaged file, so callers catch `Exception`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.forms: dict[str, TopicType] = {}
        self.counts: Counter[str] = Counter()
        self.pieces: list[Chunk] = []
        self.end_ns = 0
        self.is_cut = False

    @abstractmethod
    def read(self, piece: Chunk, topics: Collection[str]) -> Iterator[Record]:
        """In the order of recording. What precedes any damage comes before its error."""


class ChunkedFile(BagFile):
    """A row of records, of which most are chunks of more records, with an index at the end."""

    def read(self, piece: Chunk, topics: Collection[str]) -> Iterator[Record]:
        with self.path.open("rb") as file:
            file.seek(piece.offset)
            while file.tell() < piece.end:
                records = []
                try:
                    for record in self._next(file):
                        if record.topic in topics:
                            records.append(record)
                finally:
                    yield from sorted(records, key=attrgetter("recorded_ns"))

    @abstractmethod
    def _next(self, file: BinaryIO) -> Iterator[Record]:
        """The messages in the next record. It notes any topics that are declared there."""

    def _inside(self, chunk: bytes) -> Iterator[Record]:
        file = io.BytesIO(chunk)
        while file.tell() < len(chunk):
            yield from self._next(file)

    def _do_without_index(self, file: BinaryIO, offset: int, end: int) -> None:
        """Read the file through, since a sensor may start at any time, and make it one piece.

        If damage ends that early, the counts and the length are estimated from the part before it.
        """
        counts: Counter[str] = Counter()
        start_ns, last_ns = None, 0
        file.seek(offset)
        with suppress(Exception):
            while file.tell() < end:
                for last_ns, topic, _ in self._next(file):
                    counts[topic] += 1
                    start_ns = last_ns if start_ns is None else start_ns
        times = max((end - offset) / max(file.tell() - offset, 1), 1)
        self.counts = Counter({topic: round(count * times) for topic, count in counts.items()})
        self.pieces = [Chunk(start_ns or 0, set(counts), offset, end)]
        self.end_ns = last_ns + round((last_ns - (start_ns or 0)) * (times - 1))


@lru_cache(1000)
def shared(*topics: str) -> frozenset[str]:
    """Most chunks hold the same topics, and a long bag has many chunks."""
    return frozenset(topics)


def read_up_to(file: BinaryIO, size: int) -> bytes:
    limits.at_most(RECORD_BYTES, size, "bytes in a record")
    return file.read(size)


def whole(data: bytes, size: int) -> bytes:
    if len(data) < size:
        raise EOFError(f"a record has {len(data)} of its {size} bytes")
    return data


def unpacked(data: bytes, compression: str, size: int) -> bytes:
    """Of a chunk that is cut short, as much as is there."""
    limits.at_most(RECORD_BYTES, size, "bytes in a chunk")
    if compression == "zstd":
        return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(size)
    if compression == "lz4":
        return bytes(lz4.frame.LZ4FrameDecompressor().decompress(data, size))
    if compression == "bz2":
        return bz2.BZ2Decompressor().decompress(data, size)
    if compression not in ("", "none"):
        raise ValueError(f"the compression {compression!r} is unknown")
    return data
