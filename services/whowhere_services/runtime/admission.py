"""Limits on how many calls a service takes, and how fast."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from prometheus_client import Gauge

from whowhere.errors import LimitError
from whowhere.limits import at_most
from whowhere_services.runtime.rights import LOCAL, Caller, Right

CALLER_OPEN_CALLS = 64
CALLS_A_SECOND = 1000
LIVE_READINGS_A_SECOND = 1000
_BURST_S = 5

_SATURATION = Gauge("whowhere_saturation", "The share of a limit on open calls that is in use.", ["limit"])


class RateError(LimitError):
    pause_s = 0.05
    """Before the caller is told. One that tried again at once would otherwise flood with refused calls."""


class TokenBucket:
    """A token bucket. Who empties it gets nothing for a second."""

    def __init__(self, per_second: int, what: str) -> None:
        self._per_second, self._what = per_second, what
        self._paid_until = self._barred_until = 0.0

    def count(self) -> None:
        now = time.monotonic()
        if self._paid_until > now + _BURST_S and now >= self._barred_until:
            self._barred_until = now + 1
        if now < self._barred_until:
            raise RateError(f"the rate is past the limit of {self._per_second} {self._what} a second")
        self._paid_until = max(self._paid_until, now) + 1 / self._per_second


def _readings() -> TokenBucket:
    return TokenBucket(LIVE_READINGS_A_SECOND, "live readings")


class Admission:
    def __init__(self, max_calls: int, max_streams: int) -> None:
        self._limits = {"calls": max_calls, "streams": max_streams}
        self._open = dict.fromkeys(self._limits, 0)
        self._open_by: Counter[str] = Counter()
        self._calls: dict[str, TokenBucket] = defaultdict(lambda: TokenBucket(CALLS_A_SECOND, "calls"))
        self._readings: dict[str, TokenBucket] = defaultdict(_readings)
        for kind in self._limits:
            _SATURATION.labels(kind).set_function(partial(self._saturation, kind))

    def _saturation(self, kind: str) -> float:
        return self._open[kind] / self._limits[kind]

    @contextmanager
    def holding(self, caller: Caller, kind: str) -> Iterator[None]:
        """A place for one of "calls" or "streams"."""
        at_most(self._limits[kind], self._open[kind] + 1, f"{kind} at once")
        # A gateway calls for all of its robots.
        if Right.SERVICE not in caller.rights:
            at_most(CALLER_OPEN_CALLS, self._open_by[caller.name] + 1, "open calls and streams of one caller")
            self._calls[caller.name].count()
        self._open[kind] += 1
        self._open_by[caller.name] += 1
        try:
            yield
        finally:
            self._open[kind] -= 1
            self._open_by[caller.name] -= 1

    def live_readings(self, caller: Caller) -> TokenBucket:
        """It outlasts the stream, or a robot would get a new burst by reconnecting."""
        return _readings() if caller is LOCAL else self._readings[caller.name]
