"""Recordings: ROS bags and video files, read as a robot's readings."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Protocol

from whowhere.errors import InvalidInputError
from whowhere.readings import Reading, SensorKind
from whowhere.results import Problem
from whowhere_tools.recordings.bag import Bag
from whowhere_tools.recordings.topics import LEAVE_OUT, Choices, chosen
from whowhere_tools.recordings.video import Video

_BAG_METADATA = "metadata.yaml"


class Recording(Protocol):
    @property
    def kinds(self) -> Collection[SensorKind]: ...

    @property
    def result_count(self) -> int:
        """About how many scans it has or, with no laser, colour frames."""

    @property
    def seconds(self) -> float: ...

    def readings(self) -> Iterator[Reading | Problem]:
        """Streamed from the start, each time it is called. A message that cannot be read is a Problem."""


def has_bag_name(path: Path) -> bool:
    return path.suffix in (".bag", ".mcap", ".db3") or path.name == _BAG_METADATA


def open_recording(path: Path, topics: Choices) -> Bag | Video:
    """`topics` holds the user's choices; the rest are found."""
    if not path.exists():
        raise InvalidInputError(f"{path} does not exist")
    if path.is_dir() or has_bag_name(path):
        return Bag(path.parent if path.name == _BAG_METADATA else path, topics)
    if any(topic != LEAVE_OUT for kind in topics for topic in chosen(topics, kind)):
        raise InvalidInputError(
            f"{path} is not a bag (.bag, .mcap, .db3 or a folder), so it has no topics to choose"
        )
    return Video(path)
