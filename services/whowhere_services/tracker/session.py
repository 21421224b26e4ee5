"""Keeps the state of one stream: its coordinate frame, clock, sensors and track numbers."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from whowhere import limits
from whowhere.faults import FaultCode
from whowhere.geometry import Transform
from whowhere.results import Tracks
from whowhere.tracker import ImageBoxes, Observations, PlacedScan
from whowhere_services.common.checks import FaultError
from whowhere_services.common.pose2d import Pose2D
from whowhere_services.tracker.config import DEFAULT_CONFIG, TrackerConfig
from whowhere_services.tracker.filtering.image_tracker import ImageTracker
from whowhere_services.tracker.filtering.track_table import MAX_SENSORS
from whowhere_services.tracker.static_map import StaticMap

# The contract lets a reading be one second later than another sensor's. The rest allows for jitter.
_MAX_LAG_S = 1.5


class Method(Protocol):
    """Tracks people on the floor. There are two: `ProbabilisticTracker` and the paper's `CielniakTracker`.

    `stamp_s` is the reading's stamp in seconds since the stream's first reading. `sensors` has the names of
    all sensors so far, in the order in which they first came.
    """

    def step_scan(self, reading: PlacedScan, stamp_s: float, sensors: Sequence[str]) -> Tracks: ...

    def step_observations(self, reading: Observations, stamp_s: float, sensors: Sequence[str]) -> Tracks: ...

    def shift(self, motion: Pose2D) -> None:
        """Move every track after a reset of the odometry. `motion` is the old axes in the new ones."""


# This makes a method that has no tracks yet. Its argument yields the numbers for new tracks.
MethodFactory = Callable[[Iterator[int]], Method]


class TrackingSession:
    """Checks the order of a stream's readings, and passes each to the tracker for its kind."""

    def __init__(
        self, new_method: MethodFactory, static_map: StaticMap, config: TrackerConfig = DEFAULT_CONFIG
    ) -> None:
        self._new_method, self._static_map, self._config = new_method, static_map, config
        self._numbers = itertools.count(1)
        self._frame_id = ""
        self.restart()

    def restart(self) -> None:
        """Forget every track. The numbers go on, so that none is used twice."""
        self._method = self._new_method(self._numbers)
        self._image_tracker = ImageTracker(
            self._config.image_tracker, self._config.filter.appearance, self._numbers
        )
        self._stamps_ns: dict[str, int] = {}
        self._first_ns = 0

    def shift(self, motion: Transform) -> None:
        """Move every track after a reset of the odometry. `motion` is the old axes in the new ones."""
        self._method.shift(Pose2D.from_transform(motion))

    def step(self, reading: PlacedScan | Observations | ImageBoxes) -> Tracks:
        """Take in one reading, and return the tracks at its stamp. A change of frame restarts them."""
        if reading.frame != self._frame_id:
            self._frame_id = reading.frame
            self.restart()
        sensor = reading.scan.sensor if isinstance(reading, PlacedScan) else reading.sensor
        stamp_s = self._admit(sensor, reading.stamp_ns)
        if isinstance(reading, ImageBoxes):
            return self._image_tracker.step(reading, stamp_s)
        if isinstance(reading, PlacedScan):
            tracks = self._method.step_scan(reading, stamp_s, list(self._stamps_ns))
        else:
            tracks = self._method.step_observations(reading, stamp_s, list(self._stamps_ns))
        faults = self._static_map.faults(reading.frame, reading.map)
        return replace(tracks, faults=faults) if faults else tracks

    def _admit(self, sensor: str, stamp_ns: int) -> float:
        """Check a stamp, and return it in seconds since the first reading.

        Each sensor's readings must come in order, but they may lag behind another sensor's.
        """
        stamps = self._stamps_ns
        if not stamps:
            self._first_ns = stamp_ns
        if (early := stamps.get(sensor, stamp_ns) - stamp_ns) > 0:
            raise FaultError(FaultCode.STAMP_OUTLIER, f"it is {early / 1e9:.3f} s older than the one before")
        if (lag := (max(stamps.values(), default=stamp_ns) - stamp_ns) / 1e9) > _MAX_LAG_S:
            raise FaultError(
                FaultCode.CLOCK_SKEW, f"it is {lag:.3f} s older than another sensor's last reading"
            )
        limits.at_most(MAX_SENSORS, len(stamps) + (sensor not in stamps), "sensors on one stream")
        stamps[sensor] = stamp_ns
        return (stamp_ns - self._first_ns) / 1e9
