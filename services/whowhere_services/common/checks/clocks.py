"""Checks stamps for outliers, jumps of a clock, wrong units, and lasers whose clocks disagree.

Every stamp here is in nanoseconds on the robot's clock.
"""

from dataclasses import dataclass

from whowhere.faults import FaultCode
from whowhere_services.common.checks import Finding

WINDOW_NS = 10**9
"""A stamp counts as in order if it is within this many nanoseconds of the newest one."""

# A step between two stamps is too short if it is under this many nanoseconds. No sensor of a robot runs at
# over 2 kHz, but stamps in microseconds look like that for any sensor that runs at over 2 Hz.
_MIN_STEP_NS = 500_000
# Short steps of at least this size are reported as microseconds, and smaller ones as milliseconds or seconds.
# It changes only the message.
_MIN_MICROSECOND_STEP = 2000
# A sensor whose clock has never worked is left out after this many short steps in a row.
_SHORT_STEPS_AT_START = 3
# A clock that has worked is allowed this many, because a driver may stamp a burst of readings on arrival.
_SHORT_STEPS_LATER = 10
# A laser is lagging if its stamps are over this many nanoseconds behind the others. It would then show each
# walking person twice.
_MAX_LAG_NS = 600_000_000
# A laser is left out once it has been lagging for this many nanoseconds. A short delay is tolerated.
_MAX_LAG_DURATION_NS = 2 * 10**9
# A laser that was left out is used again once it is within this many nanoseconds of the others. This is less
# than `_MAX_LAG_NS` (hysteresis), so that a laser near the limit is not switched on and off.
_REJOIN_SKEW_NS = 400_000_000


def skew_finding(skew_ns: int, other: str, *, is_fatal: bool = False) -> Finding:
    """Return the fault of a sensor whose stamps are `skew_ns` ahead of those of the sensor `other`."""
    apart = f"{abs(skew_ns) / 1e9:.1f} s {'after' if skew_ns > 0 else 'before'}"
    text = f"its stamps lie {apart} those of {other}, so it is not used"
    fix = f"if it is not just late, add {-skew_ns / 1e9:.1f} to its `clock_offset_s` in a --rig file"
    return Finding(FaultCode.CLOCK_SKEW, f"{text}; {fix}", is_fatal)


@dataclass
class SensorClock:
    """Follows the stamps of one sensor's accepted readings."""

    newest_ns: int
    count: int = 1
    step_ns: int = 0
    """This is the time from the reading before to the newest one."""
    has_worked: bool = False
    """This becomes True once a step of a plausible length has been seen."""
    stray_ns: int | None = None
    """This is the stamp of the last reading, if that was skipped as an outlier."""
    jumped_to_ns: int | None = None
    """This is the stamp to which the clock last jumped back."""
    _short_steps: int = 0
    _longest_short_step: int = 0

    def is_behind(self, stamp_ns: int) -> bool:
        """Say whether a stamp is too old to be in order."""
        return stamp_ns < self.newest_ns - WINDOW_NS

    def is_ahead(self, stamp_ns: int, elapsed_ns: int) -> bool:
        """Say whether a stamp is too new. `elapsed_ns` is the real time since the newest reading, or 0."""
        # A slow sensor may skip one reading, so the tolerance is two of its periods, from 1 s to 10 s.
        tolerance_ns = max(WINDOW_NS, min(2 * self.step_ns, 10 * WINDOW_NS))
        return stamp_ns > self.newest_ns + elapsed_ns + tolerance_ns

    def has_just_jumped_to(self, stamp_ns: int) -> bool:
        """Say whether this clock jumped back in the last 2 s, and is now near another sensor's stamp."""
        is_fresh = self.jumped_to_ns is not None and self.newest_ns - self.jumped_to_ns <= 2 * WINDOW_NS
        return is_fresh and abs(stamp_ns - self.newest_ns) <= WINDOW_NS

    def jump_back(self, stamp_ns: int) -> None:
        """Accept a stamp from which the clock goes on after a jump back."""
        self.newest_ns = self.jumped_to_ns = stamp_ns
        self.stray_ns, self.step_ns = None, 0

    def advance(self, stamp_ns: int) -> None:
        """Accept a stamp that is in order, and count the steps that are too short."""
        self.count, self.stray_ns = self.count + 1, None
        if (step_ns := stamp_ns - self.newest_ns) >= _MIN_STEP_NS:
            self.has_worked, self._short_steps, self._longest_short_step = True, 0, 0
        elif step_ns >= 0:
            self._short_steps += 1
            self._longest_short_step = max(self._longest_short_step, step_ns)
        if step_ns > 0:
            self.newest_ns, self.step_ns = stamp_ns, step_ns

    @property
    def finding(self) -> Finding | None:
        """This is the fault, if the stamps do not advance, or advance too little to be nanoseconds."""
        if self._short_steps < (_SHORT_STEPS_LATER if self.has_worked else _SHORT_STEPS_AT_START):
            return None
        if (step := self._longest_short_step) == 0:
            text = f"its stamps stay at {self.newest_ns} ns, so it is left out"
            fix = "stamp each reading in nanoseconds, or give it `stamps: arrival` in a --rig file"
            return Finding(FaultCode.STAMPS_STUCK, f"{text}; {fix}", is_fatal=True)
        if step == 1:
            unit = "seconds"
        elif step < _MIN_MICROSECOND_STEP:
            unit = "milliseconds"
        else:
            unit = "microseconds"
        text = f"its stamps advance by {step} a reading, so they seem to be {unit}, and it is left out"
        return Finding(FaultCode.STAMP_UNIT, f"{text}; give stamps in nanoseconds", is_fatal=True)


