"""Sorts a replay's readings by their stamps."""

import heapq
import itertools
from collections.abc import Iterator

from whowhere.readings import Calibration, Frame, Pose, Reading, Scan
from whowhere_services.common.checks.clocks import WINDOW_NS

# These bound the buffer even if the stamps do not advance.
_MOST_READINGS = 5000
_MOST_BYTES = 128 * 2**20
# Among readings with one stamp, a scan needs the pose, and a frame needs the scan's tracks.
_ORDER_AT_ONE_STAMP = {Calibration: 0, Pose: 1, Scan: 2, Frame: 3}


def byte_count(reading: Reading) -> int:
    """Return the size of a reading's image or ranges. Other readings are too small to count."""
    if isinstance(reading, Frame):
        return reading.image.byte_count
    if isinstance(reading, Scan) and reading.layers:
        # Each range of a layer takes two bytes, and its time one.
        return reading.ranges.nbytes + 3 * reading.layers.ranges.size
    return reading.ranges.nbytes if isinstance(reading, Scan) else 0


class ReorderBuffer:
    """Holds each reading until one arrives that is a second newer, and gives them out in stamp order."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, int, int, Reading]] = []
        """An entry is a stamp, the order at one stamp, the order of arrival, a size and the reading."""
        self._arrivals = itertools.count()
        self._bytes = 0

    def add(self, reading: Reading) -> Iterator[list[Reading]]:
        """Add a reading, and yield those that are now due, in groups that share a stamp."""
        size, order = byte_count(reading), _ORDER_AT_ONE_STAMP[type(reading)]
        heapq.heappush(self._heap, (reading.stamp_ns, order, next(self._arrivals), size, reading))
        self._bytes += size
        while self._heap and (
            self._heap[0][0] < reading.stamp_ns - WINDOW_NS
            or len(self._heap) > _MOST_READINGS
            or self._bytes > _MOST_BYTES
        ):
            yield self._pop_oldest()

    def clear(self) -> None:
        """Drop every reading."""
        self._heap, self._bytes = [], 0

    def drain(self) -> Iterator[list[Reading]]:
        """Yield every reading that is held, in groups that share a stamp."""
        while self._heap:
            yield self._pop_oldest()

    def _pop_oldest(self) -> list[Reading]:
        stamp_ns, readings = self._heap[0][0], []
        while self._heap and self._heap[0][0] == stamp_ns:
            *_, size, reading = heapq.heappop(self._heap)
            self._bytes -= size
            readings.append(reading)
        return readings
