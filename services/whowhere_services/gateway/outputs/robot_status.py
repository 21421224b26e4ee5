"""Reports whether a live robot is online and can see. The identity service makes events of that."""

import time
from collections.abc import Callable
from dataclasses import replace

from whowhere.results import People
from whowhere.results.history import RobotStatus

# A robot counts as blind after this long, so that a sensor that stumbles alarms nobody.
_BLIND_AFTER_NS = 2 * 10**9
# A new stream gets longer. A ROS bridge needs some seconds to find its topics.
_BLIND_AT_START_NS = 5 * 10**9
# The report is repeated this often. The identity service takes a robot for offline when the reports stop.
_REPEAT_NS = 5 * 10**9


class StatusReporter:
    """Follows one live stream's results, and says when a report is due."""

    def __init__(self, monotonic_ns: Callable[[], int] = time.monotonic_ns) -> None:
        # Reports are ordered by their times, so those must rise even if the wall clock is set back.
        self._monotonic_ns, self._connected_ns = monotonic_ns, time.time_ns()
        self._offset_ns = self._connected_ns - monotonic_ns()
        self._seen_ns = self._connected_ns
        self._last: RobotStatus | None = None

    def update(self, result: People) -> list[RobotStatus]:
        """Return a report if the robot's state has changed, or if the last one is old."""
        now_ns, last = self._now_ns(), self._last
        if not result.blind:
            self._seen_ns = now_ns
        is_blind = now_ns - self._seen_ns >= (_BLIND_AFTER_NS if last else _BLIND_AT_START_NS)
        # A blind result may have no pose, and then names no map.
        map_name = result.map_name or (last.map if last and result.blind else "")
        if last is None:
            # A blind robot that reconnects must not seem to see for a moment.
            is_due = is_blind or not result.blind
        else:
            is_due = (is_blind, map_name) != (last.is_blind, last.map) or now_ns - last.unix_ns >= _REPEAT_NS
        if not is_due:
            return []
        self._last = RobotStatus(
            result.robot, result.stream_id, True, is_blind, map_name, self._connected_ns, now_ns
        )
        return [self._last]

    def close(self) -> list[RobotStatus]:
        """Return the report that the stream has ended."""
        return [replace(self._last, is_online=False, unix_ns=self._now_ns())] if self._last else []

    def _now_ns(self) -> int:
        return self._monotonic_ns() + self._offset_ns
