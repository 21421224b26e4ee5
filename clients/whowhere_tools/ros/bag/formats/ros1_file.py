"""Reads a ROS 1 bag of format 2.0.

`rosbags.rosbag1.Reader` is not used, even for sound bags, for these reasons:

- It loads an index entry for every message, so its memory grows with the bag. Only the index of chunks is
  used here.
- Some writers get the index of messages wrong, and it then fails, although every message is intact.
- It decompresses a chunk of any size, and it stops at the first damaged chunk.
- It refuses a bag that has no index, which is what a killed recorder leaves.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from whowhere_tools.ros.bag.formats.bag_file import RawMessage
from whowhere_tools.ros.bag.formats.record_file import (
    RecordFile,
    decompress,
    indexed_chunk,
    read_up_to,
    require_size,
)

MAGIC = b"#ROSBAG V2.0\n"

# A record is a header and then data, each preceded by its length. The header's field "op" gives its kind.
_OP_MESSAGE = b"\x02"
_OP_BAG_HEADER = b"\x03"
_OP_CHUNK = b"\x05"
_OP_CHUNK_INFO = b"\x06"
_OP_CONNECTION = b"\x07"

_UINT32 = struct.Struct("<I")
_UINT32_PAIR = struct.Struct("<II")


class _Header(dict[str, bytes]):
    """Holds the fields of a record's header by name."""

    def __missing__(self, name: str) -> bytes:
        raise ValueError(f"a record's header has no field {name!r}")

    def integer(self, name: str) -> int:
        return int.from_bytes(self[name], "little")

    def time_ns(self, name: str) -> int:
        seconds, nanoseconds = _UINT32_PAIR.unpack(self[name])
        return int(seconds * 10**9 + nanoseconds)


class Ros1File(RecordFile):
    """Reads one `.bag` file, by its index of chunks if that is intact."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._topic_by_connection: dict[int, str] = {}
        with path.open("rb") as file:
            file.seek(len(MAGIC))
            bag_header = _read_header(file, _OP_BAG_HEADER)
            if bag_header.get("encryptor"):
                raise ValueError("it is encrypted; `rosbag decrypt` makes a plain copy")
            padding_bytes = _read_length(file)
            first_record_offset = file.tell() + padding_bytes
            try:
                self._read_index(file, bag_header)
            except Exception:
                self.is_truncated = True
                self._scan_without_index(file, first_record_offset, path.stat().st_size)

    def _read_index(self, file: BinaryIO, bag_header: _Header) -> None:
        index_offset = bag_header.integer("index_pos")
        if not index_offset:
            raise EOFError("the recorder never wrote the index")
        file.seek(index_offset)
        for _ in range(bag_header.integer("conn_count")):
            self._read_connection(_read_header(file, _OP_CONNECTION), file)
        for _ in range(bag_header.integer("chunk_count")):
            info = _read_header(file, _OP_CHUNK_INFO)
            count_by_connection = dict(_UINT32_PAIR.iter_unpack(_read_block(file)))
            topics = tuple(self._topic_by_connection[connection] for connection in count_by_connection)
            for topic, count in zip(topics, count_by_connection.values(), strict=True):
                self.message_counts[topic] += count
            if topics:
                self.chunks.append(
                    indexed_chunk(info.time_ns("start_time"), topics, info.integer("chunk_pos"))
                )
                self.end_ns = max(self.end_ns, info.time_ns("end_time"))

    def _read_connection(self, header: _Header, file: BinaryIO) -> None:
        """Note the topic of a connection record. The record's data has the form of a second header."""
        topic = _without_spare_slashes(header["topic"].decode())
        self._topic_by_connection[header.integer("conn")] = topic
        self._add_topic(topic, _read_header(file)["type"].decode(), "ros1")

    def _read_record(self, file: BinaryIO) -> Iterator[RawMessage]:
        header = _read_header(file)
        op = header["op"]
        if op == _OP_CONNECTION:
            self._read_connection(header, file)
        elif op == _OP_MESSAGE:
            topic = self._topic_by_connection[header.integer("conn")]
            yield RawMessage(header.time_ns("time"), topic, _read_block(file))
        else:
            data = read_up_to(file, _read_length(file))
            if op == _OP_CHUNK:
                # A chunk that the recorder never closed states a size of 0. Unless it is compressed, its
                # records follow it in the file, and are read as if they were outside any chunk.
                size = header.integer("size")
                content = decompress(data, header["compression"].decode(), size)
                yield from self._read_chunk_content(content, size)


def _read_length(file: BinaryIO) -> int:
    length: int = _UINT32.unpack(file.read(_UINT32.size))[0]
    return length


def _read_block(file: BinaryIO) -> bytes:
    """Read a length, and then exactly that many bytes."""
    size = _read_length(file)
    return require_size(read_up_to(file, size), size)


def _read_header(file: BinaryIO, expected_op: bytes | None = None) -> _Header:
    """Read a block of fields. Each field is a length, followed by `name=value`."""
    block, header, end = _read_block(file), _Header(), 0
    while end < len(block):
        start = end + _UINT32.size
        end = start + _UINT32.unpack_from(block, end)[0]
        name, equals_sign, value = block[start:end].partition(b"=")
        if not equals_sign or end > len(block):
            raise ValueError("a record's header is malformed")
        header[name.decode()] = value
    if expected_op and header["op"] != expected_op:
        raise ValueError("a record is not of the kind that belongs there")
    return header


def _without_spare_slashes(topic: str) -> str:
    """Remove doubled and trailing slashes, which mean nothing in ROS 1."""
    root = "/" if topic.startswith("/") else ""
    return root + "/".join(part for part in topic.split("/") if part)
