"""One stream's tracking: its frame, clock, sensors and track numbers."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from whowhere import limits
from whowhere.faults import Fault, FaultCode
from whowhere.geometry import Transform
from whowhere.results import Tracks
from whowhere.tracker import ImageBoxes, Observations, PlacedScan
from whowhere_services.common.checks import FaultError
from whowhere_services.common.pose2d import Pose2D
from whowhere_services.tracker.filtering.image_tracker import ImageTracker
from whowhere_services.tracker.filtering.track_table import SENSORS
from whowhere_services.tracker.static_map import StaticMap

# A second is promised; the rest allows for jitter.
_LATEST_S = 1.5
_MAP_UNUSED = Fault(
    FaultCode.MAP_UNUSED,
    "the map or zones go unused until the robot has a pose in their frame; publish map to odom on tf",
    "tracker",
)


class Method(Protocol):
    """`stamp_s` counts from the first reading. `sensors` are the names heard so far, in order."""

    def take_scan(self, reading: PlacedScan, stamp_s: float, sensors: Sequence[str]) -> Tracks: ...

    def take_observations(self, reading: Observations, stamp_s: float, sensors: Sequence[str]) -> Tracks: ...

    def shift(self, motion: Pose2D) -> None:
        """Move every track rigidly, because the axes of the frame to track in have moved so."""


MethodFactory = Callable[[Iterator[int]], Method]


class TrackingSession:
    def __init__(self, new_method: MethodFactory, site: StaticMap) -> None:
        self._new_method, self._static_map = new_method, site
        self._numbers = itertools.count(1)
        self._frame = ""
        self.restart()

    def restart(self) -> None:
        self._method, self._boxes = self._new_method(self._numbers), ImageTracker(self._numbers)
        self._stamps_ns: dict[str, int] = {}
        self._first_ns = 0

    def shift(self, motion: Transform) -> None:
        self._method.shift(Pose2D.from_transform(motion))

    def step(self, reading: PlacedScan | Observations | ImageBoxes) -> Tracks:
        if reading.frame != self._frame:
            self._frame = reading.frame
            self.restart()
        sensor = reading.scan.sensor if isinstance(reading, PlacedScan) else reading.sensor
        stamp_s = self._admit(sensor, reading.stamp_ns)
        if isinstance(reading, ImageBoxes):
            return Tracks(reading.stamp_ns, reading.frame, self._boxes.step(reading, stamp_s))
        if isinstance(reading, PlacedScan):
            tracks = self._method.take_scan(reading, stamp_s, list(self._stamps_ns))
        else:
            tracks = self._method.take_observations(reading, stamp_s, list(self._stamps_ns))
        is_placed = self._static_map.is_placed(reading.frame, reading.map)
        return tracks if is_placed else replace(tracks, faults=(_MAP_UNUSED,))

    def _admit(self, sensor: str, stamp_ns: int) -> float:
        """Each sensor's readings come in order, but may lag behind another's."""
        stamps = self._stamps_ns
        if not stamps:
            self._first_ns = stamp_ns
        if (early := stamps.get(sensor, stamp_ns) - stamp_ns) > 0:
            raise FaultError(FaultCode.STAMP_OUTLIER, f"it is {early / 1e9:.3f} s older than the one before")
        if (lag := (max(stamps.values(), default=stamp_ns) - stamp_ns) / 1e9) > _LATEST_S:
            raise FaultError(
                FaultCode.CLOCK_SKEW, f"it is {lag:.3f} s older than another sensor's last reading"
            )
        limits.at_most(SENSORS, len(stamps) + (sensor not in stamps), "sensors on one stream")
        stamps[sensor] = stamp_ns
        return (stamp_ns - self._first_ns) / 1e9
