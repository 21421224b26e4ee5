"""Generates a simulated robot's readings, with the ground truth for each."""

import cmath
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from whowhere.geometry import Box, Transform
from whowhere.readings import CAMERAS, Calibration, Frame, Pose, Reading, SensorKind
from whowhere_tools.gallery.labels import Label
from whowhere_tools.simulator import sensors
from whowhere_tools.simulator.figures import CAST, Figure
from whowhere_tools.simulator.raycast import Solid
from whowhere_tools.simulator.world import World

START_NS = 1_700_000_000 * 10**9
_TICK_NS = 20_000_000
_TICKS_PER_READING = 5
# As on a real robot, the sensors are not in step. Poses come every other tick, and images 60 ms after scans.
_CAMERA_TICK = 3

_CALIBRATIONS = (
    Calibration("laser", SensorKind.LASER, sensors.LASER_MOUNT),
    Calibration("color", SensorKind.COLOR, sensors.CAMERA_MOUNT, sensors.COLOR),
    Calibration("depth", SensorKind.DEPTH, sensors.CAMERA_MOUNT, sensors.DEPTH),
    Calibration("thermal", SensorKind.THERMAL, sensors.CAMERA_MOUNT, sensors.THERMAL),
)


@dataclass(frozen=True)
class Truth:
    """Gives a person's position in the drifting odometry frame, and their visible box in a colour image."""

    label: Label
    box: Box | None = None


@dataclass(frozen=True)
class Simulation:
    """Generates scans and images at 10 Hz and poses at 25 Hz. The same fields give the same readings."""

    seed: int = 0
    seconds: float = 30.0
    figures: Sequence[Figure] = CAST
    kinds: Collection[SensorKind] = tuple(SensorKind)
    parked: bool = False

    @property
    def result_count(self) -> int:
        """This is the number of scans, and so of the results that the gateway gives."""
        return round(self.seconds * 1e9 / _TICK_NS / _TICKS_PER_READING)

    def readings(self) -> Iterator[Reading]:
        return (reading for reading, _ in self.with_truth())

    def with_truth(self) -> Iterator[tuple[Reading, list[Truth]]]:
        """Yield each reading with the truth about every person. Only scans and colour images have one."""
        world = World(self.seed, self.figures, parked=self.parked)
        # Each sensor has its own source of noise, so that leaving one out changes no other.
        noise = {kind: np.random.default_rng([self.seed, kind.value]) for kind in SensorKind}
        odometry = Transform()
        yield from ((calibration, []) for calibration in _CALIBRATIONS if calibration.kind in self.kinds)
        for tick in range(self.result_count * _TICKS_PER_READING):
            stamp_ns, robot = START_NS + tick * _TICK_NS, world.robot.pose
            drift = odometry @ robot.inverse()
            if tick % 2 == 0 and SensorKind.ODOMETRY in self.kinds:
                yield Pose(stamp_ns, odometry), []
            if tick % _TICKS_PER_READING == 0 and SensorKind.LASER in self.kinds:
                scan = sensors.scan(world.solids(), robot, stamp_ns, noise[SensorKind.LASER])
                yield scan, [Truth(label) for label in _labels(world, drift, stamp_ns)]
            if tick % _TICKS_PER_READING == _CAMERA_TICK and any(kind in self.kinds for kind in CAMERAS):
                solids = world.solids()
                picture = sensors.render(solids, robot, sensors.COLOR)
                if SensorKind.COLOR in self.kinds:
                    image = Frame.color(stamp_ns, sensors.color(solids, picture, noise[SensorKind.COLOR]))
                    boxes = _boxes(solids, picture, len(self.figures))
                    yield image, list(map(Truth, _labels(world, drift, stamp_ns), boxes))
                if SensorKind.DEPTH in self.kinds:
                    yield Frame.depth(stamp_ns, sensors.depth(picture, noise[SensorKind.DEPTH])), []
                if SensorKind.THERMAL in self.kinds:
                    yield (
                        Frame.thermal(stamp_ns, sensors.thermal(solids, picture, noise[SensorKind.THERMAL])),
                        [],
                    )
            world.step(_TICK_NS / 1e9)
            odometry @= _measured_by_wheels(robot.inverse() @ world.robot.pose, noise[SensorKind.ODOMETRY])


def introductions(figures: Sequence[Figure], seed: int, views: int = 40) -> tuple[list[Reading], list[Label]]:
    """Return labelled readings to enrol from, with each person alone before the robot in many poses."""
    rng = np.random.default_rng(seed)
    readings: list[Reading] = list(_CALIBRATIONS[:2])
    labels: list[Label] = []
    for figure in figures:
        world = World(seed, [figure])
        robot, (person,) = world.robot, world.people
        for _ in range(views):
            stamp_ns = START_NS + len(labels) * 10**9
            # The robot looks along the loop and across it in turn, to vary the background.
            along, across = (
                (complex(rng.uniform(2, 8), 2.5), 0.0, 6.0),
                (complex(rng.uniform(2.5, 4.2), 5.5), -math.pi / 2, 4.0),
            )
            robot.position, robot.heading, farthest = along if len(labels) % 2 else across
            bearing = robot.heading + rng.uniform(-0.2, 0.2)
            person.position = robot.position + cmath.rect(rng.uniform(1.8, farthest), bearing)
            person.heading, person.walked_m = rng.uniform(0, math.tau), rng.uniform(0, 10)
            solids = world.solids()
            rgb = sensors.color(solids, sensors.render(solids, robot.pose, sensors.COLOR), rng)
            # The robot is placed anew for each view. Odometry cannot report that, so its pose stays put.
            readings += [Pose(stamp_ns, Transform()), Frame.color(stamp_ns, rgb)]
            labels += _labels(world, robot.pose.inverse(), stamp_ns)
    return readings, labels


def _measured_by_wheels(step: Transform, rng: np.random.Generator) -> Transform:
    """Return a step as odometry reports it: 1 % too long, veering a little, and with random slip."""
    turn = step.yaw * 1.01 + step.x * (0.004 + rng.normal(0, 0.02))
    return Transform.planar(step.x * rng.normal(1.01, 0.02), step.y, turn)


def _labels(world: World, drift: Transform, stamp_ns: int) -> list[Label]:
    positions = [drift @ person.pose for person in world.people]
    return [
        Label(stamp_ns, figure.name, at.x, at.y) for figure, at in zip(world.figures, positions, strict=True)
    ]


def _boxes(solids: Sequence[Solid], picture: sensors.Picture, people: int) -> Iterator[Box | None]:
    """Yield the box around each person's visible pixels, or None if they have none."""
    owners = np.array([*(solid.person for solid in solids), -1, -1], np.int8).take(picture.solid)
    for person in range(people):
        rows, columns = (np.flatnonzero((owners == person).any(axis=axis)).tolist() for axis in (1, 0))
        yield Box(columns[0], rows[0], columns[-1] + 1, rows[-1] + 1) if rows else None
