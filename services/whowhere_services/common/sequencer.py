"""Puts a recording's requests in the order in which a replay processes them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from whowhere.readings import Calibration, Frame, Pose, Reading, Scan
from whowhere.v1 import gateway_pb2
from whowhere_services.common.reading_validator import ReadingValidator, TimeBreak
from whowhere_services.common.reorder_buffer import ReorderBuffer

Moment = list[Scan | Frame]
"""The scans and frames that share one stamp."""


class Sequencer:
    """Turns requests into moments, in stamp order. While a moment is current, the rig is as it was then."""

    def __init__(
        self, validator: ReadingValidator, on_buffered: Callable[[Reading], None] = lambda _: None
    ) -> None:
        """`on_buffered` is called with each reading before it waits for its turn."""
        self._validator, self._on_buffered = validator, on_buffered
        self._buffer = ReorderBuffer()

    def push(self, request: gateway_pb2.StreamRequest) -> Iterator[Moment]:
        """Take in a request, and yield the moments that are now due."""
        return self._sort(self._validator.admit(request))

    def drain(self) -> Iterator[Moment]:
        """Yield all remaining moments, when the recording has ended."""
        return self._sort(chain(self._validator.drain(), [TimeBreak()]))

    def clear(self) -> None:
        """Drop the readings that are waiting."""
        self._buffer.clear()

    def _sort(self, admitted: Iterable[Reading | TimeBreak]) -> Iterator[Moment]:
        for item in admitted:
            if isinstance(item, TimeBreak):
                yield from map(self._advance_to, self._buffer.drain())
            else:
                self._on_buffered(item)
                yield from map(self._advance_to, self._buffer.add(item))

    def _advance_to(self, readings: Iterable[Reading]) -> Moment:
        """Apply one stamp's calibrations and poses, and return its other readings."""
        moment: Moment = []
        for reading in readings:
            if isinstance(reading, Calibration):
                self._validator.apply_calibration(reading)
            elif isinstance(reading, Pose):
                self._validator.note_pose(reading)
            else:
                moment.append(reading)
        return moment
