"""Applies the checks on stamps to a stream's readings, as they arrive."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from whowhere.faults import FaultCode
from whowhere.readings import Frame, Pose, Scan, SensorKind
from whowhere_services.common.checks import FaultError
from whowhere_services.common.checks.clocks import WINDOW_NS, SensorClock

Stamped = Scan | Frame | Pose
_Key = tuple[SensorKind, str]

# The last reading of a recording has none after it to vouch for a pause. Up to this long, one is believed.
_LONGEST_LAST_PAUSE_NS = 60 * 10**9


class Timed(NamedTuple):
    """A reading whose stamp is believed."""

    reading: Stamped
    clock: SensorClock
    jumped_back_ns: int = 0
    """By how much its sensor's clock jumped back just before it."""


class StampFilter:
    """Skips a reading whose stamp strays far from its sensor's others, unless the clock has jumped.

    A second reading that agrees with a stray one confirms it, and so does another sensor. Live, a stray
    reading is skipped at once. A replay holds one that is ahead, since it may only follow a pause.
    """

    def __init__(self, refuse: Callable[[Stamped, FaultError], None], *, is_live: bool) -> None:
        self._refuse, self._is_live = refuse, is_live
        self._clocks: dict[_Key, SensorClock] = {}
        self._arrived_ns: dict[_Key, int] = {}
        self._held: dict[_Key, Stamped] = {}

    def push(self, reading: Stamped) -> Iterator[Timed]:
        """Yield the readings that are now believed, which need not include this one."""
        key, stamp_ns = (reading.kind, reading.sensor), reading.stamp_ns
        if held := self._held.pop(key, None):
            if stamp_ns >= held.stamp_ns - WINDOW_NS:
                yield self._accept(held)
            else:
                self._skip(held)
        if (clock := self._clocks.get(key)) is None:
            clock = self._clocks[key] = SensorClock(stamp_ns)
            yield Timed(reading, clock)
        elif clock.is_behind(stamp_ns):
            if not self._is_jump_back(clock, stamp_ns):
                self._skip(reading)
                return
            jump_ns = clock.newest_ns - stamp_ns
            clock.jump_back(stamp_ns)
            yield Timed(reading, clock, jump_ns)
        elif clock.is_ahead(stamp_ns, self._elapsed_ns(key)) and not self._is_confirmed(clock, stamp_ns):
            if self._is_live:
                self._skip(reading)
            else:
                self._held[key] = reading
            return
        else:
            yield self._accept(reading)
        if self._is_live:
            self._arrived_ns[key] = time.monotonic_ns()
        for other in [each for each in self._held.values() if abs(each.stamp_ns - stamp_ns) <= WINDOW_NS]:
            yield self._accept(self._held.pop((other.kind, other.sensor)))

    def drain(self) -> Iterator[Timed]:
        """Decide on the readings that are still held when a replay ends."""
        while self._held:
            key, held = self._held.popitem()
            if held.stamp_ns - self._clocks[key].newest_ns <= _LONGEST_LAST_PAUSE_NS:
                yield self._accept(held)
            else:
                self._skip(held)

    def _elapsed_ns(self, key: _Key) -> int:
        return time.monotonic_ns() - self._arrived_ns[key] if self._is_live else 0

    def _is_jump_back(self, clock: SensorClock, stamp_ns: int) -> bool:
        # After one reading alone, it is as likely that the first stamp was the stray one.
        return (
            clock.count == 1
            or (clock.stray_ns is not None and 0 <= stamp_ns - clock.stray_ns <= _LONGEST_LAST_PAUSE_NS)
            or any(other.has_just_jumped_to(stamp_ns) for other in self._clocks.values())
        )

    def _is_confirmed(self, clock: SensorClock, stamp_ns: int) -> bool:
        if clock.stray_ns is not None and clock.newest_ns < clock.stray_ns <= stamp_ns:
            return True
        return any(abs(stamp_ns - other.newest_ns) <= WINDOW_NS for other in self._clocks.values())

    def _accept(self, reading: Stamped) -> Timed:
        clock = self._clocks[reading.kind, reading.sensor]
        clock.advance(reading.stamp_ns)
        return Timed(reading, clock)

    def _skip(self, reading: Stamped) -> None:
        clock = self._clocks[reading.kind, reading.sensor]
        clock.stray_ns, off_s = reading.stamp_ns, (reading.stamp_ns - clock.newest_ns) / 1e9
        text = f"it is {abs(off_s):.1f} s {'newer' if off_s > 0 else 'older'} than the one before"
        self._refuse(
            reading, FaultError(FaultCode.STAMP_OUTLIER, f"{text}, so it is skipped; check its clock")
        )
