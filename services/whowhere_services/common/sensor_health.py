"""Which of a robot's sensors are working, and what is wrong with the others."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from whowhere.faults import Fault, FaultCode
from whowhere.readings import SensorKind
from whowhere.results import Problem, SensorState, SensorStatus
from whowhere_services.common.checks import Finding

SILENT_AFTER_NS = 10**9
# Silence is a fault after so many of the sensor's own periods, or after this long if its period is not known.
_MISSED_PERIODS, _FIRST_READING_NS = 3, 5 * 10**9
# A fault that is over in a moment, such as a jump, stays in the results for this long.
_LINGERS_NS = 2 * 10**9


class Sensed(Protocol):
    """Any reading: it names its sensor."""

    @property
    def sensor(self) -> str: ...

    @property
    def kind(self) -> SensorKind: ...

    @property
    def stamp_ns(self) -> int: ...


@dataclass
class _Sensor:
    name: str
    kind: SensorKind
    working_ns: int
    """When it was announced, or last gave a reading that had no fatal fault."""
    heard_ns: int | None = None
    period_ns: float | None = None
    findings: dict[str, tuple[Finding, ...]] = field(default_factory=dict)
    """What each check found last, if it found anything."""
    ends_ns: dict[str, int] = field(default_factory=dict)
    """When the findings of some of the checks lapse."""

    @property
    def by_code(self) -> dict[str, Finding]:
        return {each.code: each for found in reversed(self.findings.values()) for each in found}

    @property
    def is_ruled_out(self) -> bool:
        return bool(self.findings) and any(
            each.is_fatal for found in self.findings.values() for each in found
        )

    @property
    def patience_ns(self) -> float:
        if self.period_ns is None:
            return _FIRST_READING_NS
        return max(SILENT_AFTER_NS, _MISSED_PERIODS * self.period_ns)


class SensorHealth:
    """Keeps each sensor's faults, and reports each fault once as it starts.

    Its times are on one clock, which the stream's mode chooses.
    """

    def __init__(self, report: Callable[[Problem], None]) -> None:
        self._report = report
        self._sensors: dict[tuple[SensorKind, str], _Sensor] = {}
        self._started_ns: int | None = None

    def announce(self, reading: Sensed, now_ns: int) -> None:
        if (key := (reading.kind, reading.sensor)) not in self._sensors:
            self._sensors[key] = _Sensor(reading.sensor, reading.kind, now_ns)

    def restart_clock(self, now_ns: int) -> None:
        """Carry on after the clock of these times has jumped back to `now_ns`."""
        self._started_ns = now_ns
        for sensor in self._sensors.values():
            sensor.working_ns = min(sensor.working_ns, now_ns)
            sensor.heard_ns = None if sensor.heard_ns is None else min(sensor.heard_ns, now_ns)
            sensor.ends_ns = {check: min(end, now_ns) for check, end in sensor.ends_ns.items()}

    def set(self, reading: Sensed, check: str, *findings: Finding | None) -> None:
        """Replace what one check has found of a reading's sensor."""
        sensor = self._sensors[reading.kind, reading.sensor]
        if sensor.findings or any(findings):
            self._set(sensor, check, findings, reading.stamp_ns)

    def flash(self, reading: Sensed, finding: Finding, now_ns: int) -> None:
        """Note a fault that lapses by itself, unless it is noted again."""
        self.set(reading, finding.code, finding)
        self._sensors[reading.kind, reading.sensor].ends_ns[finding.code] = now_ns + _LINGERS_NS

    def heard(self, reading: Sensed, now_ns: int) -> None:
        """Note a reading that has been checked."""
        sensor = self._sensors[reading.kind, reading.sensor]
        if sensor.heard_ns is not None and (gap_ns := now_ns - sensor.heard_ns) > 0:
            if gap_ns > sensor.patience_ns and sensor.period_ns:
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
        if not sensor.is_ruled_out:
            sensor.working_ns = now_ns

    def is_ruled_out(self, reading: Sensed) -> bool:
        return self._sensors[reading.kind, reading.sensor].is_ruled_out

    def has(self, reading: Sensed, *codes: str) -> bool:
        return not self._sensors[reading.kind, reading.sensor].by_code.keys().isdisjoint(codes)

    def any_ruled_out(self, kind: SensorKind) -> bool:
        return any(sensor.kind is kind and sensor.is_ruled_out for sensor in self._sensors.values())

    def any_working(self, kinds: Collection[SensorKind], now_ns: int, but: Sensed | None = None) -> bool:
        """Say whether a sensor of these kinds has lately been announced, or given a usable reading."""
        return any(
            sensor.kind in kinds
            and now_ns - sensor.working_ns <= SILENT_AFTER_NS
            and not (but and (key == (but.kind, but.sensor) or sensor.is_ruled_out))
            for key, sensor in self._sensors.items()
        )

    def summary(self, now_ns: int, stamp_ns: int) -> tuple[tuple[SensorStatus, ...], tuple[Fault, ...]]:
        """Return every sensor's state, and all of their faults, for the result with this stamp."""
        self._started_ns = now_ns if self._started_ns is None else self._started_ns
        statuses, faults = [], []
        for sensor in self._sensors.values():
            if sensor.ends_ns:
                self._expire(sensor, now_ns)
            quiet_ns = now_ns - (self._started_ns if sensor.heard_ns is None else sensor.heard_ns)
            if quiet_ns > sensor.patience_ns:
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
