"""Limits how many calls a service takes at once, and how fast one caller may make them."""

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
"""One caller may have this many calls and streams open at once. A service that calls another is exempt."""
CALLS_A_SECOND = 1000
"""One caller may start this many calls a second on average. A service that calls another is exempt."""
LIVE_READINGS_A_SECOND = 1000
"""A live stream that sends more readings a second than this, on average, is ended."""
# A caller may use the allowance of this many seconds in one burst.
_BURST_S = 5
# A caller that has used up its burst is refused for this many seconds.
_PENALTY_S = 1

_SATURATION = Gauge("whowhere_saturation", "The share of a limit on open calls that is in use.", ["limit"])


class RateError(LimitError):
    """The caller sends calls or readings too fast."""

    pause_s = 0.05
    """The refusal is delayed by this many seconds, to slow down a caller that retries at once."""


class TokenBucket:
    """Limits a rate with a token bucket. A caller that empties it is refused for a second."""

    def __init__(self, per_second: int, what: str) -> None:
        self._per_second, self._what = per_second, what
        # The bucket is stored as the time at which it will be full again, on the monotonic clock.
        self._full_at = self._refused_until = 0.0

    def count(self) -> None:
        """Take one token, or raise `RateError`."""
        now = time.monotonic()
        if self._full_at > now + _BURST_S and now >= self._refused_until:
            self._refused_until = now + _PENALTY_S
        if now < self._refused_until:
            raise RateError(f"the rate is past the limit of {self._per_second} {self._what} a second")
        self._full_at = max(self._full_at, now) + 1 / self._per_second


def _new_reading_bucket() -> TokenBucket:
    return TokenBucket(LIVE_READINGS_A_SECOND, "live readings")


class Admission:
    """Decides whether a service has room for another call. It refuses a call, and never queues it."""

    def __init__(self, max_calls: int, max_streams: int) -> None:
        self._limits = {"calls": max_calls, "streams": max_streams}
        self._open = dict.fromkeys(self._limits, 0)
        self._open_by: Counter[str] = Counter()
        self._call_buckets: dict[str, TokenBucket] = defaultdict(lambda: TokenBucket(CALLS_A_SECOND, "calls"))
        self._reading_buckets: dict[str, TokenBucket] = defaultdict(_new_reading_bucket)
        for kind in self._limits:
            _SATURATION.labels(kind).set_function(partial(self._saturation, kind))

    def _saturation(self, kind: str) -> float:
        return self._open[kind] / self._limits[kind]

    @contextmanager
    def holding(self, caller: Caller, kind: str) -> Iterator[None]:
        """Count a call as open within the block, or raise `LimitError`. `kind` is "calls" or "streams"."""
        at_most(self._limits[kind], self._open[kind] + 1, f"{kind} at once")
        # A gateway makes the calls for all of its robots, so the limits on one caller do not apply to it.
        if Right.SERVICE not in caller.rights:
            at_most(CALLER_OPEN_CALLS, self._open_by[caller.name] + 1, "open calls and streams of one caller")
            self._call_buckets[caller.name].count()
        self._open[kind] += 1
        self._open_by[caller.name] += 1
        try:
            yield
        finally:
            self._open[kind] -= 1
            self._open_by[caller.name] -= 1

    def live_readings(self, caller: Caller) -> TokenBucket:
        """Return the bucket that limits the readings of a caller's live stream.

        The bucket outlasts the stream, so that a robot gets no new burst by reconnecting. Without
        credentials, all robots are the one local caller, so each stream then gets a bucket of its own.
        """
        return _new_reading_bucket() if caller is LOCAL else self._reading_buckets[caller.name]
