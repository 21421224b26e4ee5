"""Describes a robot's readings, and collects the faults that the gateway's own checks find in them."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from whowhere.faults import FaultCode
from whowhere.geometry import Floats
from whowhere.images import Pixels
from whowhere.readings import Calibration, Pose, Reading, Scan, SensorKind
from whowhere.results import Problem
from whowhere_services.common.checks.images import median_reading
from whowhere_tools.doctor.calibrations import describe_calibrations
from whowhere_tools.doctor.report import Report, ScanOverlay
from whowhere_tools.output.text_output import problem_kind
from whowhere_tools.sources.playback import Moment, Playback

_SLOWEST_HZ = {SensorKind.LASER: 4.0, SensorKind.ODOMETRY: 2.0}
# A walker moves a fifth of their width in this time.
_NOTED_SKEW_S = 0.1


@dataclass
class _Sensor:
    stamps_ns: list[int] = field(default_factory=list)
    skews_ns: list[int] = field(default_factory=list)
    samples: list[float] = field(default_factory=list)
    """For some of its readings: the share of beams that returned, or the median pixel."""
    newest: Reading | None = None
    pixels: Pixels | None = None
    """A thumbnail of a recent frame."""
    size: tuple[int, int] = (0, 0)


class Examination:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._sensors: dict[str, _Sensor] = defaultdict(_Sensor)
        self._calibrations: dict[str, Calibration] = {}
        self._problems: dict[tuple[str, str], Problem] = {}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._playback = Playback((), self._problem)
        self._returns: dict[str, Floats] = {}

    def read(
        self, items: Iterable[Reading | Problem], skew_ns: Callable[[Reading], int], seconds: float
    ) -> None:
        """Until a sensor has given so many seconds."""
        for item in items:
            if isinstance(item, Problem):
                self._problem(item)
                continue
            for moment in self._playback.push(item):
                self._look(moment)
            if isinstance(item, Calibration):
                self._calibrations[item.sensor] = item
                continue
            sensor = self._sensors[item.sensor]
            # Two readings must be past the end, so that one stray stamp does not stop the examination.
            if (
                sensor.stamps_ns
                and min(item.stamp_ns, sensor.stamps_ns[-1]) - sensor.stamps_ns[0] > seconds * 1e9
            ):
                self._report.note(
                    "recording", f"only its first {seconds:g} s were examined", "raise --seconds"
                )
                break
            sensor.stamps_ns.append(item.stamp_ns)
            sensor.skews_ns.append(skew_ns(item))
            sensor.newest = item
        for moment in self._playback.drain():
            self._look(moment)
        self._conclude()

    def _problem(self, problem: Problem) -> None:
        self._problems.setdefault(problem_kind(problem), problem)
        self._counts[problem_kind(problem)] += 1

    def _look(self, moment: Moment) -> None:
        for reading in moment:
            sensor, rig = self._sensors[reading.sensor], self._playback.rig
            pixels = self._playback.check(reading)
            if isinstance(reading, Scan):
                sensor.samples.append(len(reading.returns()[1]) / len(reading.ranges))
                self._returns[reading.sensor] = self._playback.returns(reading)
                continue
            if pixels is not None:
                sensor.pixels, sensor.size = pixels, reading.image.size()
                sensor.samples.append(median_reading(reading.kind, pixels) or 0.0)
            if (
                reading.kind is SensorKind.COLOR
                and self._returns
                and (base := rig.placement(reading.stamp_ns).base)
            ):
                returns = base.inverse().apply(np.concatenate(list(self._returns.values())))
                self._report.overlay = ScanOverlay(reading, rig.cameras[reading.kind], returns)

    def _conclude(self) -> None:
        report = self._report
        for name in dict.fromkeys([*self._calibrations, *self._sensors]):
            if (reading := (sensor := self._sensors[name]).newest) is None:
                if (name, FaultCode.SENSOR_SILENT) not in {
                    (each.sensor, each.code) for each in self._problems.values()
                }:
                    fix = "see its other faults, or its driver"
                    report.fault(name, "none of its readings could be used", fix, FaultCode.SENSOR_SILENT)
                continue
            frame = reading if isinstance(reading, Pose) else self._calibrations.get(name)
            _timing(report, name, reading.kind, frame.frame if frame else "", sensor)
            if isinstance(reading, Scan) and sensor.samples:
                _laser(report, reading, float(np.mean(sensor.samples)))
            elif sensor.pixels is not None:
                report.ok(
                    name, _camera(reading.kind, sensor.size, sensor.pixels, float(np.median(sensor.samples)))
                )
        pose = self._sensors[Pose.sensor].newest
        if not pose:
            fix = "if the robot moves, publish odom to base_link on tf, or give --odom"
            report.note("odometry", "there is none, so the sensors are taken to stand still", fix)
        rig = self._playback.rig
        describe_calibrations(report, [*rig.lasers.values(), *rig.cameras.values()], moves=bool(pose))
        for kind, problem in self._problems.items():
            text, semicolon, fix = problem.cause.partition("; ")
            times = f" ({self._counts[kind]} times)" if self._counts[kind] > 1 else ""
            report.problem(problem.sensor, text + times + semicolon + fix, problem.code)


def _timing(report: Report, name: str, kind: SensorKind, frame: str, sensor: _Sensor) -> None:
    count, gaps = len(sensor.stamps_ns), np.diff(sensor.stamps_ns) / 1e9
    forwards = gaps[gaps > 0]
    rate = len(forwards) / forwards.sum() if len(forwards) else 0.0
    skew_s = float(np.median(sensor.skews_ns)) / 1e9
    pace = f"{count} readings at {rate:.1f} Hz" if count > 1 else "1 reading"
    where = f" in the frame {frame}" if frame else ""
    report.ok(name, f"{kind}{where}, {pace}, clock skew {round(skew_s, 3) + 0:+.3f} s")
    if 0 < rate < _SLOWEST_HZ.get(kind, 0):
        report.note(
            name, "it is too slow to follow walkers well", f"run it at {_SLOWEST_HZ[kind]:g} Hz or more"
        )
    if abs(skew_s) > _NOTED_SKEW_S:
        text = f"by their arrival, its stamps are {abs(skew_s):.3f} s {'late' if skew_s > 0 else 'early'}"
        report.note(
            name, text, f"unless that is a delay in transport, add {-skew_s:.3f} to its `clock_offset_s`"
        )


def _laser(report: Report, scan: Scan, share: float) -> None:
    sweep = math.degrees(abs(scan.angle_max - scan.angle_min))
    geometry = f"{len(scan.ranges)} beams over {sweep:.0f} degrees, to {scan.range_max:g} m"
    report.ok(scan.sensor, f"{geometry}; {share:.0%} return")
    if share < 0.01:
        report.note(
            scan.sensor, "hardly a beam returns", "unless it stands on open ground, check its range_max"
        )


def _camera(kind: SensorKind, size: tuple[int, int], pixels: Pixels, median: float) -> str:
    sides, is_float = f"{size[0]}x{size[1]}", pixels.dtype == np.float32
    if kind is SensorKind.COLOR:
        return f"{sides}, median brightness {median:.0f} of 255"
    if kind is SensorKind.DEPTH:
        return f"{sides} in {'metres' if is_float else 'millimetres'}, median distance {median:.2f} m"
    return f"{sides} in {'degrees Celsius' if is_float else 'counts'}, median {median:.1f}"
