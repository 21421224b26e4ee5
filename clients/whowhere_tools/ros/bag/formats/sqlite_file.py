"""A ROS 2 bag's SQLite file."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rosbags.typesys.msg import normalize_msgtype

from whowhere_tools.ros.bag.formats.files import BagFile, Chunk, Record, TopicType

MAGIC = b"SQLite format 3\0"


class SqliteFile(BagFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        totals = []
        try:
            totals = list(
                self._rows(
                    "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY 1"
                )
            )
        except sqlite3.DatabaseError:
            self.is_cut = True
            by_topic: dict[int, tuple[int, int, int, int]] = {}
            with suppress(sqlite3.DatabaseError):
                for number, recorded_ns in self._rows("SELECT topic_id, timestamp FROM messages ORDER BY id"):
                    _, count, start_ns, _ = by_topic.get(number, (number, 0, recorded_ns, 0))
                    by_topic[number] = number, count + 1, start_ns, recorded_ns
            totals = list(by_topic.values())
        self._topics: dict[int, str] = {}
        for number, topic, name, encoding in self._rows(
            "SELECT id, name, type, serialization_format FROM topics"
        ):
            self._topics[number] = topic
            self.forms.setdefault(topic, TopicType(normalize_msgtype(name), encoding))
        for number, count, _, end_ns in totals:
            self.counts[self._topics[number]] += count
            self.end_ns = max(self.end_ns, end_ns)
        if totals:
            self.pieces = [Chunk(min(start_ns for _, _, start_ns, _ in totals), self.counts)]

    def read(self, piece: Chunk, topics: Collection[str]) -> Iterator[Record]:
        numbers = ", ".join(str(int(number)) for number, topic in self._topics.items() if topic in topics)
        order = "id" if self.is_cut else "timestamp, id"
        query = (
            f"SELECT timestamp, topic_id, data FROM messages WHERE topic_id IN ({numbers}) ORDER BY {order}"
        )
        for recorded_ns, number, data in self._rows(query):
            yield Record(recorded_ns, self._topics[number], data)
        if self.is_cut:
            raise EOFError

    def _rows(self, query: str) -> Iterator[Any]:
        # A recorder that was killed may leave its last messages in the log, which `immutable` would ignore.
        mode = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        address = f"{self.path.absolute().as_uri()}?{mode}"
        with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
            if self.is_cut:
                # Only with this does SQLite open a file that is shorter than its header says.
                database.execute("PRAGMA writable_schema = ON")
            yield from database.execute(query)
