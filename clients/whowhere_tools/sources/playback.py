"""Orders, checks and places a recording's readings as a replay does, for tools that need no services."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from whowhere.geometry import Floats
from whowhere.images import Pixels
from whowhere.readings import Frame, Reading, Scan, to_request
from whowhere.results import Problem
from whowhere_services.common.checks.images import decoded_thumbnail
from whowhere_services.common.frame_synchronizer import FrameSynchronizer
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.common.rig import Rig
from whowhere_services.common.sequencer import Moment, Sequencer
from whowhere_services.common.stream_policy import REPLAY
from whowhere_tools.sources.recording import without_problems
from whowhere_tools.sources.scan_points import points_in_space

__all__ = ["Moment", "Playback"]


class Playback:
    """Plays readings in stamp order. While a moment is current, `rig` holds its calibrations and poses.

    Take the moments of `readings` from `moments`, or else `push` readings one by one.
    """

    def __init__(self, readings: Iterable[Reading | Problem], report: Callable[[Problem], None]) -> None:
        self.rig = Rig()
        self.synchronizer = FrameSynchronizer(self.rig.camera_of)
        self._validator = ReadingValidator(REPLAY, self.rig, self.synchronizer, report)
        self._sequencer = Sequencer(self._validator)
        self.moments = self._play(without_problems(readings, report))

    def push(self, reading: Reading) -> Iterator[Moment]:
        """Take in one reading, and return the moments that are now due."""
        return filter(None, self._sequencer.push(to_request(reading)))

    def drain(self) -> Iterator[Moment]:
        """Return the remaining moments, when the recording has ended."""
        return filter(None, self._sequencer.drain())

    def pixels(self, frame: Frame) -> Pixels | None:
        """Decode a frame. If it cannot be decoded, report the problem and return None."""
        with self._validator.refusing_if_invalid(frame):
            return frame.pixels()
        return None

    def returns(self, scan: Scan) -> Floats:
        """Return a scan's points in the tracking frame, in metres, with shape (points, 3).

        If the scan cannot be placed, report the problem and return no points.
        """
        with self._validator.refusing_if_invalid(scan):
            scan, pose = self.rig.place_scan(scan)
            return pose.laser.apply(points_in_space(scan))
        return np.empty((0, 3))

    def check(self, reading: Scan | Frame) -> Pixels | None:
        """Put a reading of the current moment through the gateway's checks, which report what they find.

        Returns a thumbnail of a frame, if the checks needed one.
        """
        pixels = None
        with self._validator.refusing_if_invalid(reading):
            if isinstance(reading, Frame) and self._validator.needs_pixels(reading):
                pixels = decoded_thumbnail(reading)
            self._validator.inspect(reading, pixels)
            if isinstance(reading, Scan) or self._validator.lasers_are_silent():
                self._validator.check_pose(reading, self.rig.sensor_pose(reading.stamp_ns))
                self._validator.health_report(reading.stamp_ns)
        return pixels

    def is_usable(self, frame: Frame) -> bool:
        """Say whether an image of this frame's sensor has been checked, and the sensor has no fatal fault."""
        return self._validator.is_usable(frame)

    def _play(self, readings: Iterable[Reading]) -> Iterator[Moment]:
        for reading in readings:
            yield from self.push(reading)
        yield from self.drain()