@dataclass
class _LaserClock:
    """Holds what `LaserAgreement` knows about one laser. All stamps are the laser's own."""

    first_ns: int
    newest_ns: int
    is_used: bool = False
    synchronised_ns: int = 0
    """This is its stamp when it was last not lagging."""
    alone_since_ns: int | None = None
    """While it is left out, this is its stamp when a laser that is in use last sent a scan."""


class LaserAgreement:
    """Leaves out a laser whose clock is far from that of the others, because the tracker needs one clock.

    Of lasers that start together, the one that is behind is left out. Later, it is the one that joins or
    jumps.
    """

    def __init__(self) -> None:
        self._lasers: dict[str, _LaserClock] = {}

    def check(self, name: str, stamp_ns: int) -> Finding | None:
        """Note a scan, and return its fault if it must be left out."""
        own = self._lasers.setdefault(name, _LaserClock(stamp_ns, stamp_ns, synchronised_ns=stamp_ns))
        is_steady = own.is_used and abs(stamp_ns - own.newest_ns) <= WINDOW_NS
        own.newest_ns = stamp_ns
        others = {key: each for key, each in self._lasers.items() if each.is_used and each is not own}
        if others:
            other_name, other = max(others.items(), key=lambda item: item[1].newest_ns)
            skew_ns = stamp_ns - other.newest_ns
            if self._disagrees(own, skew_ns):
                if not self._replaces_others(own, other, is_steady):
                    own.is_used = False
                    return skew_finding(skew_ns, other_name, is_fatal=True)
                for each in others.values():
                    each.is_used = False
        if not others or not own.is_used:
            own.synchronised_ns = stamp_ns
        own.is_used, own.alone_since_ns = True, None
        # A laser that is in use has just sent a scan, so those that are left out must start waiting again.
        for each in self._lasers.values():
            if each.alone_since_ns is not None:
                each.alone_since_ns = each.newest_ns
        return None

    @staticmethod
    def _disagrees(own: _LaserClock, skew_ns: int) -> bool:
        """Say whether a laser that is `skew_ns` ahead of the others is too far from them."""
        if not own.is_used and own.alone_since_ns is not None:
            return abs(skew_ns) > _REJOIN_SKEW_NS
        if skew_ns >= -_MAX_LAG_NS:
            own.synchronised_ns = own.newest_ns
        return abs(skew_ns) > WINDOW_NS or own.newest_ns - own.synchronised_ns > _MAX_LAG_DURATION_NS

    @staticmethod
    def _replaces_others(own: _LaserClock, other: _LaserClock, is_steady: bool) -> bool:
        """Say whether a laser that disagrees with those in use should replace them.

        It does if it is ahead, and either its own clock ran steadily or the others have only just started. It
        also does if the others have stopped.
        """
        is_starting = other.newest_ns - other.first_ns < 2 * WINDOW_NS and own.alone_since_ns is None
        if own.newest_ns > other.newest_ns and (is_steady or is_starting):
            return True
        if own.alone_since_ns is None or own.alone_since_ns > own.newest_ns:
            own.alone_since_ns = own.newest_ns
        # If the lasers in use have sent nothing for a whole window, they have stopped.
        return own.newest_ns - own.alone_since_ns > WINDOW_NS
