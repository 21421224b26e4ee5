"""Recordings: ROS bags and video files, read as a robot's readings."""

from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Protocol, TypeVar

from whowhere.errors import InvalidInputError
from whowhere.readings import Reading, SensorKind
from whowhere.results import Problem
from whowhere_tools.ros.bag.formats.folders import has_bag_name
from whowhere_tools.ros.bag.reader import Bag
from whowhere_tools.ros.convert.topics import LEAVE_OUT, Choices, chosen
from whowhere_tools.sources.rig_file import read_rig

__all__ = ["Choices", "Recording", "has_bag_name", "open_recording", "without_problems"]

Item = TypeVar("Item")


class Recording(Protocol):
    @property
    def kinds(self) -> Collection[SensorKind]: ...

    @property
    def result_count(self) -> int:
        """About how many scans it has or, with no laser, frames."""

    @property
    def seconds(self) -> float: ...

    def readings(self) -> Iterator[Reading | Problem]:
        """Streamed from the start, each time it is called. A message that cannot be read is a Problem."""


class RecordedFile(Recording, Protocol):
    @property
    def summary(self) -> str:
        """Where each sensor's readings come from."""


def without_problems(items: Iterable[Item | Problem], report: Callable[[Problem], None]) -> Iterator[Item]:
    for item in items:
        if isinstance(item, Problem):
            report(item)
        else:
            yield item


def open_recording(path: Path, topics: Choices, rig: Path | None = None) -> RecordedFile:
    """`topics` holds the user's choices; the rest are found. `rig` is a rig file."""
    if not path.exists():
        raise InvalidInputError(f"{path} does not exist")
    if path.is_dir() or has_bag_name(path):
        return Bag(path, topics, read_rig(rig))
    if any(topic != LEAVE_OUT for kind in topics for topic in chosen(topics, kind)):
        raise InvalidInputError(
            f"{path} is not a bag (.bag, .mcap, .db3 or a folder), so it has no topics to choose"
        )
    # Here, so that a robot with only lasers does not wait for OpenCV.
    from whowhere_tools.sources.video import Video

    return Video(path, read_rig(rig))
