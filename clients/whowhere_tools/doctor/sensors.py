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
from whowhere_tools.doctor.lidar import describe_lidar
from whowhere_tools.doctor.report import Report
from whowhere_tools.output.scan_overlay import ScanOverlay
from whowhere_tools.output.text_output import problem_kind
from whowhere_tools.sources.playback import Moment, Playback

# A slower sensor gets a note.
_MIN_RATE_HZ = {SensorKind.LASER: 4.0, SensorKind.ODOMETRY: 2.0}
# A larger clock skew gets a note. A walker moves a fifth of their own width in this time.
_MAX_SKEW_S = 0.1


@dataclass
class _SensorStatistics:
    """Accumulates what is known about one sensor's readings."""

    stamps_ns: list[int] = field(default_factory=list)
    skews_ns: list[int] = field(default_factory=list)
    samples: list[float] = field(default_factory=list)
    """For a laser, the share of each scan's beams that returned. For a camera, some images' median pixel."""
    newest: Reading | None = None
    pixels: Pixels | None = None
    """This is a thumbnail of a recent image."""
    size: tuple[int, int] = (0, 0)
    """This is the full width and height of that image, in pixels."""


class Examination:
    """Puts a robot's readings through the gateway's checks, and describes each sensor in a report."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._sensors: dict[str, _SensorStatistics] = defaultdict(_SensorStatistics)
        self._calibrations: dict[str, Calibration] = {}
        self._problems: dict[tuple[str, str], Problem] = {}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._playback = Playback((), self._count_problem)
        self._returns: dict[str, Floats] = {}

    def read(
        self, items: Iterable[Reading | Problem], skew_ns: Callable[[Reading], int], seconds: float
    ) -> None:
        """Examine readings until one sensor's stamps span `seconds`, and then fill in the report.

        `skew_ns` returns how far the clock of a reading's sensor is ahead of the primary sensor's.
        """
        for item in items:
            if isinstance(item, Problem):
                self._count_problem(item)
                continue
            for moment in self._playback.push(item):
                self._check_moment(moment)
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
            self._check_moment(moment)
        self._write_report()

    def _count_problem(self, problem: Problem) -> None:
        self._problems.setdefault(problem_kind(problem), problem)
        self._counts[problem_kind(problem)] += 1

    def _check_moment(self, moment: Moment) -> None:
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
                and (base := rig.sensor_pose(reading.stamp_ns).base)
            ):
                returns = base.inverse().apply(np.concatenate(list(self._returns.values())))
                overlay = ScanOverlay(reading, rig.calibration_of(reading), returns)
                self._report.overlays[reading.sensor] = overlay

    def _write_report(self) -> None:
        report = self._report
        reported = {(problem.sensor, problem.code) for problem in self._problems.values()}
        for name in dict.fromkeys([*self._calibrations, *self._sensors]):
            sensor = self._sensors[name]
            if (reading := sensor.newest) is None:
                if (name, FaultCode.SENSOR_SILENT) not in reported:
                    fix = "see its other faults, or its driver"
                    report.fault(name, "none of its readings could be used", fix, FaultCode.SENSOR_SILENT)
                continue
            # A pose names its own coordinate frame. Another sensor's is in its calibration.
            framed = reading if isinstance(reading, Pose) else self._calibrations.get(name)
            _describe_timing(report, name, reading.kind, framed.frame if framed else "", sensor)
            if isinstance(reading, Scan) and reading.layers:
                describe_lidar(report, name, reading.layers, self._calibrations.get(name))
            elif isinstance(reading, Scan) and sensor.samples:
                _describe_laser(report, reading, float(np.mean(sensor.samples)))
            elif sensor.pixels is not None:
                report.ok(
                    name,
                    _camera_text(reading.kind, sensor.size, sensor.pixels, float(np.median(sensor.samples))),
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


def _describe_timing(
    report: Report, name: str, kind: SensorKind, frame_id: str, sensor: _SensorStatistics
) -> None:
    count, gaps = len(sensor.stamps_ns), np.diff(sensor.stamps_ns) / 1e9
    forward_gaps = gaps[gaps > 0]
    rate = len(forward_gaps) / forward_gaps.sum() if len(forward_gaps) else 0.0
    skew_s = float(np.median(sensor.skews_ns)) / 1e9
    rate_text = f"{count} readings at {rate:.1f} Hz" if count > 1 else "1 reading"
    where = f" in the frame {frame_id}" if frame_id else ""
    # Adding 0 turns -0.0 into 0.0, which prints without a minus sign.
    report.ok(name, f"{kind}{where}, {rate_text}, clock skew {round(skew_s, 3) + 0:+.3f} s")
    if 0 < rate < _MIN_RATE_HZ.get(kind, 0):
        report.note(
            name, "it is too slow to follow walkers well", f"run it at {_MIN_RATE_HZ[kind]:g} Hz or more"
        )
    if abs(skew_s) > _MAX_SKEW_S:
        text = f"by their arrival, its stamps are {abs(skew_s):.3f} s {'late' if skew_s > 0 else 'early'}"
        report.note(
            name, text, f"unless that is a delay in transport, add {-skew_s:.3f} to its `clock_offset_s`"
        )


def _describe_laser(report: Report, scan: Scan, share: float) -> None:
    field_of_view_deg = math.degrees(abs(scan.angle_max - scan.angle_min))
    geometry = f"{len(scan.ranges)} beams over {field_of_view_deg:.0f} degrees, to {scan.range_max:g} m"
    report.ok(scan.sensor, f"{geometry}; {share:.0%} return")
    if share < 0.01:
        report.note(
            scan.sensor, "hardly a beam returns", "unless it stands on open ground, check its range_max"
        )


def _camera_text(kind: SensorKind, size: tuple[int, int], pixels: Pixels, median: float) -> str:
    sides, is_float = f"{size[0]}x{size[1]}", pixels.dtype == np.float32
    if kind is SensorKind.COLOR:
        return f"{sides}, median brightness {median:.0f} of 255"
    if kind is SensorKind.DEPTH:
        return f"{sides} in {'metres' if is_float else 'millimetres'}, median distance {median:.2f} m"
    return f"{sides} in {'degrees Celsius' if is_float else 'counts'}, median {median:.1f}"
