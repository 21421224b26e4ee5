"""Makes data for the tests of calibration: a simulated bag, and boxes and detections without any images."""

import math
from dataclasses import replace

import numpy as np

from support.bags import START, writing
from support.helpers import TENTH, legs_scan
from whowhere import Box, Calibration, Intrinsics, SensorKind, Transform
from whowhere.results import Detection, Motion, Track, Tracks
from whowhere.tracker import PlacedScan
from whowhere_services.common.orientation import QuarterTurns
from whowhere_services.common.rig import SensorPose
from whowhere_tools.calibration.collector import LEVEL_CAMERA, CameraData, PeopleInImage, PeopleInScan
from whowhere_tools.calibration.measurement_model import Unknowns
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import SimulatedRobot
from whowhere_tools.simulator.world import World

LENS = Intrinsics(640, 480, 400, 400, 320, 240)
_SCAN = legs_scan(0, [], beams=8)


def save_a_walk(path, seconds=12, seed=1):
    """Write a bag of the simulated robot, which drives among people, with five images a second."""
    kinds = SensorKind.LASER, SensorKind.COLOR, SensorKind.DEPTH, SensorKind.ODOMETRY
    robot = SimulatedRobot(World(seed, CAST), seed, kinds, steps_per_image=2)
    readings = [reading for _ in range(10 * seconds) for reading in robot.step()]
    with writing(path) as bag:
        bag.robot(readings)
    return readings


def mount_of(x=0.0, y=0.0, z=1.0, roll=0.0, pitch=0.0, yaw=0.0):
    """Return a camera's optical frame. The angles are in degrees, as in a rig file."""
    return Unknowns(x, y, z, *map(math.radians, (roll, pitch, yaw))).housing @ LEVEL_CAMERA


def wanderers(seed, count=3, heading_deg=0.0):
    """Return a function that gives, for a time in seconds, x + iy of people who wander before the robot."""
    rng = np.random.default_rng(seed)
    rates, phases = rng.uniform(0.3, 0.7, (2, count)), rng.uniform(0, math.tau, (2, count))

    def at(seconds):
        ahead, aside = np.sin(rates * seconds + phases)
        return (4 + 1.8 * ahead + 1.6j * aside) * np.exp(1j * math.radians(heading_deg))

    return at


def detections_of(places, mount, rng):
    """Return the boxes, with noise, of the people at these places who are in view of an upright camera."""
    found = []
    for place in places:
        ray = (place - complex(mount.x, mount.y)) / abs(place - complex(mount.x, mount.y))
        outline = [
            (place, 1.7),
            (place - 0.12 * ray, 0),
            (place + 0.25j * ray, 0.85),
            (place - 0.25j * ray, 0.85),
        ]
        points = mount.inverse().apply(np.array([(at.real, at.imag, z) for at, z in outline]))
        if points[:, 2].min() > 0.3:
            pixels = LENS.project(points) + rng.normal(0, 2, (4, 2))
            box = Box(*pixels.min(axis=0), *pixels.max(axis=0)).intersection(Box(0, 0, 640, 480))
            found += [Detection(box, 0.9)] if box.area else []
    return tuple(found)


def laser_tracks(stamp_ns, places, rng, novelty=1.0):
    """Return the tracker's answer to a scan of people at these places."""
    places = np.asarray(places) + rng.normal(0, 0.03, (len(places), 2)) @ (1, 1j)
    tracks = tuple(
        Track(k + 1, True, Motion(at.real, at.imag, 0, 0, np.eye(4))) for k, at in enumerate(places)
    )
    rows = np.reshape([(at.real, at.imag, 0.9, novelty) for at in places], (-1, 4))
    return Tracks(stamp_ns, "odom", tracks, range_detections=rows)


def collected(people, mount, given=None, late_s=0.0, seconds=30, laser_people=None):
    """Return what a `Collector` would for a parked robot, whose colour camera stamps its images late."""
    rng, turns = np.random.default_rng(0), QuarterTurns.of(given)
    camera = CameraData(Calibration("/color", SensorKind.COLOR, given, LENS), turns, LENS)
    pose, scans = SensorPose("odom", Transform(), Transform()), []
    for step in range(10 * seconds):
        stamp_ns = START + step * TENTH
        placed = PlacedScan(replace(_SCAN, stamp_ns=stamp_ns), "odom", Transform())
        tracks = laser_tracks(stamp_ns, (laser_people or people)(step / 10), rng)
        scans.append(PeopleInScan(placed, Transform(), tracks))
        if step % 2 == 0:
            seen = detections_of(people(step / 10 - late_s), turns.mount(mount), rng)
            camera.images.append(PeopleInImage(stamp_ns, pose, given, seen))
    return camera, scans
