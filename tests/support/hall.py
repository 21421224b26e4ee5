"""A bare hall with one walker, scanned from a robot that moves as a test wishes. Places are x + iy."""

import cmath
import math

import numpy as np

from whowhere import Calibration, Pose, Scan, SensorKind, Transform

START = 1_700_000_000 * 10**9
LASER = Calibration("laser", SensorKind.LASER, Transform(z=0.3))
_ANGLES, _STEP = np.linspace(-math.pi, math.pi, 720, endpoint=False, retstep=True)


def stamp(seconds):
    return START + round(seconds * 1e9)


def walker(seconds):
    return 3 + 2j * np.sin(0.4 * seconds - 1)


def parked(seconds):
    """A robot's place and yaw."""
    return 0j * seconds, 0.0 * seconds


def weaving(seconds):
    """It drives at about 0.5 m/s, and turns to and fro at up to 0.9 rad/s."""
    return -3 + 0.45 * seconds + 0.3j * np.sin(seconds), 0.6 * np.sin(1.5 * seconds)


def pose(seconds, robot=parked):
    place, yaw = robot(seconds)
    return Pose(stamp(seconds), Transform.planar(place.real, place.imag, yaw))


def scan(seconds, robot=parked, sweep_s=0.0, sensor="laser"):
    times = seconds + np.linspace(0, sweep_s, len(_ANGLES))
    place, yaw = robot(times)
    rays = np.exp(1j * (_ANGLES + yaw + 1e-9))
    ranges = np.minimum(
        (6 * np.sign(rays.real) - place.real) / rays.real, (5 * np.sign(rays.imag) - place.imag) / rays.imag
    )
    for side in (1, -1):
        along = (walker(times) + side * (0.1 + 0.2j * np.sin(6 * times)) - place) * rays.conj()
        hit = (abs(along.imag) < 0.06) & (along.real > 0)
        ranges[hit] = np.minimum(ranges, along.real - np.sqrt(abs(0.06**2 - along.imag**2)))[hit]
    ranges += np.random.default_rng(round(seconds * 1000)).normal(0, 0.008, len(ranges))
    angles = _ANGLES[0], _ANGLES[-1], _STEP
    return Scan(stamp(seconds), ranges.astype("f4"), *angles, 0.1, 20, sensor, sweep_s / (len(ranges) - 1))


def drive(seconds, robot=parked, has_pose=lambda seconds: True, sweep_s=0.0):
    """A calibration, then poses at 50 Hz and scans at 10 Hz."""
    readings = [LASER]
    for tick in range(round(seconds * 50)):
        if has_pose(tick / 50):
            readings.append(pose(tick / 50, robot))
        if tick % 5 == 0:
            readings.append(scan(tick / 50, robot, sweep_s))
    return readings


def errors(results, since=1.0, carried=lambda seconds, place: place):
    """How far the one person of each result lies from the walker. It is infinite unless there is just one."""
    found = []
    for result in results:
        if (seconds := (result.stamp_ns - START) / 1e9) >= since:
            places = [complex(each.track.motion.x, each.track.motion.y) for each in result.people]
            found.append(abs(places[0] - carried(seconds, walker(seconds))) if len(places) == 1 else math.inf)
    return np.array(found)


def numbers(results):
    return {person.track.number for result in results for person in result.people}


def codes(result):
    return {(fault.sensor, fault.code) for fault in result.faults}


def in_axes(place, shift, yaw):
    return shift + place * cmath.rect(1, yaw)
