"""When a connection has room for a reading. Times are seconds on one monotonic clock.

A write returns once its bytes are in the kernel's buffer, so only the gateway's receipts show a slow link.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from whowhere.readings import CAMERAS, SensorKind

# Both are on top of the quickest round trip, so that a long link is not taken for a slow one.
_PROMPT_S, _BEHIND_S = 0.1, 0.5
_RECEIPT_PERIOD_S = 0.2
_WIDEST_WINDOW = 6
# A camera rests for this many times as long as its frame held up the scans: briefly after one hiccup.
_REST_FACTORS = (1, 3, 9)
_LONGEST_REST_S = 30.0


class _Awaited(NamedTuple):
    number: int
    sent_at: float
    camera: SensorKind | None


@dataclass
class _Camera:
    window: int = 1
    """How many of its frames may be on their way."""
    in_flight: int = 0
    setbacks: int = 0
    set_back_at: float = -math.inf
    rests_until: float = -math.inf

    def has_room(self, now: float) -> bool:
        return self.in_flight < self.window and now >= self.rests_until

    def arrived(self, sent_at: float, late_s: float, now: float, may_rest: bool) -> None:
        self.in_flight -= 1
        # The frames that were queued behind a late one say nothing new.
        if sent_at < self.set_back_at:
            return
        if late_s <= 0:
            self.window, self.setbacks = min(self.window + 1, _WIDEST_WINDOW), 0
            return
        if may_rest:
            factor = _REST_FACTORS[min(self.setbacks, len(_REST_FACTORS) - 1)]
            self.rests_until = now + min(factor * late_s, _LONGEST_REST_S)
        self.window, self.setbacks, self.set_back_at = 1, self.setbacks + 1, now


class Pacer:
    def __init__(self) -> None:
        self._awaited: deque[_Awaited] = deque()
        self._cameras = {kind: _Camera() for kind in CAMERAS}
        self._last = _Awaited(0, -math.inf, None)
        self._quickest_s: float | None = None
        self._has_laser = False

    def waited_s(self, now: float) -> float:
        """For the oldest receipt that has not come."""
        return now - self._awaited[0].sent_at if self._awaited else 0.0

    def admits(self, kind: SensorKind, now: float) -> bool:
        if self.waited_s(now) > (self._quickest_s or 0.0) + _BEHIND_S:
            return False
        if kind not in CAMERAS:
            return True
        # Names need colour, so no other camera takes the room that it has given up.
        color = self._cameras[SensorKind.COLOR]
        return self._cameras[kind].has_room(now) and (color.window > 1 or color.has_room(now))

    def sending(self, kind: SensorKind | None, now: float) -> int:
        """The receipt to ask for with this reading, or 0. A calibration has no `kind` here."""
        self._has_laser |= kind is SensorKind.LASER
        camera = kind if kind in CAMERAS else None
        if not camera and now - self._last.sent_at < _RECEIPT_PERIOD_S:
            return 0
        if camera:
            self._cameras[camera].in_flight += 1
        self._last = _Awaited(self._last.number + 1, now, camera)
        self._awaited.append(self._last)
        return self._last.number

    def received(self, receipt: int, now: float) -> None:
        while self._awaited and self._awaited[0].number <= receipt:
            _, sent_at, camera = self._awaited.popleft()
            took_s = now - sent_at
            self._quickest_s = took_s if self._quickest_s is None else min(self._quickest_s, took_s)
            if camera:
                # With no laser, results come from the colour frames, and there is nothing to make way for.
                may_rest = self._has_laser or camera is not SensorKind.COLOR
                self._cameras[camera].arrived(sent_at, took_s - self._quickest_s - _PROMPT_S, now, may_rest)
