"""Connects a simulated robot to the gateway so that a closed loop runs the same way every time."""

import threading
from collections import deque
from collections.abc import Iterator
from queue import Empty, SimpleQueue

from whowhere.errors import UnavailableError, WhowhereError
from whowhere.gateway import GatewayClient
from whowhere.readings import Reading, Scan
from whowhere.results import Mode, People, Problem
from whowhere_services.common.checks.clocks import WINDOW_NS


class Lockstep:
    """Stands in for `whowhere.Robot` in a simulation with one laser. Close it, or use it in a `with` block.

    A live stream's results depend on how fast the machine is. This is a replay, whose results do not. A
    replay answers a scan once it has a reading that is over a second newer, so every result is that old.
    """

    def __init__(self, name: str, gateway: GatewayClient, timeout_s: float = 60.0) -> None:
        """`send` raises an error if a result that is due does not come within `timeout_s` seconds."""
        self.problems: list[Problem] = []
        self._timeout_s = timeout_s
        self._readings: SimpleQueue[Reading | None] = SimpleQueue()
        self._results: SimpleQueue[People | WhowhereError] = SimpleQueue()
        self._unanswered_ns: deque[int] = deque()
        self._newest: People | None = None
        outcomes = gateway.stream(name, iter(self._readings.get, None), Mode.REPLAY)
        self._receiver = threading.Thread(target=self._receive, args=[outcomes], daemon=True)
        self._receiver.start()

    def send(self, *readings: Reading) -> None:
        """Send readings in stamp order, and wait for the results that they make due."""
        for reading in readings:
            self._readings.put(reading)
            if isinstance(reading, Scan):
                self._unanswered_ns.append(reading.stamp_ns)
        due_ns = max((reading.stamp_ns for reading in readings), default=0) - WINDOW_NS
        while self._unanswered_ns and self._unanswered_ns[0] < due_ns:
            self._newest = self._next_result()
            while self._unanswered_ns and self._unanswered_ns[0] <= self._newest.stamp_ns:
                self._unanswered_ns.popleft()

    def people(self) -> People | None:
        """Return the newest result that is due, or None during the first second."""
        return self._newest

    def close(self) -> None:
        """End the stream, and wait until the gateway has finished it."""
        self._readings.put(None)
        self._receiver.join(self._timeout_s)

    def __enter__(self) -> "Lockstep":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _receive(self, outcomes: Iterator[People | Problem]) -> None:
        try:
            for outcome in outcomes:
                if isinstance(outcome, People):
                    self._results.put(outcome)
                else:
                    self.problems.append(outcome)
        except WhowhereError as error:
            self._results.put(error)

    def _next_result(self) -> People:
        try:
            result = self._results.get(timeout=self._timeout_s)
        except Empty:
            cause = f"; the last problem was: {self.problems[-1].cause}" if self.problems else ""
            raise UnavailableError(f"a scan got no result within {self._timeout_s:g} s{cause}") from None
        if isinstance(result, WhowhereError):
            raise result
        return result
