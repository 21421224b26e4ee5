"""Sorts a replay's readings by their stamps."""

import heapq
import itertools
from collections.abc import Iterator

from whowhere.readings import Calibration, Frame, Pose, Reading, Scan
from whowhere_services.common.checks.clocks import WINDOW_NS
from whowhere_services.gateway.scheduling.memory_budget import byte_count

# Bounds for when stamps do not advance.
_MOST_HELD, _MOST_HELD_BYTES = 5000, 128 * 2**20
# At one stamp, a frame is cut with the tracks of the scan.
_RANKS = {Calibration: 0, Pose: 1, Scan: 2, Frame: 3}


class ReorderBuffer:
    """Holds readings until the newest stamp is a window past them, then gives them out in stamp order."""

    def __init__(self) -> None:
        self._held: list[tuple[int, int, int, int, Reading]] = []
        self._arrivals = itertools.count()
        self._bytes = 0

    def add(self, reading: Reading) -> Iterator[list[Reading]]:
        """The moments that are now due: each is the readings that share a stamp."""
        size = byte_count(reading)
        heapq.heappush(
            self._held, (reading.stamp_ns, _RANKS[type(reading)], next(self._arrivals), size, reading)
        )
        self._bytes += size
        while self._held and (
            self._held[0][0] < reading.stamp_ns - WINDOW_NS
            or len(self._held) > _MOST_HELD
            or self._bytes > _MOST_HELD_BYTES
        ):
            yield self._next_moment()

    def clear(self) -> None:
        self._held, self._bytes = [], 0

    def drain(self) -> Iterator[list[Reading]]:
        while self._held:
            yield self._next_moment()

    def _next_moment(self) -> list[Reading]:
        stamp_ns, moment = self._held[0][0], []
        while self._held and self._held[0][0] == stamp_ns:
            *_, size, reading = heapq.heappop(self._held)
            self._bytes -= size
            moment.append(reading)
        return moment
