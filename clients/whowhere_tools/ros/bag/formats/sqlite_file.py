"""Reads a ROS 2 bag's SQLite file, with the standard library's `sqlite3`.

`rosbags.rosbag2.Reader` is not used, even for sound files. It ignores the write-ahead log, and so silently
loses the last messages of a recorder that was killed. It also cannot open a path that contains `#`.
"""

import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from whowhere_tools.ros.bag.formats.bag_file import BagFile, Chunk, RawMessage

MAGIC = b"SQLite format 3\0"


class _TopicTotal(NamedTuple):
    topic_id: int
    message_count: int
    start_ns: int
    end_ns: int


class SqliteFile(BagFile):
    """Reads one `.db3` file. The whole file is one chunk, and SQLite sorts its messages."""

    def __init__(self, path: Path, make_temporary_folder: Callable[[], Path]) -> None:
        super().__init__(path)
        self._uri = _read_only_uri(path, make_temporary_folder)
        try:
            totals = self._count_by_query()
        except sqlite3.DatabaseError:
            self.is_truncated = True
            totals = self._count_row_by_row()
        self._topic_by_id: dict[int, str] = {}
        query = "SELECT id, name, type, serialization_format FROM topics"
        for topic_id, topic, type_name, encoding in self._rows(query):
            self._topic_by_id[topic_id] = topic
            self._add_topic(topic, type_name, encoding)
        for total in totals:
            self.message_counts[self._topic_by_id[total.topic_id]] += total.message_count
            self.end_ns = max(self.end_ns, total.end_ns)
        if totals:
            self.chunks = [Chunk(min(total.start_ns for total in totals), self.message_counts)]

    def read(self, chunk: Chunk, topics: Collection[str]) -> Iterator[RawMessage]:
        ids = ", ".join(
            str(int(topic_id)) for topic_id, topic in self._topic_by_id.items() if topic in topics
        )
        # In a truncated file, the index of times may be lost. The order of writing needs no index.
        order = "id" if self.is_truncated else "timestamp, id"
        query = f"SELECT timestamp, topic_id, data FROM messages WHERE topic_id IN ({ids}) ORDER BY {order}"
        for recorded_ns, topic_id, data in self._rows(query):
            yield RawMessage(recorded_ns, self._topic_by_id[topic_id], data)
        if self.is_truncated:
            raise EOFError("the file has no proper end")

    def _count_by_query(self) -> list[_TopicTotal]:
        query = "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY 1"
        return [_TopicTotal(*row) for row in self._rows(query)]

    def _count_row_by_row(self) -> list[_TopicTotal]:
        """Count the messages of a damaged file, up to the first row that cannot be read."""
        totals: dict[int, _TopicTotal] = {}
        with suppress(sqlite3.DatabaseError):
            for topic_id, recorded_ns in self._rows("SELECT topic_id, timestamp FROM messages ORDER BY id"):
                so_far = totals.get(topic_id) or _TopicTotal(topic_id, 0, recorded_ns, recorded_ns)
                totals[topic_id] = _TopicTotal(
                    topic_id, so_far.message_count + 1, so_far.start_ns, recorded_ns
                )
        return list(totals.values())

    def _rows(self, query: str) -> Iterator[Any]:
        with closing(sqlite3.connect(self._uri, uri=True, check_same_thread=False)) as database:
            if self.is_truncated:
                # Only with this setting does SQLite open a file that is shorter than its header says.
                database.execute("PRAGMA writable_schema = ON")
            yield from database.execute(query)


def _read_only_uri(path: Path, make_temporary_folder: Callable[[], Path]) -> str:
    """Return a URI under which SQLite sees every message, and writes nothing beside the bag."""
    log, log_index = Path(f"{path}-wal"), Path(f"{path}-shm")
    if not log.exists():
        return f"{path.absolute().as_uri()}?immutable=1"
    # A killed recorder may leave its last messages in the write-ahead log, which `immutable` would ignore.
    if log_index.exists():
        return f"{path.absolute().as_uri()}?mode=ro&readonly_shm=1"
    # SQLite creates the log's index beside the database if that is missing, so a copy is read.
    folder = make_temporary_folder()
    for file in (path, log):
        shutil.copyfile(file, folder / file.name)
    return f"{(folder / path.name).absolute().as_uri()}?mode=ro"
