"""Holds one receiver's alerts until it has accepted them. Each has a thread, so none delays another."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable

from whowhere.errors import WhowhereError
from whowhere_tools.alerts import metrics
from whowhere_tools.alerts.engine import Revisions, revised
from whowhere_tools.alerts.messages import Message
from whowhere_tools.alerts.receivers import Receiver
from whowhere_tools.alerts.rules import Alert
from whowhere_tools.output.terminal import say

MAX_WAITING = 10_000
"""Past this many alerts for one receiver, the oldest is given up. Each takes about 300 bytes on disk."""
# The pause after a failure doubles from the first of these to the second. A new alert ends it at once.
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 10.0


class Outbox:
    """Sends alerts to one receiver, oldest first, from `start` until `close`."""

    def __init__(
        self, receiver: Receiver, compose: Callable[[Alert], Message | None], waiting: Iterable[Alert] = ()
    ) -> None:
        """`compose` is called before each attempt. It returns None if the alert must no longer be sent."""
        self._receiver, self._compose = receiver, compose
        self._waiting = {alert.id: alert for alert in waiting}
        self._failures: Counter[str] = Counter()
        self._lock, self._wake = threading.Lock(), threading.Event()
        self._is_closed = self._is_overflowing = False
        self._cause = ""

    @property
    def waiting(self) -> list[Alert]:
        with self._lock:
            return list(self._waiting.values())

    def start(self) -> None:
        # It is a daemon, so that a receiver that hangs cannot hold up the program's end.
        threading.Thread(target=self._keep_sending, daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        self._wake.set()

    def add(self, alert: Alert) -> None:
        with self._lock:
            self._waiting[alert.id] = alert
            if is_full := len(self._waiting) > MAX_WAITING:
                self._remove(next(iter(self._waiting)))
                metrics.DROPPED.inc()
        if is_full and not self._is_overflowing:
            say(f"{MAX_WAITING} alerts wait for {self._receiver.name}, so the oldest are being given up.")
        self._is_overflowing = is_full
        self._wake.set()

    def revise(self, revisions: Revisions) -> None:
        """Take on new names, and drop the alerts about a person who was forgotten."""
        with self._lock:
            self._waiting = {alert.id: alert for alert in revised(self._waiting.values(), revisions)}
            self._failures = Counter({key: n for key, n in self._failures.items() if key in self._waiting})

    def _remove(self, alert_id: str) -> None:
        self._waiting.pop(alert_id, None)
        del self._failures[alert_id]

    def _keep_sending(self) -> None:
        pause_s = _FIRST_PAUSE_S
        while True:
            self._wake.clear()
            if self._is_closed:
                return
            if not (waiting := self.waiting):
                self._wake.wait()
            elif self._send_one_of(waiting):
                pause_s = _FIRST_PAUSE_S
            else:
                self._wake.wait(pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _send_one_of(self, waiting: list[Alert]) -> bool:
        """Try the oldest alert and then another, so that one that is always refused holds up no other."""
        oldest, *others = waiting
        if self._send(oldest):
            return True
        return bool(others) and self._send(min(others, key=lambda each: self._failures[each.id]))

    def _send(self, alert: Alert) -> bool:
        """Make one attempt, and say whether the alert is done with."""
        name = self._receiver.name
        try:
            if message := self._compose(alert):
                self._receiver.send(message)
        except WhowhereError as error:
            metrics.FAILED.inc()
            with self._lock:
                self._failures[alert.id] += 1
            if str(error) != self._cause:
                self._cause = str(error)
                say(f"Could not send alert {alert.id} to {name}: {error}. Trying again until it works.")
            return False
        if message:
            metrics.SENT.inc()
            self._cause = ""
            say(f"Sent alert {alert.id} to {name}.")
        with self._lock:
            self._remove(alert.id)
        return True
