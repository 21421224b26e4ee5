"""Order in sensor time: late readings, jumps back, and a replay's sorting."""

import heapq
import itertools
from collections.abc import Iterator

from whowhere.errors import InvalidInputError
from whowhere.readings import Calibration, Frame, Pose, Reading, Scan, SensorKind

# How far behind the newest stamp a reading may arrive and still run in order.
WINDOW_NS = 10**9
# Bounds for when stamps do not advance.
_MOST_HELD, _MOST_HELD_BYTES = 5000, 256 * 2**20
# At one stamp, a frame is cut with the tracks of the scan.
_RANKS = {Calibration: 0, Pose: 1, Scan: 2, Frame: 3}


class JumpWatch:
    """Tells a clock that jumped back, as a looped recording's does, from one late reading."""

    def __init__(self) -> None:
        self._newest: dict[tuple[SensorKind, str], int] = {}
        self._behind: set[tuple[SensorKind, str]] = set()

    def has_jumped(self, reading: Scan | Frame | Pose) -> bool:
        """True at a sensor's second reading in a row that is far behind. The first is refused."""
        key = reading.kind, reading.sensor
        newest = self._newest.get(key, reading.stamp_ns)
        if newest - reading.stamp_ns <= WINDOW_NS:
            self._newest[key] = max(newest, reading.stamp_ns)
            self._behind.discard(key)
            return False
        if key not in self._behind:
            self._behind.add(key)
            raise InvalidInputError(
                f"it is {(newest - reading.stamp_ns) / 1e9:.1f} s older than the one before"
            )
        self._newest, self._behind = {key: reading.stamp_ns}, set()
        return True


def _size(reading: Reading) -> int:
    if isinstance(reading, Frame):
        return reading.image.byte_count
    return reading.ranges.nbytes if isinstance(reading, Scan) else 0


class Timeline:
    """Holds readings until the newest stamp is a window past them, then gives them out in stamp order."""

    def __init__(self) -> None:
        self._held: list[tuple[int, int, int, int, Reading]] = []
        self._arrivals = itertools.count()
        self._bytes = 0

    def add(self, reading: Reading) -> Iterator[list[Reading]]:
        """The moments that are now due: each is the readings that share a stamp."""
        size = _size(reading)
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
