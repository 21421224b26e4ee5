"""Opens a recording, which is a ROS bag or a video file, as a robot's readings."""

from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Protocol, TypeVar

from whowhere.errors import InvalidInputError
from whowhere.readings import Reading, SensorKind
from whowhere.results import Problem
from whowhere_tools.ros.bag.formats.folders import has_bag_name
from whowhere_tools.ros.bag.recording import BagRecording
from whowhere_tools.ros.convert.topics import LEAVE_OUT, Choices, chosen
from whowhere_tools.sources.rig_file import read_rig

__all__ = ["Choices", "Recording", "has_bag_name", "open_recording", "without_problems"]

Item = TypeVar("Item")


class Recording(Protocol):
    """Gives a finite sequence of one robot's readings, which can be read more than once."""

    @property
    def kinds(self) -> Collection[SensorKind]:
        """Return the kinds of its lasers and cameras."""

    @property
    def result_count(self) -> int:
        """Return about how many results it gives: one for each scan or, with no laser, for each image."""

    @property
    def seconds(self) -> float:
        """Return its duration."""

    def readings(self) -> Iterator[Reading | Problem]:
        """Yield the readings from the start. A message that cannot be read gives a `Problem`."""


class RecordedFile(Recording, Protocol):
    """Is a recording that was opened from the user's files."""

    @property
    def summary(self) -> str:
        """Return one line that says where each sensor's readings come from."""


def without_problems(items: Iterable[Item | Problem], report: Callable[[Problem], None]) -> Iterator[Item]:
    """Pass each problem to `report`, and yield all other items."""
    for item in items:
        if isinstance(item, Problem):
            report(item)
        else:
            yield item


def open_recording(path: Path, topics: Choices, rig: Path | None = None) -> RecordedFile:
    """Open a bag or a video file, with an optional rig file.

    `topics` holds the topics that the user named. The other sensors of a bag are chosen automatically.
    """
    if not path.exists():
        raise InvalidInputError(f"{path} does not exist")
    if path.is_dir() or has_bag_name(path):
        return BagRecording(path, topics, read_rig(rig))
    if any(topic != LEAVE_OUT for kind in topics for topic in chosen(topics, kind)):
        raise InvalidInputError(
            f"{path} is not a bag (.bag, .mcap, .db3 or a folder), so it has no topics to choose"
        )
    # It is imported here, so that a robot with only lasers does not wait for OpenCV to load.
    from whowhere_tools.sources.video import Video

    return Video(path, read_rig(rig))
