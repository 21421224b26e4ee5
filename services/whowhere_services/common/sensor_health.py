"""Keeps track of which of a robot's sensors are working, and of what is wrong with the others."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from whowhere.faults import Fault, FaultCode
from whowhere.readings import SensorKind
from whowhere.results import Problem, SensorState, SensorStatus
from whowhere_services.common.checks import Finding
from whowhere_services.common.sensor_id import SensorId, SensorReading

SILENT_AFTER_NS = 10**9
"""A sensor's state is "silent" once it has given no reading for this long."""
# Silence also becomes a fault after this many of the sensor's own periods.
_MISSED_PERIODS = 3
# While a sensor's period is not known, silence becomes a fault after this long.
_FIRST_READING_NS = 5 * 10**9
# A fault that is over in a moment, such as a jump, stays in the results for this long.
_TRANSIENT_NS = 2 * 10**9


@dataclass
class _Sensor:
    """What is known of one sensor's health."""

    name: str
    kind: SensorKind
    working_ns: int
    """The time at which it was added, or last gave a reading that had no fatal fault."""
    heard_ns: int | None = None
    period_ns: float | None = None
    findings: dict[str, tuple[Finding, ...]] = field(default_factory=dict)
    """The latest findings of each check that found anything, by the check's name."""
    ends_ns: dict[str, int] = field(default_factory=dict)
    """The times at which transient findings expire, by the check's name."""

    @property
    def by_code(self) -> dict[str, Finding]:
        return {each.code: each for found in reversed(self.findings.values()) for each in found}

    @property
    def has_fatal_fault(self) -> bool:
        return bool(self.findings) and any(
            each.is_fatal for found in self.findings.values() for each in found
        )

    @property
    def timeout_ns(self) -> float:
        if self.period_ns is None:
            return _FIRST_READING_NS
        return max(SILENT_AFTER_NS, _MISSED_PERIODS * self.period_ns)


