"""Tells a stray stamp from a jump of a sensor's clock, as the readings arrive."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from whowhere.faults import FaultCode
from whowhere.readings import Frame, Pose, Scan
from whowhere_services.common.checks import FaultError
from whowhere_services.common.checks.clocks import WINDOW_NS, SensorClock
from whowhere_services.common.sensor_id import SensorId, sensor_id
from whowhere_services.common.stream_policy import StreamPolicy

Stamped = Scan | Frame | Pose

# No later reading can confirm a pause before a recording's last one. A pause up to this long is believed.
_LONGEST_LAST_PAUSE_NS = 60 * 10**9


class AcceptedReading(NamedTuple):
    """A reading whose stamp is believed, with its sensor's clock."""

    reading: Stamped
    clock: SensorClock
    jumped_back_ns: int = 0
    """How far that clock jumped back just before the reading. It is 0 if there was no jump."""


class StampFilter:
    """Skips a reading whose stamp strays far from its sensor's others, unless the clock has jumped.

    A stray stamp is confirmed as a jump if the sensor's next stamp, or another sensor's, agrees with it.
    A live stream skips a stray reading at once. A replay may drop nothing that is valid, so it holds a
    reading that is ahead until the next one shows whether there was only a pause.
    """

    def __init__(self, refuse: Callable[[Stamped, FaultError], None], policy: StreamPolicy) -> None:
        self._refuse, self._policy = refuse, policy
        self._clocks: dict[SensorId, SensorClock] = {}
        self._arrived_ns: dict[SensorId, int] = {}
        self._held: dict[SensorId, Stamped] = {}

    def push(self, reading: Stamped) -> Iterator[AcceptedReading]:
        """Yield the readings that are now believed, which need not include this one."""
        key, stamp_ns = sensor_id(reading), reading.stamp_ns
        if held := self._held.pop(key, None):
            if stamp_ns >= held.stamp_ns - WINDOW_NS:
                yield self._accept(held)
            else:
                self._skip(held)
        if (clock := self._clocks.get(key)) is None:
            clock = self._clocks[key] = SensorClock(stamp_ns)
            yield AcceptedReading(reading, clock)
        elif clock.is_behind(stamp_ns):
            if not self._is_jump_back(clock, stamp_ns):
                self._skip(reading)
                return
            jump_ns = clock.newest_ns - stamp_ns
            clock.jump_back(stamp_ns)
            yield AcceptedReading(reading, clock, jump_ns)
        elif clock.is_ahead(stamp_ns, self._elapsed_ns(key)) and not self._is_confirmed(clock, stamp_ns):
            if self._policy.uses_wall_clock:
                self._skip(reading)
            else:
                self._held[key] = reading
            return
        else:
            yield self._accept(reading)
        if self._policy.uses_wall_clock:
            self._arrived_ns[key] = time.monotonic_ns()
        for other in [each for each in self._held.values() if abs(each.stamp_ns - stamp_ns) <= WINDOW_NS]:
            yield self._accept(self._held.pop(sensor_id(other)))

    def drain(self) -> Iterator[AcceptedReading]:
        """Decide on the readings that are still held when a replay ends."""
        while self._held:
            key, held = self._held.popitem()
            if held.stamp_ns - self._clocks[key].newest_ns <= _LONGEST_LAST_PAUSE_NS:
                yield self._accept(held)
            else:
                self._skip(held)

    def _elapsed_ns(self, key: SensorId) -> int:
        return time.monotonic_ns() - self._arrived_ns[key] if self._policy.uses_wall_clock else 0

    def _is_jump_back(self, clock: SensorClock, stamp_ns: int) -> bool:
        # If the clock has had only one stamp, that one is just as likely to have been the stray one.
        return (
            clock.count == 1
            or (clock.stray_ns is not None and 0 <= stamp_ns - clock.stray_ns <= _LONGEST_LAST_PAUSE_NS)
            or any(other.has_just_jumped_to(stamp_ns) for other in self._clocks.values())
        )

    def _is_confirmed(self, clock: SensorClock, stamp_ns: int) -> bool:
        if clock.stray_ns is not None and clock.newest_ns < clock.stray_ns <= stamp_ns:
            return True
        return any(abs(stamp_ns - other.newest_ns) <= WINDOW_NS for other in self._clocks.values())

    def _accept(self, reading: Stamped) -> AcceptedReading:
        clock = self._clocks[sensor_id(reading)]
        clock.advance(reading.stamp_ns)
        return AcceptedReading(reading, clock)

    def _skip(self, reading: Stamped) -> None:
        clock = self._clocks[sensor_id(reading)]
        clock.stray_ns, off_s = reading.stamp_ns, (reading.stamp_ns - clock.newest_ns) / 1e9
        text = f"it is {abs(off_s):.1f} s {'newer' if off_s > 0 else 'older'} than the one before"
        self._refuse(
            reading, FaultError(FaultCode.STAMP_OUTLIER, f"{text}, so it is skipped; check its clock")
        )
