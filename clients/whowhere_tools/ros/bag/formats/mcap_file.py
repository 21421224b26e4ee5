"""An MCAP file, from ROS 2 or converted from ROS 1."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Schema
from mcap.summary import Summary
from rosbags.typesys.msg import normalize_msgtype

from whowhere_tools.ros.bag.formats.files import (
    Chunk,
    ChunkedFile,
    Record,
    TopicType,
    read_up_to,
    shared,
    unpacked,
    whole,
)

MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")
# The channel and the time of recording.
_MESSAGE = struct.Struct("<H4xQ8x")
# The size and checksum of the records, and the length of the compression's name.
_CHUNK = struct.Struct("<16xQII")


class McapFile(ChunkedFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._types: dict[int, str] = {}
        self._topics: dict[int, str] = {}
        with path.open("rb") as file:
            end = file.seek(-len(MAGIC), io.SEEK_END)
            self.is_cut = file.read() != MAGIC
            if not self.is_cut:
                with suppress(Exception):
                    file.seek(0)
                    self._read_index(SeekingReader(file).get_summary() or Summary(), end)
            if not self.pieces:
                self._do_without_index(file, len(MAGIC), end + self.is_cut * (len(MAGIC) + 1))

    def _read_index(self, summary: Summary, end: int) -> None:
        """Each part of the summary is optional."""
        for schema in summary.schemas.values():
            self._types[schema.id] = schema.name
        for channel in summary.channels.values():
            self._declare(channel)
        if not (summary.statistics and summary.statistics.channel_message_counts and self._types):
            return
        for number, count in summary.statistics.channel_message_counts.items():
            self.counts[self._topics[number]] += count
        self.end_ns = summary.statistics.message_end_time
        self.pieces = [
            Chunk(
                chunk.message_start_time,
                shared(*(self._topics[number] for number in chunk.message_index_offsets or self._topics)),
                chunk.chunk_start_offset,
                chunk.chunk_start_offset + 1,
            )
            for chunk in summary.chunk_indexes
        ] or [Chunk(summary.statistics.message_start_time, self.forms, len(MAGIC), end)]

    def _declare(self, channel: Channel) -> None:
        self._topics[channel.id] = channel.topic
        name = normalize_msgtype(self._types.get(channel.schema_id, "unknown/Unknown"))
        self.forms.setdefault(channel.topic, TopicType(name, channel.message_encoding))

    def _next(self, file: BinaryIO) -> Iterator[Record]:
        kind, size = _RECORD.unpack(file.read(_RECORD.size))
        data = read_up_to(file, size)
        if kind == Opcode.MESSAGE:
            channel, recorded_ns = _MESSAGE.unpack_from(whole(data, size))
            yield Record(recorded_ns, self._topics[channel], data[_MESSAGE.size :])
        elif kind == Opcode.CHUNK:
            full, checksum, letters = _CHUNK.unpack_from(data)
            name_end = _CHUNK.size + letters
            chunk = unpacked(data[name_end + 8 :], data[_CHUNK.size : name_end].decode(), full)
            if checksum and len(chunk) == full and zlib.crc32(chunk) != checksum:
                raise ValueError("a chunk's checksum is wrong")
            yield from self._inside(chunk)
            whole(chunk, full)
        elif kind == Opcode.SCHEMA:
            schema = Schema.read(ReadDataStream(io.BytesIO(data)))
            self._types[schema.id] = schema.name
        elif kind == Opcode.CHANNEL:
            self._declare(Channel.read(ReadDataStream(io.BytesIO(data))))
        elif not kind:
            raise ValueError("it holds zeros where a record should be")
