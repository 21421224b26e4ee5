"""A recording as a replaying gateway orders and places it, for tools that need no services."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from whowhere.geometry import Floats
from whowhere.images import Pixels
from whowhere.readings import Frame, Reading, Scan, to_request
from whowhere.results import Mode, Problem
from whowhere_services.common.checks.images import decoded_thumbnail
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.gateway.scheduling.replay import Moment, Sequencer
from whowhere_tools.sources.recording import without_problems

__all__ = ["Moment", "Playback", "without_problems"]


class Playback:
    """While a moment is current, `rig` holds the calibrations and poses for it.

    Take the moments of `readings` from `moments`, or else `push` readings one by one.
    """

    def __init__(self, readings: Iterable[Reading | Problem], report: Callable[[Problem], None]) -> None:
        self._intake = ReadingValidator(Mode.REPLAY, report)
        self._sequencer = Sequencer(self._intake)
        self.rig = self._intake.rig
        self.moments = self._play(without_problems(readings, report))

    def push(self, reading: Reading) -> Iterator[Moment]:
        return filter(None, self._sequencer.push(to_request(reading)))

    def drain(self) -> Iterator[Moment]:
        return filter(None, self._sequencer.drain())

    def pixels(self, frame: Frame) -> Pixels | None:
        """None, and a problem, if it cannot be decoded."""
        with self._intake.skipping_if_bad(frame):
            return frame.pixels()
        return None

    def returns(self, scan: Scan) -> Floats:
        """The x, y and z of its returns in the tracks' frame. Empty, and a problem, if it has no place."""
        with self._intake.skipping_if_bad(scan):
            scan, placement = self.rig.placed(scan)
            return placement.laser.apply(scan.points())
        return np.empty((0, 3))

    def check(self, reading: Scan | Frame) -> Pixels | None:
        """Put a reading of the current moment through the gateway's checks, which report what they find.

        Returns a thumbnail of a frame, if the checks needed one.
        """
        pixels = None
        with self._intake.skipping_if_bad(reading):
            if isinstance(reading, Frame) and self._intake.wants_pixels(reading):
                pixels = decoded_thumbnail(reading)
            self._intake.inspect(reading, pixels)
            if isinstance(reading, Scan) or self._intake.lasers_are_silent():
                self._intake.check_pose(reading, self.rig.placement(reading.stamp_ns))
                self._intake.health(reading.stamp_ns)
        return pixels

    def _play(self, readings: Iterable[Reading]) -> Iterator[Moment]:
        for reading in readings:
            yield from self.push(reading)
        yield from self.drain()
