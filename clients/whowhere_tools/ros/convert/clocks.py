"""Puts each sensor's stamps on one clock, and says when they are not."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from functools import partial
from statistics import median_low

from whowhere.faults import FaultCode
from whowhere.results import Problem
from whowhere_tools.ros.convert import messages
from whowhere_tools.ros.convert.codecs import RosMessage
from whowhere_tools.ros.convert.sensor_config import SensorConfig

# Further apart than this, the gateway cannot pair two sensors' readings.
_MOST_SKEW_NS = 10**9
# A hold-up in transport looks like skew, but is small and passes.
_LONGEST_HOLD_UP_NS = 5 * 10**9
# The median of so many lags is not moved by one stray stamp, which is no skew.
_LAGS_KEPT = 3


class Clocks:
    """A sensor's lag is its arrival less its stamp. Two sensors' lags differ by the skew of their clocks."""

    def __init__(
        self, setups: Mapping[str, SensorConfig], first: Mapping[str, RosMessage], lead: str
    ) -> None:
        self._setups, self._lead = setups, lead
        self._unstamped = [
            name
            for name, setup in setups.items()
            if name in first and not messages.stamp_ns(first[name].message) and not setup.stamp_on_arrival
        ]
        self._by_arrival = {*self._unstamped, *(name for name in setups if setups[name].stamp_on_arrival)}
        self._told: set[str] = set()
        self._skewed_since_ns: dict[str, int] = {}
        self._lags_ns: dict[str, deque[int]] = defaultdict(partial(deque, maxlen=_LAGS_KEPT))
        self.stamp_ns(lead, messages.stamp_ns(first[lead].message), first[lead].arrived_ns)

    def opening(self) -> Iterator[Problem]:
        for name in self._unstamped:
            yield Problem(
                name,
                0,
                "its stamps are zero, so its times of arrival are used; mend its driver",
                FaultCode.STAMPS_STUCK,
            )

    def stamp_ns(self, sensor: str, header_ns: int, arrived_ns: int) -> int:
        if sensor in self._by_arrival:
            header_ns = arrived_ns - (0 if sensor == self._lead else self._lags_ns[self._lead][-1])
        stamp_ns = header_ns + self._setups[sensor].clock_offset_ns
        self._lags_ns[sensor].append(arrived_ns - stamp_ns)
        return stamp_ns

    def skew_ns(self, sensor: str) -> int:
        """How far its recent stamps were ahead of the leading sensor's clock."""
        return median_low(self._lags_ns[self._lead]) - median_low(self._lags_ns[sensor] or [0])

    def complaint(self, sensor: str, stamp_ns: int) -> Iterator[Problem]:
        """Once for each sensor."""
        if sensor == self._lead or len(self._lags_ns[sensor]) < _LAGS_KEPT:
            return
        if abs(skew_ns := self.skew_ns(sensor)) <= _MOST_SKEW_NS or sensor in self._told:
            self._skewed_since_ns.pop(sensor, None)
            return
        arrived_ns = stamp_ns + self._lags_ns[sensor][-1]
        lasted_ns = arrived_ns - self._skewed_since_ns.setdefault(sensor, arrived_ns)
        if max(abs(skew_ns), lasted_ns) > _LONGEST_HOLD_UP_NS:
            self._told.add(sensor)
            offset_s = (self._setups[sensor].clock_offset_ns - skew_ns) / 1e9
            yield Problem(
                sensor,
                stamp_ns,
                f"its clock is {abs(skew_ns) / 1e9:.3f} s {'ahead of' if skew_ns > 0 else 'behind'} that of "
                f"{self._lead}; give it `clock_offset_s: {offset_s:.3f}` in a --rig file",
                FaultCode.CLOCK_SKEW,
            )
