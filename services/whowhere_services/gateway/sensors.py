"""Which of a robot's sensors are working."""

from dataclasses import dataclass

from whowhere.readings import Reading, SensorKind
from whowhere.results import SensorState, SensorStatus

SILENT_AFTER_NS = 10**9


@dataclass
class _Sensor:
    name: str
    heard_ns: int | None = None
    fault: str = ""


class SensorHealth:
    """Its times are on one clock, which the stream's mode chooses."""

    def __init__(self) -> None:
        self._sensors: dict[SensorKind, _Sensor] = {}

    def expect(self, reading: Reading) -> None:
        self._sensors.setdefault(reading.kind, _Sensor(reading.sensor))

    def heard(self, kind: SensorKind, now_ns: int, fault: str = "") -> bool:
        """Note a usable reading, and what kept it from full use. True if that fault is news."""
        sensor = self._sensors[kind]
        is_news = bool(fault) and fault != sensor.fault
        sensor.heard_ns, sensor.fault = now_ns, fault
        return is_news

    def statuses(self, now_ns: int) -> tuple[SensorStatus, ...]:
        return tuple(_status(kind, sensor, now_ns) for kind, sensor in self._sensors.items())


def _status(kind: SensorKind, sensor: _Sensor, now_ns: int) -> SensorStatus:
    if sensor.heard_ns is None:
        return SensorStatus(sensor.name, kind, SensorState.SILENT, None)
    age_ns = max(now_ns - sensor.heard_ns, 0)
    if age_ns > SILENT_AFTER_NS:
        return SensorStatus(sensor.name, kind, SensorState.SILENT, age_ns / 1e9)
    state = SensorState.DEGRADED if sensor.fault else SensorState.OK
    return SensorStatus(sensor.name, kind, state, age_ns / 1e9, sensor.fault)
