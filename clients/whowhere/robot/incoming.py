"""Holds results until the robot's program reads them. Times are seconds on the monotonic clock."""

import logging
import math
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from whowhere.errors import WhowhereError
from whowhere.results import People, Problem

# Up to this many outcomes wait to be read. Past that, the oldest is dropped.
_UNREAD_OUTCOMES = 32
# The time of `send` is kept for this many readings. The result of any other counts as new when it arrives.
_REMEMBERED_STAMPS = 1024
# Warnings on one topic are at least this many seconds apart.
_WARNING_PERIOD_S = 10.0

log = logging.getLogger("whowhere")


class Incoming:
    """Queues results and problems for the robot's program. Any thread may call it.

    A result expires `expiry_s` seconds after its reading was given to `send`. A problem never expires.
    """

    def __init__(self, expiry_s: float) -> None:
        self._expiry_s = expiry_s
        self._lock = threading.Lock()
        self._given_at: OrderedDict[int, float] = OrderedDict()
        self._unread: deque[tuple[People | Problem, float]] = deque(maxlen=_UNREAD_OUTCOMES)
        self._newest: tuple[People | None, float] = None, 0.0
        self._warned_at: dict[str, float] = {}
        self._listeners: list[Callable[[], object]] = []
        self._ended = False
        self._error: WhowhereError | None = None

    def expect(self, stamp_ns: int, given_at: float) -> None:
        """Note when the reading with this stamp was given to `send`, to work out when its result expires."""
        with self._lock:
            self._given_at[stamp_ns] = given_at
            if len(self._given_at) > _REMEMBERED_STAMPS:
                self._given_at.popitem(last=False)

    def add(self, outcome: People | Problem) -> None:
        """Queue a result or a problem. A result that has already expired is dropped with a warning."""
        now = time.monotonic()
        if isinstance(outcome, Problem):
            self._warn(outcome.sensor, f"{outcome.sensor}: {outcome.cause}", now)
            self._queue(outcome, math.inf)
            return
        with self._lock:
            age_s = now - self._given_at.get(outcome.stamp_ns, now)
        if age_s < self._expiry_s:
            self._newest = outcome, now + self._expiry_s - age_s
            self._queue(outcome, self._newest[1])
        else:
            self._warn("", f"a result took {age_s:.1f} s, which is past expiry_s, and was dropped", now)

    def end(self, error: WhowhereError | None) -> None:
        """Note that nothing more will come. `error` is the reason, or None if the robot was closed."""
        with self._lock:
            self._ended, self._error = True, error
            self._wake()

    def newest(self) -> People | None:
        """Return the newest result, whether or not it has been read, unless it has expired."""
        result, expires_at = self._newest
        return result if time.monotonic() < expires_at else None

    def take(self) -> People | Problem | None:
        """Remove and return the oldest outcome that has not expired, or return None if there is none.

        After `end`, an empty queue raises the error that ended the link, or EOFError.
        """
        with self._lock:
            while self._unread:
                outcome, expires_at = self._unread.popleft()
                if time.monotonic() < expires_at:
                    return outcome
            if self._ended:
                raise self._error or EOFError
        return None

    @contextmanager
    def waking(self, listener: Callable[[], object]) -> Iterator[None]:
        """Within the block, call `listener` on the SDK's thread whenever there may be something to take."""
        with self._lock:
            self._listeners.append(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(listener)

    def _queue(self, outcome: People | Problem, expires_at: float) -> None:
        with self._lock:
            self._unread.append((outcome, expires_at))
            self._wake()

    def _wake(self) -> None:
        for listener in self._listeners:
            listener()

    def _warn(self, topic: str, message: str, now: float) -> None:
        """Log a warning, unless one on this topic was logged recently.

        A program that only calls `people()` reads no problems, and would not learn why it gets no results.
        """
        if now - self._warned_at.get(topic, -math.inf) > _WARNING_PERIOD_S:
            self._warned_at[topic] = now
            log.warning("%s", message)
