"""The messages in a bag's files, in the order of recording, with no ROS installed."""

import heapq
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import zstandard

from whowhere.errors import InvalidInputError
from whowhere.results import Problem
from whowhere_tools.ros.bag.formats import mcap_file, ros1_file, sqlite_file
from whowhere_tools.ros.bag.formats.files import RECORD_BYTES, BagFile, Chunk
from whowhere_tools.ros.bag.formats.folders import files_of
from whowhere_tools.ros.convert.codecs import RosMessage, decoded


class Storage:
    def __init__(self, path: Path) -> None:
        self._files: list[BagFile] = []
        self.unreadable: list[Problem] = []
        for file in files_of(path):
            try:
                self._files.append(self._opened(file))
            except Exception as error:
                self.unreadable.append(
                    Problem(str(file), 0, f"it is left out ({_cause(error)}); copy it anew")
                )
                failure = f"{file} cannot be read as a bag: {_cause(error)}"
        if not self._files:
            raise InvalidInputError(failure)
        self.counts = sum((file.counts for file in self._files), Counter())
        self.types = {
            topic: form.type
            for file in self._files
            for topic, form in file.forms.items()
            if self.counts[topic]
        }
        self.is_cut = any(file.is_cut for file in self._files)
        self._pieces = sorted(
            ((piece, file) for file in self._files for piece in file.pieces),
            key=lambda each: each[0].start_ns,
        )
        end_ns = max(file.end_ns for file in self._files)
        self.seconds = max(end_ns - self._pieces[0][0].start_ns, 0) / 1e9 if self._pieces else 0.0

    def messages(self, topics: Collection[str]) -> Iterator[RosMessage | Problem]:
        """A piece is opened only when its time has come, so few are in memory at once."""
        wanted = frozenset(topics)
        opened: list[tuple[int, int, RosMessage | Problem, Iterator[RosMessage | Problem]]] = []

        def advance(number: int, rest: Iterator[RosMessage | Problem]) -> None:
            if item := next(rest, None):
                due_ns = item.arrived_ns if isinstance(item, RosMessage) else item.stamp_ns
                heapq.heappush(opened, (due_ns, number, item, rest))

        def before(limit_ns: float) -> Iterator[RosMessage | Problem]:
            while opened and opened[0][0] <= limit_ns:
                _, number, item, rest = heapq.heappop(opened)
                yield item
                advance(number, rest)

        for number, (piece, file) in enumerate(self._pieces):
            if not wanted.isdisjoint(piece.topics):
                yield from before(piece.start_ns)
                advance(number, _read(file, piece, wanted))
        yield from before(float("inf"))

    def _opened(self, path: Path) -> BagFile:
        with path.open("rb") as file:
            start = file.read(len(sqlite_file.MAGIC))
            if start.startswith(zstandard.FRAME_HEADER) and path.suffix == ".zstd":
                folder = tempfile.mkdtemp(prefix="whowhere-")
                weakref.finalize(self, shutil.rmtree, folder)
                file.seek(0)
                with Path(folder, path.stem).open("wb") as plain:
                    zstandard.ZstdDecompressor().copy_stream(file, plain)
                return self._opened(Path(folder, path.stem))
        if start.startswith(ros1_file.MAGIC):
            return ros1_file.Ros1File(path)
        if start.startswith(mcap_file.MAGIC):
            return mcap_file.McapFile(path)
        if start.startswith(sqlite_file.MAGIC):
            return sqlite_file.SqliteFile(path)
        raise ValueError("it is none of ROS 1 (format 2.0), MCAP and SQLite" if start else "it is empty")


def _read(file: BagFile, piece: Chunk, topics: Collection[str]) -> Iterator[RosMessage | Problem]:
    recorded_ns = piece.start_ns
    try:
        for recorded_ns, topic, data in file.read(piece, topics):
            try:
                # rosbag2 can compress each message. No CDR message starts as Zstandard does.
                if data.startswith(zstandard.FRAME_HEADER) and file.forms[topic].encoding == "cdr":
                    data = zstandard.decompress(data, RECORD_BYTES)
                yield RosMessage(topic, recorded_ns, decoded(data, *file.forms[topic]))
            except InvalidInputError as error:
                yield Problem(topic, recorded_ns, str(error))
    except Exception as error:
        cause = (
            "the file is cut short here, and all before is used; stop the recorder cleanly next time"
            if file.is_cut
            else f"the file is damaged here ({_cause(error)}), and a part is left out; copy it anew"
        )
        yield Problem(file.path.name, recorded_ns, cause)


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
