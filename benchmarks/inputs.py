"""Provides the benchmark's inputs: real test recordings, and a simulation that nothing was tuned to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from support.helpers import ROOT
from tables import SkippedError
from whowhere import Calibration, Frame, Image, Pose, Reading, Scan, SensorKind, Transform
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import START_NS, Simulation, introductions
from whowhere_tools.sources.recording import open_recording

SEED = 11
# Most work is measured on a usual input, and on one that is ten times as large.
TIMES = 1, 10
DRIVE_S = 10
OUT = ROOT / "out"
_DATA = ROOT.parent / "shared" / "data"


def real_data(name: str) -> Path:
    """Return the path of a file or folder of the real data, or skip the section if it is not here."""
    if not (path := _DATA / name).exists():
        raise SkippedError(f"the real data ../shared/data/{name} is not here")
    return path


def real_scans(seconds: float) -> tuple[str, list[Reading]]:
    """Return the name of a recording, and its poses and scans at 10 Hz.

    It plays back and forth to fill the time. Without the real data, the readings are simulated.
    """
    path = _DATA / "laser" / "test" / "mcgill_moving.npz"
    if not path.exists():
        kinds = SensorKind.LASER, SensorKind.ODOMETRY
        return "simulated", list(Simulation(SEED, seconds, kinds=kinds).readings())
    data = dict(np.load(path))
    count, beams = data["ranges"].shape
    first, step = float(data["angle_min"]), float(data["angle_increment"])
    geometry = first, first + step * (beams - 1), step, float(data["range_min"]), float(data["range_max"])
    readings: list[Reading] = [Calibration("laser", SensorKind.LASER, Transform(z=0.3))]
    for tick, index in enumerate(np.resize(np.r_[:count, count - 2 : 0 : -1], round(10 * seconds)).tolist()):
        stamp_ns = START_NS + tick * 10**8
        readings.append(Pose(stamp_ns, Transform.planar(*data["odom"][index].tolist())))
        readings.append(Scan(stamp_ns, data["ranges"][index], *geometry))
    return f"`{path.stem}`", readings


def real_frames(count: int) -> list[Frame]:
    """Return the last colour frames of `classroom_crowd`. They are JPEG files of 640x480 pixels."""
    return color_frames(list(open_recording(real_data("recordings/classroom_crowd"), {}).readings()))[-count:]


@cache
def simulated_drive() -> list[Reading]:
    """Return `DRIVE_S` seconds of a robot with four cameras, among six people."""
    return list(Simulation(SEED, DRIVE_S, cameras=4).readings())


def with_one_camera(readings: Sequence[Reading]) -> list[Reading]:
    """Leave out the sensors of the further cameras, which are called "color2", "depth2" and so on."""
    return [each for each in readings if not each.sensor[-1].isdigit()]


@cache
def simulated_crops() -> dict[str, Sequence[Image]]:
    """Return crops of each of the simulator's six people, by name."""
    return dict(crops_by_person(*introductions(CAST, SEED), print))


def color_frames(readings: Sequence[Reading]) -> list[Frame]:
    return [each for each in readings if isinstance(each, Frame) and each.kind is SensorKind.COLOR]


def first_seconds(readings: Sequence[Reading], seconds: float) -> list[Reading]:
    """Return the calibrations, and the readings of the first seconds of a drive."""
    return [each for each in readings if each.stamp_ns < START_NS + seconds * 10**9]


def denser(scan: Scan, times: int) -> Scan:
    """Return a scan with so many times the beams."""
    step = scan.angle_increment / times
    ranges = scan.ranges.repeat(times)
    return replace(
        scan, ranges=ranges, angle_increment=step, angle_max=scan.angle_min + step * (len(ranges) - 1)
    )


def larger(frame: Frame, times: int) -> Frame:
    """Return a colour frame with so many times the pixels."""
    return Frame.color(frame.stamp_ns, cv2.resize(frame.pixels(), None, fx=times**0.5, fy=times**0.5))


def looped(readings: Sequence[Reading], lap_s: int, laps: int) -> Iterator[Reading]:
    """Repeat a drive's first `lap_s` seconds. Each lap's odometry starts where the last one's ended."""
    yield from (each for each in readings if not each.stamp_ns)
    start = pose = Transform()
    for lap in range(laps):
        for each in (each for each in first_seconds(readings, lap_s) if each.stamp_ns):
            stamp_ns = each.stamp_ns + lap * lap_s * 10**9
            if isinstance(each, Pose):
                pose = start @ each.base
                yield replace(each, stamp_ns=stamp_ns, base=pose)
            else:
                yield replace(each, stamp_ns=stamp_ns)
        start = pose
