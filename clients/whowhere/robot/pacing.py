"""Decides when a connection has room for a reading. Times are seconds on one monotonic clock.

This is congestion control. A write returns as soon as its bytes are in the kernel's buffer, so it does not
show a slow link. The robot therefore asks the gateway for receipts, and measures how long they take.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from whowhere.readings import CAMERAS, SensorKind

# The next two delays are counted beyond the shortest round trip, so that a link with high latency is not
# mistaken for one with low bandwidth. A frame is late if its receipt is delayed by over this many seconds.
_LATE_AFTER_S = 0.1
# Nothing is sent while a receipt is delayed by over this many seconds.
_STALLED_AFTER_S = 0.5
# Every frame asks for a receipt. Other readings ask only if none was asked for in this many seconds.
_RECEIPT_PERIOD_S = 0.2
# At most this many frames of one camera are on their way.
_MAX_WINDOW = 6
# After a late frame, its camera pauses for a multiple of the lateness. These are the factors for the first,
# the second and any further late frame in a row, so that a single delay costs little.
_PAUSE_FACTORS = (1, 3, 9)
# No pause is longer than this many seconds.
_MAX_PAUSE_S = 30.0


class _PendingReceipt(NamedTuple):
    """Describes a request whose receipt has not come yet. `camera` is None unless it holds a frame."""

    number: int
    sent_at: float
    camera: SensorKind | None


@dataclass
class _CameraWindow:
    """Keeps one camera's congestion window.

    The window grows by one with each frame that arrives in time. A late frame resets it to one, and pauses
    the camera.
    """

    window: int = 1
    """This many of the camera's frames may be on their way at once."""
    in_flight: int = 0
    late_count: int = 0
    """This counts the late frames since the last one that was in time."""
    last_late_at: float = -math.inf
    paused_until: float = -math.inf

    def has_room(self, now: float) -> bool:
        return self.in_flight < self.window and now >= self.paused_until

    def arrived(self, sent_at: float, late_s: float, now: float, may_pause: bool) -> None:
        """Note a frame's receipt. `late_s` is how late it was, and is 0 or less if it was in time."""
        self.in_flight -= 1
        # A frame that was queued behind a late one is late for the same reason, so it does not count.
        if sent_at < self.last_late_at:
            return
        if late_s <= 0:
            self.window, self.late_count = min(self.window + 1, _MAX_WINDOW), 0
            return
        if may_pause:
            factor = _PAUSE_FACTORS[min(self.late_count, len(_PAUSE_FACTORS) - 1)]
            self.paused_until = now + min(factor * late_s, _MAX_PAUSE_S)
        self.window, self.late_count, self.last_late_at = 1, self.late_count + 1, now


class Pacer:
    """Limits what one connection sends, so that images do not delay scans on a slow link."""

    def __init__(self) -> None:
        self._pending: deque[_PendingReceipt] = deque()
        self._cameras = {kind: _CameraWindow() for kind in CAMERAS}
        self._last = _PendingReceipt(0, -math.inf, None)
        self._min_round_trip_s: float | None = None
        self._has_laser = False

    def waited_s(self, now: float) -> float:
        """Return how many seconds the oldest unanswered receipt has been awaited, or 0."""
        return now - self._pending[0].sent_at if self._pending else 0.0

    def admits(self, kind: SensorKind, now: float) -> bool:
        """Say whether a reading of this kind may be sent now."""
        if self.waited_s(now) > (self._min_round_trip_s or 0.0) + _STALLED_AFTER_S:
            return False
        if kind not in CAMERAS:
            return True
        # Colour comes first, because names need it. While colour is held back with its smallest window, the
        # other cameras must not use up the bandwidth.
        color = self._cameras[SensorKind.COLOR]
        return self._cameras[kind].has_room(now) and (color.window > 1 or color.has_room(now))

    def sending(self, kind: SensorKind | None, now: float) -> int:
        """Note that a reading is sent, and return the number of the receipt to ask for, or 0 for none.

        `kind` is None for a calibration.
        """
        self._has_laser |= kind is SensorKind.LASER
        camera = kind if kind in CAMERAS else None
        if not camera and now - self._last.sent_at < _RECEIPT_PERIOD_S:
            return 0
        if camera:
            self._cameras[camera].in_flight += 1
        self._last = _PendingReceipt(self._last.number + 1, now, camera)
        self._pending.append(self._last)
        return self._last.number

    def received(self, receipt: int, now: float) -> None:
        """Note a receipt, which also stands for all earlier ones."""
        while self._pending and self._pending[0].number <= receipt:
            _, sent_at, camera = self._pending.popleft()
            round_trip_s = now - sent_at
            self._min_round_trip_s = (
                round_trip_s if self._min_round_trip_s is None else min(self._min_round_trip_s, round_trip_s)
            )
            if camera:
                # Without a laser, the results come from the colour frames, so those are never paused.
                may_pause = self._has_laser or camera is not SensorKind.COLOR
                late_s = round_trip_s - self._min_round_trip_s - _LATE_AFTER_S
                self._cameras[camera].arrived(sent_at, late_s, now, may_pause)
