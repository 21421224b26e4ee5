"""Which of a robot's sensors are working."""

import re
from dataclasses import dataclass

from whowhere.readings import Reading, SensorKind
from whowhere.results import SensorState, SensorStatus

SILENT_AFTER_NS = 10**9
_MOST_EQUAL_STAMPS = 10
_NUMBERS = re.compile(r"[0-9.]+")


def skew_fault(skew_ns: int, other: str) -> str:
    apart = f"{abs(skew_ns) / 1e9:.1f} s {'after' if skew_ns > 0 else 'before'}"
    return f"its stamps lie {apart} those of {other}: that has stopped, or their clocks differ"


@dataclass
class _Sensor:
    arrived_ns: int
    heard_ns: int | None = None
    stamp_ns: int | None = None
    equal_stamps: int = 0
    fault: str = ""


class SensorHealth:
    """Its times are on one clock, which the stream's mode chooses."""

    def __init__(self) -> None:
        self._sensors: dict[tuple[SensorKind, str], _Sensor] = {}

    def arrived(self, reading: Reading, now_ns: int) -> None:
        key = reading.kind, reading.sensor
        if key not in self._sensors:
            self._sensors[key] = _Sensor(now_ns)
        self._sensors[key].arrived_ns = now_ns

    def is_sending(self, kind: SensorKind, now_ns: int) -> bool:
        """Whether anything has lately come from a sensor of this kind, its calibration included."""
        own = (sensor for (its_kind, _), sensor in self._sensors.items() if its_kind is kind)
        return any(now_ns - sensor.arrived_ns <= SILENT_AFTER_NS for sensor in own)

    def heard(self, reading: Reading, now_ns: int, fault: str) -> str:
        """Note a usable reading, and what kept it from full use. Returns the fault, if it is news."""
        sensor = self._sensors[reading.kind, reading.sensor]
        sensor.equal_stamps = sensor.equal_stamps + 1 if reading.stamp_ns == sensor.stamp_ns else 0
        if sensor.equal_stamps >= _MOST_EQUAL_STAMPS:
            fault = (
                f"its stamps stay at {reading.stamp_ns} ns; each reading needs the time of its measurement"
            )
        # A skew that grows is the same fault.
        is_news = fault and _NUMBERS.sub("", fault) != _NUMBERS.sub("", sensor.fault)
        sensor.heard_ns, sensor.stamp_ns, sensor.fault = now_ns, reading.stamp_ns, fault
        return fault if is_news else ""

    def statuses(self, now_ns: int) -> tuple[SensorStatus, ...]:
        return tuple(_status(name, kind, sensor, now_ns) for (kind, name), sensor in self._sensors.items())


def _status(name: str, kind: SensorKind, sensor: _Sensor, now_ns: int) -> SensorStatus:
    if sensor.heard_ns is None:
        return SensorStatus(name, kind, SensorState.SILENT, None)
    age_ns = max(now_ns - sensor.heard_ns, 0)
    if age_ns > SILENT_AFTER_NS:
        return SensorStatus(name, kind, SensorState.SILENT, age_ns / 1e9)
    state = SensorState.DEGRADED if sensor.fault else SensorState.OK
    return SensorStatus(name, kind, state, age_ns / 1e9, sensor.fault)
