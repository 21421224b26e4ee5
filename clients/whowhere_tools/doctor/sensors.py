"""Examines a robot's readings: rates, units, clocks and calibration."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from whowhere.geometry import Floats
from whowhere.images import Pixels
from whowhere.readings import Calibration, Frame, Pose, Reading, Scan, SensorKind
from whowhere.results import Problem
from whowhere_tools.doctor.calibrations import check_calibrations
from whowhere_tools.doctor.report import Report, Sight
from whowhere_tools.lines import kind_of
from whowhere_tools.playback import Moment, Playback

_SLOWEST_HZ = {SensorKind.LASER: 4.0, SensorKind.ODOMETRY: 2.0}
_LONGEST_GAP_S = 1.0
# A walker moves a fifth of their width in this time.
_NOTED_SKEW_S = 0.1
_SAMPLED_EACH = 20


@dataclass
class _Sensor:
    stamps_ns: list[int] = field(default_factory=list)
    skews_ns: list[int] = field(default_factory=list)
    samples: list[float] = field(default_factory=list)
    """For some of its readings: the share of beams that returned, or the median pixel."""
    newest: Reading | None = None
    pixels: Pixels | None = None


class Examination:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._sensors: dict[str, _Sensor] = defaultdict(_Sensor)
        self._calibrations: dict[str, Calibration] = {}
        self._problems: dict[tuple[str, str], Problem] = {}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._playback = Playback((), self._problem)
        self._returns: dict[str, Floats] = {}
        self._unplaced = 0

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
            if sensor.stamps_ns and item.stamp_ns - sensor.stamps_ns[0] > seconds * 1e9:
                self._report.note(
                    "recording", f"only its first {seconds:g} s were examined", "raise --seconds"
                )
                break
            self._sample(sensor, item)
            sensor.stamps_ns.append(item.stamp_ns)
            sensor.skews_ns.append(skew_ns(item))
            sensor.newest = item
        for moment in self._playback.drain():
            self._look(moment)
        self._conclude()

    def _problem(self, problem: Problem) -> None:
        self._problems.setdefault(kind_of(problem), problem)
        self._counts[kind_of(problem)] += 1

    def _sample(self, sensor: _Sensor, reading: Reading) -> None:
        if isinstance(reading, Scan):
            sensor.samples.append(len(reading.returns()[1]) / max(len(reading.ranges), 1))
        is_due = not len(sensor.stamps_ns) % _SAMPLED_EACH
        if isinstance(reading, Frame) and is_due and (pixels := self._playback.pixels(reading)) is not None:
            sensor.pixels = pixels
            is_valid = np.isfinite(pixels) & ((pixels > 0) | (reading.kind is not SensorKind.DEPTH))
            sensor.samples.append(float(np.median(pixels[is_valid])) if is_valid.any() else 0.0)

    def _look(self, moment: Moment) -> None:
        for reading in moment:
            placement = self._playback.rig.placement(reading.stamp_ns)
            if isinstance(reading, Scan):
                self._returns[reading.sensor] = self._playback.returns(reading)
                self._unplaced += bool(placement.fault and placement.base)
            elif reading.kind is SensorKind.COLOR and self._returns and placement.base:
                returns = placement.base.inverse().apply(np.concatenate(list(self._returns.values())))
                self._report.sight = Sight(reading, self._playback.rig.cameras[reading.kind], returns)

    def _conclude(self) -> None:
        report = self._report
        for name in dict.fromkeys([*self._calibrations, *self._sensors]):
            if (reading := (sensor := self._sensors[name]).newest) is None:
                report.fault(
                    name, "none of its readings could be used", "see its other faults, or its driver"
                )
                continue
            frame = reading if isinstance(reading, Pose) else self._calibrations.get(name)
            _timing(report, name, reading.kind, frame.frame if frame else "", sensor)
            if isinstance(reading, Scan):
                _laser(report, reading, float(np.mean(sensor.samples)))
            elif sensor.pixels is not None:
                _camera(report, name, reading.kind, sensor.pixels, float(np.median(sensor.samples)))
        pose = self._sensors[Pose.sensor].newest
        if not pose:
            fix = "if the robot moves, publish odom to base_link on tf, or give --odom"
            report.note("odometry", "there is none, so the sensors are taken to stand still", fix)
        elif self._unplaced > 0.1 * sum(len(self._sensors[name].stamps_ns) for name in self._returns):
            text = f"{self._unplaced} scans have no pose near their stamps"
            report.fault("odometry", text, "publish it steadily, on the laser's clock")
        sizes = {
            name: each.pixels.shape[1::-1] for name, each in self._sensors.items() if each.pixels is not None
        }
        check_calibrations(report, self._calibrations.values(), sizes, moves=bool(pose))
        for kind, problem in self._problems.items():
            text, semicolon, fix = problem.cause.partition("; ")
            times = f" ({self._counts[kind]} times)" if self._counts[kind] > 1 else ""
            report.problem(problem.sensor, text + times + semicolon + fix)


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
    if len(forwards) and forwards.max() > max(_LONGEST_GAP_S, 3 * float(np.median(forwards))):
        report.fault(name, f"it fell silent for {forwards.max():.1f} s", "check its cable, driver and link")
    if (stuck := len(gaps) - len(forwards)) > max(0.1 * len(gaps), 1):
        report.fault(
            name, f"{stuck} of its stamps do not advance", "give it `stamps: arrival` in a --rig file"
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
    measured = scan.ranges[np.isfinite(scan.ranges) & (scan.ranges > 0) & (scan.ranges < 1e6)]
    if len(measured) and np.median(measured) > 100 and np.median(measured) != measured.max():
        text = f"its median range is {np.median(measured):.0f}, which cannot be metres indoors"
        report.fault(scan.sensor, text, "make its driver publish metres")
    elif share < 0.01:
        report.fault(
            scan.sensor, "hardly a beam returns", "check range_min and range_max, and that it is uncovered"
        )


def _camera(report: Report, name: str, kind: SensorKind, pixels: Pixels, median: float) -> None:
    size, is_float = f"{pixels.shape[1]}x{pixels.shape[0]}", pixels.dtype == np.float32
    if kind is SensorKind.COLOR:
        report.ok(name, f"{size}, median brightness {median:.0f} of 255")
        if not 10 < median < 250:
            report.note(
                name, f"it is nearly {'black' if median < 128 else 'white'}", "check its cap and exposure"
            )
    elif kind is SensorKind.DEPTH:
        metres = median if is_float else median / 1000
        report.ok(
            name, f"{size} in {'metres' if is_float else 'millimetres'}, median distance {metres:.2f} m"
        )
        if not metres:
            report.fault(name, "it measures nothing", "check that it is uncovered, and its emitter on")
        elif not 0.15 < metres < 15:
            report.fault(name, "that is no indoor distance", "give its `metres_per_count` in a --rig file")
    else:
        report.ok(name, f"{size} in {'degrees Celsius' if is_float else 'counts'}, median {median:.1f}")
        if is_float and not -40 < median < 80:
            report.fault(name, "that is no room's temperature", "give its `kelvin_per_count` in a --rig file")
