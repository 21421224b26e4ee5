"""Reads an MCAP file, from ROS 2 or converted from ROS 1.

The `mcap` library reads the index, the schemas and the channels. Chunks and messages are unpacked here, even
in sound files, because the library's readers cannot do the following:

- Limit the size of a decompressed chunk. A few kilobytes can make them allocate hundreds of megabytes.
- Go on after a damaged chunk, or give the first part of a truncated one.
- Notice zeros in place of a record, which a power failure leaves. They skip those as unknown records.
- Give the messages of a file without chunks one by one. `SeekingReader` loads them all to sort them.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from mcap.reader import SeekingReader
from mcap.records import Channel, McapRecord, Schema
from mcap.stream_reader import StreamReader
from mcap.summary import Summary

from whowhere_tools.ros.bag.formats.bag_file import Chunk, RawMessage
from whowhere_tools.ros.bag.formats.record_file import (
    RecordFile,
    decompress,
    indexed_chunk,
    read_up_to,
    require_size,
)

# A complete file starts and ends with these bytes.
MAGIC = b"\x89MCAP0\r\n"

_OP_SCHEMA = 0x03
_OP_CHANNEL = 0x04
_OP_MESSAGE = 0x05
_OP_CHUNK = 0x06

# Each record starts with its opcode and the length of its body.
_RECORD_PREFIX = struct.Struct("<BQ")
# A message's body starts with its channel, a sequence number, its time of recording and its time of
# publication. The second and the fourth are skipped.
_MESSAGE_PREFIX = struct.Struct("<H4xQ8x")
# A chunk's body starts with two times, which are skipped, the size and the CRC-32 of its decompressed
# content, and the length of its compression's name. The name, the data's length and the data follow.
_CHUNK_PREFIX = struct.Struct("<16xQII")
_DATA_LENGTH_BYTES = 8


class McapFile(RecordFile):
    """Reads one `.mcap` file, by the index in its summary section if that is present and intact."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._type_by_schema: dict[int, str] = {}
        self._topic_by_channel: dict[int, str] = {}
        with path.open("rb") as file:
            end_offset = file.seek(-len(MAGIC), io.SEEK_END)
            self.is_truncated = file.read() != MAGIC
            if self.is_truncated:
                end_offset = file.tell()
            else:
                with suppress(Exception):
                    file.seek(0)
                    self._read_index(SeekingReader(file).get_summary() or Summary(), end_offset)
            if not self.chunks:
                self._scan_without_index(file, len(MAGIC), end_offset)

    def _read_index(self, summary: Summary, end_offset: int) -> None:
        """Fill `chunks` if the summary says enough. Each of its parts is optional."""
        for record in (*summary.schemas.values(), *summary.channels.values()):
            self._declare(record)
        statistics = summary.statistics
        if not (statistics and statistics.channel_message_counts and self._type_by_schema):
            return
        for channel, count in statistics.channel_message_counts.items():
            self.message_counts[self._topic_by_channel[channel]] += count
        self.end_ns = statistics.message_end_time
        chunks = []
        for index in summary.chunk_indexes:
            # A chunk that does not list its channels may hold any of them.
            channels = index.message_index_offsets or self._topic_by_channel
            topics = tuple(self._topic_by_channel[channel] for channel in channels)
            chunks.append(indexed_chunk(index.message_start_time, topics, index.chunk_start_offset))
        self.chunks = chunks or [
            Chunk(statistics.message_start_time, self.topic_types, len(MAGIC), end_offset)
        ]

    def _declare(self, record: McapRecord) -> None:
        """Note a schema, which names a message type, or a channel, which names a topic."""
        if isinstance(record, Schema):
            self._type_by_schema[record.id] = record.name
        elif isinstance(record, Channel):
            self._topic_by_channel[record.id] = record.topic
            type_name = self._type_by_schema.get(record.schema_id, "unknown/Unknown")
            self._add_topic(record.topic, type_name, record.message_encoding)

    def _read_record(self, file: BinaryIO) -> Iterator[RawMessage]:
        prefix = file.read(_RECORD_PREFIX.size)
        opcode, size = _RECORD_PREFIX.unpack(prefix)
        body = read_up_to(file, size)
        if opcode == _OP_MESSAGE:
            channel, recorded_ns = _MESSAGE_PREFIX.unpack_from(require_size(body, size))
            yield RawMessage(recorded_ns, self._topic_by_channel[channel], body[_MESSAGE_PREFIX.size :])
        elif opcode == _OP_CHUNK:
            yield from self._read_chunk(body)
        elif opcode in (_OP_SCHEMA, _OP_CHANNEL):
            self._declare(next(StreamReader(io.BytesIO(prefix + body), skip_magic=True).records))
        elif not opcode:
            raise ValueError("it holds zeros where a record should be")

    def _read_chunk(self, body: bytes) -> Iterator[RawMessage]:
        size, crc, name_length = _CHUNK_PREFIX.unpack_from(body)
        name_end = _CHUNK_PREFIX.size + name_length
        compression = body[_CHUNK_PREFIX.size : name_end].decode()
        content = decompress(body[name_end + _DATA_LENGTH_BYTES :], compression, size)
        # A CRC of 0 means that the writer computed none. That of a truncated chunk cannot be checked.
        if crc and len(content) == size and zlib.crc32(content) != crc:
            raise ValueError("a chunk's checksum is wrong")
        return self._read_chunk_content(content, size)
