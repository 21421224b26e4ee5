"""Puts each sensor's stamps on the primary sensor's clock, and reports clock skew."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from functools import partial
from statistics import median_low

from whowhere.faults import FaultCode
from whowhere.results import Problem
from whowhere_tools.ros.convert import messages
from whowhere_tools.ros.convert.codecs import RosMessage
from whowhere_tools.ros.convert.sensor_config import SensorConfig

# With more skew than this, the gateway cannot pair the readings of two sensors.
_MAX_SKEW_NS = 10**9
# A delay in transport looks like skew. It is taken to be smaller than this, and to end within this time.
_MAX_TRANSPORT_DELAY_NS = 5 * 10**9
# Skew is measured by the median of this many latencies, so that one stray stamp does not count as skew.
_LATENCY_WINDOW = 3


class Clocks:
    """Corrects stamps as the rig file asks, and measures each sensor's skew against the primary sensor.

    A message's latency is its time of arrival minus its stamp. All arrivals are on one clock, so the
    latencies of two sensors differ by the skew of their clocks, plus any difference in transport delay.
    """

    def __init__(
        self, configs: Mapping[str, SensorConfig], first_messages: Mapping[str, RosMessage], primary: str
    ) -> None:
        self._configs, self._primary = configs, primary
        by_request = {name for name, config in configs.items() if config.stamp_on_arrival}
        self._unstamped = [
            name
            for name in configs
            if name in first_messages
            and not messages.stamp_ns(first_messages[name].message)
            and name not in by_request
        ]
        self._stamped_on_arrival = {*self._unstamped, *by_request}
        self._reported: set[str] = set()
        self._skewed_since_ns: dict[str, int] = {}
        self._latencies_ns: dict[str, deque[int]] = defaultdict(partial(deque, maxlen=_LATENCY_WINDOW))
        # Another sensor's message may come first, and it needs a latency of the primary to compare with.
        first = first_messages[primary]
        self.stamp_ns(primary, messages.stamp_ns(first.message), first.arrived_ns)

    def zero_stamp_problems(self) -> Iterator[Problem]:
        """Yield a problem for each sensor whose driver does not stamp its messages."""
        for name in self._unstamped:
            cause = "its stamps are zero, so its times of arrival are used; fix its driver"
            yield Problem(name, 0, cause, FaultCode.STAMPS_STUCK)

    def stamp_ns(self, sensor: str, header_ns: int, arrived_ns: int) -> int:
        """Return the corrected stamp of a message, and record its latency."""
        if sensor in self._stamped_on_arrival:
            # Subtracting the primary's latency moves a time of arrival on to the primary's clock.
            header_ns = arrived_ns - (0 if sensor == self._primary else self._latencies_ns[self._primary][-1])
        stamp_ns = header_ns + self._configs[sensor].clock_offset_ns
        self._latencies_ns[sensor].append(arrived_ns - stamp_ns)
        return stamp_ns

    def skew_ns(self, sensor: str) -> int:
        """Return how far a sensor's recent stamps were ahead of the primary sensor's clock."""
        return median_low(self._latencies_ns[self._primary]) - median_low(self._latencies_ns[sensor] or [0])

    def check_skew(self, sensor: str, stamp_ns: int) -> Iterator[Problem]:
        """Yield a problem, once for each sensor, if its skew is too large or too lasting for a delay."""
        if sensor == self._primary or len(self._latencies_ns[sensor]) < _LATENCY_WINDOW:
            return
        skew_ns = self.skew_ns(sensor)
        if abs(skew_ns) <= _MAX_SKEW_NS or sensor in self._reported:
            self._skewed_since_ns.pop(sensor, None)
            return
        arrived_ns = stamp_ns + self._latencies_ns[sensor][-1]
        lasted_ns = arrived_ns - self._skewed_since_ns.setdefault(sensor, arrived_ns)
        if max(abs(skew_ns), lasted_ns) > _MAX_TRANSPORT_DELAY_NS:
            self._reported.add(sensor)
            offset_s = (self._configs[sensor].clock_offset_ns - skew_ns) / 1e9
            yield Problem(
                sensor,
                stamp_ns,
                f"its clock is {abs(skew_ns) / 1e9:.3f} s {'ahead of' if skew_ns > 0 else 'behind'} that of "
                f"{self._primary}; give it `clock_offset_s: {offset_s:.3f}` in a --rig file",
                FaultCode.CLOCK_SKEW,
            )
