"""What is measured on: real recordings that nothing was tuned to, or the simulator where they are missing."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from support.helpers import ROOT
from tables import SkippedError
from whowhere import Calibration, Frame, Pose, Reading, Scan, SensorKind, Transform
from whowhere_tools.simulator.simulation import START_NS, Simulation
from whowhere_tools.sources.recording import open_recording

SEED = 11
OUT = ROOT / "out"
_DATA = ROOT.parent / "shared" / "data"


def real_data(name: str) -> Path:
    """Return the path of a file or folder of the real data, or skip the section if it is not here."""
    if not (path := _DATA / name).exists():
        raise SkippedError(f"the real data ../shared/data/{name} is not here")
    return path


def real_scans(seconds: float) -> tuple[str, list[Reading]]:
    """Their source, and poses and scans at 10 Hz. The recording plays back and forth to fill the time."""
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
    return path.stem, readings


def real_frames(count: int) -> tuple[str, list[Calibration], list[Frame], list[Frame]]:
    """Their source, the cameras' calibrations, 640x480 colour frames, and the depth frames beside them."""
    path = _DATA / "recordings" / "classroom_crowd"
    recording = open_recording(path, {}) if path.exists() else Simulation(SEED, count / 10)
    readings, kinds = list(recording.readings()), (SensorKind.COLOR, SensorKind.DEPTH)
    calibrations = {each.kind: each for each in readings if isinstance(each, Calibration)}
    frames = [each for each in readings if isinstance(each, Frame)]
    color, depth = ([frame for frame in frames if frame.kind is kind][-count:] for kind in kinds)
    return path.name if path.exists() else "simulated", [calibrations[kind] for kind in kinds], color, depth


def denser(scan: Scan, times: int) -> Scan:
    step = scan.angle_increment / times
    ranges = scan.ranges.repeat(times)
    return replace(
        scan, ranges=ranges, angle_increment=step, angle_max=scan.angle_min + step * (len(ranges) - 1)
    )


def larger(frame: Frame, times: int) -> Frame:
    return Frame.color(frame.stamp_ns, cv2.resize(frame.pixels(), None, fx=times**0.5, fy=times**0.5))


def looped(readings: list[Reading], times: int) -> Iterator[Reading]:
    """Repeat ten seconds of readings. Each lap's odometry starts where the last ended, so it never jumps."""
    yield from (each for each in readings if not each.stamp_ns)
    start = pose = Transform()
    for lap in range(times):
        for each in (each for each in readings if each.stamp_ns):
            stamp_ns = each.stamp_ns + lap * 10**10
            if isinstance(each, Pose):
                pose = start @ each.base
                yield replace(each, stamp_ns=stamp_ns, base=pose)
            else:
                yield replace(each, stamp_ns=stamp_ns)
        start = pose