class SensorHealth:
    """Keeps each sensor's faults, and reports each fault once as it starts.

    Every `now_ns` is on the clock that the stream's policy chooses: this machine's, or the robot's.
    """

    def __init__(self, report: Callable[[Problem], None]) -> None:
        self._report = report
        self._sensors: dict[SensorId, _Sensor] = {}
        self._started_ns: int | None = None

    def add_sensor(self, reading: SensorReading, now_ns: int) -> None:
        """Start to follow the sensor that a reading comes from, if it is new."""
        if (key := (reading.kind, reading.sensor)) not in self._sensors:
            self._sensors[key] = _Sensor(reading.sensor, reading.kind, now_ns)

    def restart_clock(self, now_ns: int) -> None:
        """Carry on after the clock has jumped back to `now_ns`."""
        self._started_ns = now_ns
        for sensor in self._sensors.values():
            sensor.working_ns = min(sensor.working_ns, now_ns)
            sensor.heard_ns = None if sensor.heard_ns is None else min(sensor.heard_ns, now_ns)
            sensor.ends_ns = {check: min(end, now_ns) for check, end in sensor.ends_ns.items()}

    def set_findings(self, reading: SensorReading, check: str, *findings: Finding | None) -> None:
        """Replace what one check has found of a reading's sensor."""
        sensor = self._sensors[reading.kind, reading.sensor]
        if sensor.findings or any(findings):
            self._set(sensor, check, findings, reading.stamp_ns)

    def add_transient(self, reading: SensorReading, finding: Finding, now_ns: int) -> None:
        """Note a fault that expires by itself, unless it is noted again."""
        self.set_findings(reading, finding.code, finding)
        self._sensors[reading.kind, reading.sensor].ends_ns[finding.code] = now_ns + _TRANSIENT_NS

    def note_reading(self, reading: SensorReading, now_ns: int) -> None:
        """Note that a sensor is alive, and update the moving average of its period."""
        sensor = self._sensors[reading.kind, reading.sensor]
        if sensor.heard_ns is not None and (gap_ns := now_ns - sensor.heard_ns) > 0:
            if gap_ns > sensor.timeout_ns and sensor.period_ns:
                self._set(
                    sensor,
                    "silence",
                    [_silence(f"it fell silent for {gap_ns / 1e9:.1f} s")],
                    reading.stamp_ns,
                )
            usual_ns = sensor.period_ns or gap_ns
            sensor.period_ns = usual_ns + 0.2 * (min(gap_ns, 5 * usual_ns) - usual_ns)
        sensor.findings.pop("silence", None)
        sensor.heard_ns = now_ns
        if not sensor.has_fatal_fault:
            sensor.working_ns = now_ns

    def has_fatal_fault(self, reading: SensorReading) -> bool:
        """Say whether the readings of this one's sensor must be left out."""
        return self._sensors[reading.kind, reading.sensor].has_fatal_fault

    def has_fault(self, reading: SensorReading, *codes: str) -> bool:
        """Say whether a reading's sensor has a fault with one of these codes."""
        return not self._sensors[reading.kind, reading.sensor].by_code.keys().isdisjoint(codes)

    def any_fatal_fault(self, kind: SensorKind) -> bool:
        """Say whether any sensor of a kind has a fatal fault."""
        return any(sensor.kind is kind and sensor.has_fatal_fault for sensor in self._sensors.values())

    def any_working(self, kind: SensorKind, now_ns: int) -> bool:
        """Say whether a sensor of this kind has lately been added, or given a usable reading."""
        return any(
            sensor.kind is kind and now_ns - sensor.working_ns <= SILENT_AFTER_NS
            for sensor in self._sensors.values()
        )

    def working_sensors(self, now_ns: int) -> list[SensorId]:
        """Return the sensors with no fatal fault that have lately been added, or given a usable reading."""
        return [
            key
            for key, sensor in self._sensors.items()
            if now_ns - sensor.working_ns <= SILENT_AFTER_NS and not sensor.has_fatal_fault
        ]

    def summary(self, now_ns: int, stamp_ns: int) -> tuple[tuple[SensorStatus, ...], tuple[Fault, ...]]:
        """Return every sensor's state, and all of their faults, for the result with this stamp."""
        self._started_ns = now_ns if self._started_ns is None else self._started_ns
        statuses, faults = [], []
        for sensor in self._sensors.values():
            if sensor.ends_ns:
                self._expire(sensor, now_ns)
            quiet_ns = now_ns - (self._started_ns if sensor.heard_ns is None else sensor.heard_ns)
            if quiet_ns > sensor.timeout_ns:
                since = f"it has given no usable reading for {quiet_ns / 1e9:.1f} s"
                self._set(sensor, "silence", [_silence(since)], stamp_ns)
            own = (
                [Fault(*each[:2], sensor.name) for each in sensor.by_code.values()] if sensor.findings else []
            )
            statuses.append(_status(sensor, own, now_ns))
            faults += own
        return tuple(statuses), tuple(faults)

    def _expire(self, sensor: _Sensor, now_ns: int) -> None:
        for check in [check for check, end_ns in sensor.ends_ns.items() if end_ns < now_ns]:
            del sensor.ends_ns[check], sensor.findings[check]

    def _set(self, sensor: _Sensor, check: str, findings: Iterable[Finding | None], stamp_ns: int) -> None:
        if not (found := tuple(filter(None, findings))):
            sensor.findings.pop(check, None)
            return
        known = sensor.by_code
        sensor.findings[check] = found
        for finding in found:
            if finding.code not in known:
                self._report(Problem(sensor.name, stamp_ns, finding.text, finding.code))


def _silence(text: str) -> Finding:
    return Finding(FaultCode.SENSOR_SILENT, f"{text}; check its cable, driver and link")


def _status(sensor: _Sensor, faults: list[Fault], now_ns: int) -> SensorStatus:
    if sensor.heard_ns is None:
        return SensorStatus(sensor.name, sensor.kind, SensorState.SILENT, None)
    age_ns = max(now_ns - sensor.heard_ns, 0)
    if age_ns > SILENT_AFTER_NS:
        return SensorStatus(sensor.name, sensor.kind, SensorState.SILENT, age_ns / 1e9)
    state = SensorState.DEGRADED if faults else SensorState.OK
    return SensorStatus(sensor.name, sensor.kind, state, age_ns / 1e9, faults[0].text if faults else "")
