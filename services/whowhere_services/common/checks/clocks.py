"""Checks on stamps: stray ones, jumps of a clock, wrong units, and lasers whose clocks disagree."""

from dataclasses import dataclass

from whowhere.faults import FaultCode
from whowhere_services.common.checks import Finding

WINDOW_NS = 10**9
"""How far a reading's stamp may lie from the newest one, and still count as in order."""

# No sensor of a robot runs at over 2 kHz, but stamps in microseconds would say so from 2 Hz on.
_SHORTEST_STEP_NS = 500_000
_SHORTEST_MICROSECOND_STEP = 2000
# A driver may stamp a burst of readings as they arrive, so a clock that has worked gets more patience.
_SHORT_STEPS_AT_START, _SHORT_STEPS_LATER = 3, 10
# A laser may be held up for a moment. One that stays this far behind would show each walker twice.
_LASTING_SKEW_NS, _LONGEST_HOLD_UP_NS = 600_000_000, 2 * 10**9
# A laser that was left out must agree better than this to come back, so that it does not flicker.
_REJOINS_NS = 400_000_000


def skew_finding(skew_ns: int, other: str, *, is_fatal: bool = False) -> Finding:
    """Describe a sensor whose stamps lie so far ahead of another's."""
    apart = f"{abs(skew_ns) / 1e9:.1f} s {'after' if skew_ns > 0 else 'before'}"
    text = f"its stamps lie {apart} those of {other}, so it is not used"
    fix = f"if it is not just late, add {-skew_ns / 1e9:.1f} to its `clock_offset_s` in a --rig file"
    return Finding(FaultCode.CLOCK_SKEW, f"{text}; {fix}", is_fatal)


@dataclass
class SensorClock:
    """The stamps of one sensor's readings that were accepted."""

    newest_ns: int
    count: int = 1
    step_ns: int = 0
    """From the reading before to the newest."""
    has_worked: bool = False
    """Whether a step of a plausible length has been seen."""
    stray_ns: int | None = None
    """The stamp of the last reading, if that was far from the others."""
    jumped_to_ns: int | None = None
    """Where the clock last jumped back to."""
    _short_steps: int = 0
    _longest_short_step: int = 0

    def is_behind(self, stamp_ns: int) -> bool:
        return stamp_ns < self.newest_ns - WINDOW_NS

    def is_ahead(self, stamp_ns: int, elapsed_ns: int) -> bool:
        """`elapsed_ns` is the real time since the newest reading, where that is known."""
        return stamp_ns > self.newest_ns + elapsed_ns + max(WINDOW_NS, min(2 * self.step_ns, 10 * WINDOW_NS))

    def has_just_jumped_to(self, stamp_ns: int) -> bool:
        is_fresh = self.jumped_to_ns is not None and self.newest_ns - self.jumped_to_ns <= 2 * WINDOW_NS
        return is_fresh and abs(stamp_ns - self.newest_ns) <= WINDOW_NS

    def jump_back(self, stamp_ns: int) -> None:
        self.newest_ns = self.jumped_to_ns = stamp_ns
        self.stray_ns, self.step_ns = None, 0

    def advance(self, stamp_ns: int) -> None:
        self.count, self.stray_ns = self.count + 1, None
        if (step_ns := stamp_ns - self.newest_ns) >= _SHORTEST_STEP_NS:
            self.has_worked, self._short_steps, self._longest_short_step = True, 0, 0
        elif step_ns >= 0:
            self._short_steps += 1
            self._longest_short_step = max(self._longest_short_step, step_ns)
        if step_ns > 0:
            self.newest_ns, self.step_ns = stamp_ns, step_ns

    @property
    def finding(self) -> Finding | None:
        """The fault of stamps that advance too little to be nanoseconds, or not at all."""
        if self._short_steps < (_SHORT_STEPS_LATER if self.has_worked else _SHORT_STEPS_AT_START):
            return None
        if (step := self._longest_short_step) == 0:
            text = f"its stamps stay at {self.newest_ns} ns, so it is left out"
            fix = "stamp each reading in nanoseconds, or give it `stamps: arrival` in a --rig file"
            return Finding(FaultCode.STAMPS_STUCK, f"{text}; {fix}", is_fatal=True)
        unit = (
            "seconds"
            if step == 1
            else "milliseconds"
            if step < _SHORTEST_MICROSECOND_STEP
            else "microseconds"
        )
        text = f"its stamps advance by {step} a reading, so they seem to be {unit}, and it is left out"
        return Finding(FaultCode.STAMP_UNIT, f"{text}; give stamps in nanoseconds", is_fatal=True)


@dataclass
class _Laser:
    first_ns: int
    newest_ns: int
    is_used: bool = False
    in_step_ns: int = 0
    """Its own stamp when it was last no more than a little behind the others."""
    alone_since_ns: int | None = None
    """While it is left out: its own stamp when a laser that is in use was last heard."""


class LaserAgreement:
    """Leaves out a laser whose clock is far from that of the others, since one filter needs one clock.

    Of lasers that start together, the late one is left out. Later on, it is the one that joins or jumps.
    """

    def __init__(self) -> None:
        self._lasers: dict[str, _Laser] = {}

    def check(self, name: str, stamp_ns: int) -> Finding | None:
        """Note a scan, and return its fault if it must be left out."""
        own = self._lasers.setdefault(name, _Laser(stamp_ns, stamp_ns, in_step_ns=stamp_ns))
        is_steady = own.is_used and abs(stamp_ns - own.newest_ns) <= WINDOW_NS
        own.newest_ns = stamp_ns
        others = {key: each for key, each in self._lasers.items() if each.is_used and each is not own}
        if others:
            other_name, other = max(others.items(), key=lambda item: item[1].newest_ns)
            skew_ns = stamp_ns - other.newest_ns
            if self._disagrees(own, skew_ns):
                if not self._prevails(own, other, is_steady):
                    own.is_used = False
                    return skew_finding(skew_ns, other_name, is_fatal=True)
                for each in others.values():
                    each.is_used = False
        if not others or not own.is_used:
            own.in_step_ns = stamp_ns
        own.is_used, own.alone_since_ns = True, None
        for each in self._lasers.values():
            if each.alone_since_ns is not None:
                each.alone_since_ns = each.newest_ns
        return None

    @staticmethod
    def _disagrees(own: _Laser, skew_ns: int) -> bool:
        if not own.is_used and own.alone_since_ns is not None:
            return abs(skew_ns) > _REJOINS_NS
        if skew_ns >= -_LASTING_SKEW_NS:
            own.in_step_ns = own.newest_ns
        return abs(skew_ns) > WINDOW_NS or own.newest_ns - own.in_step_ns > _LONGEST_HOLD_UP_NS

    @staticmethod
    def _prevails(own: _Laser, other: _Laser, is_steady: bool) -> bool:
        """Say whether a laser that disagrees with those in use is to take their place."""
        is_starting = other.newest_ns - other.first_ns < 2 * WINDOW_NS and own.alone_since_ns is None
        if own.newest_ns > other.newest_ns and (is_steady or is_starting):
            return True
        if own.alone_since_ns is None or own.alone_since_ns > own.newest_ns:
            own.alone_since_ns = own.newest_ns
        # The others have stopped.
        return own.newest_ns - own.alone_since_ns > WINDOW_NS
