"""A ROS 1 bag, format 2.0.

Only the index of chunks is used. That of messages grows with the bag, and some writers get it wrong.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, RecordType, normalize, read_uint32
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

MAGIC = b"#ROSBAG V2.0\n"


class Ros1File(ChunkedFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._topics: dict[int, str] = {}
        with path.open("rb") as file:
            file.seek(len(MAGIC))
            header = Header.read(file, RecordType.BAGHEADER)
            if header.get("encryptor"):
                raise ValueError("it is encrypted; `rosbag decrypt` makes a plain copy")
            start = read_uint32(file) + file.tell()
            try:
                self._read_index(file, header)
            except Exception:
                self.is_cut = True
                self._do_without_index(file, start, path.stat().st_size + 1)

    def _read_index(self, file: BinaryIO, bag: Header) -> None:
        if not file.seek(bag.get_uint64("index_pos")):
            raise EOFError("the recorder never wrote the index")
        for _ in range(bag.get_uint32("conn_count")):
            self._declare(Header.read(file, RecordType.CONNECTION), file)
        for _ in range(bag.get_uint32("chunk_count")):
            chunk = Header.read(file, RecordType.CHUNK_INFO)
            size = read_uint32(file)
            counts = dict(struct.iter_unpack("<II", whole(read_up_to(file, size), size)))
            for connection, count in counts.items():
                self.counts[self._topics[connection]] += count
            if counts:
                offset, topics = (
                    chunk.get_uint64("chunk_pos"),
                    shared(*(self._topics[each] for each in counts)),
                )
                self.pieces.append(Chunk(chunk.get_time("start_time"), topics, offset, offset + 1))
                self.end_ns = max(self.end_ns, chunk.get_time("end_time"))

    def _declare(self, connection: Header, file: BinaryIO) -> None:
        topic = self._topics[connection.get_uint32("conn")] = normalize(connection.get_string("topic"))
        self.forms.setdefault(
            topic, TopicType(normalize_msgtype(Header.read(file).get_string("type")), "ros1")
        )

    def _next(self, file: BinaryIO) -> Iterator[Record]:
        header = Header.read(file)
        kind = header.get_uint8("op")
        if kind == RecordType.CONNECTION:
            self._declare(header, file)
            return
        size = read_uint32(file)
        data = read_up_to(file, size)
        if kind == RecordType.MSGDATA:
            yield Record(header.get_time("time"), self._topics[header.get_uint32("conn")], whole(data, size))
        elif kind == RecordType.CHUNK:
            # A chunk that was never closed claims no bytes. Unless compressed, its records simply follow.
            chunk = unpacked(data, header.get_string("compression"), header.get_uint32("size"))
            yield from self._inside(chunk)
            whole(chunk, header.get_uint32("size"))
