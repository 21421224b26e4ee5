"""Generates a simulated robot's readings, with the ground truth for each."""

import cmath
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.geometry import Box, Transform
from whowhere.readings import CAMERAS, Calibration, Frame, Pose, Reading, SensorKind
from whowhere_tools.gallery.labels import Label
from whowhere_tools.simulator import sensors
from whowhere_tools.simulator.figures import CAST, Figure
from whowhere_tools.simulator.lidar import Lidar, MountedLidar
from whowhere_tools.simulator.raycast import Solid
from whowhere_tools.simulator.world import World

START_NS = 1_700_000_000 * 10**9
_TICK_NS = 20_000_000
_TICKS_PER_READING = 5
STEP_S = _TICKS_PER_READING * _TICK_NS / 1e9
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
    cameras: int = 1
    """They are evenly spaced around the robot. Their sensors are "color", "color2" and so on."""
    lidar: Lidar | None = None
    """If it is given, this 3D lidar takes the place of the laser."""
    map_name: str = ""
    """If it is given, the robot is localised without error on the site's map of this name."""

    @property
    def result_count(self) -> int:
        """This is the number of scans, and so of the results that the gateway gives."""
        return round(self.seconds * 1e9 / _TICK_NS / _TICKS_PER_READING)

    def readings(self) -> Iterator[Reading]:
        return (reading for reading, _ in self.with_truth())

    def with_truth(self) -> Iterator[tuple[Reading, list[Truth]]]:
        """Yield each reading with the truth about every person. Only scans and colour images have one."""
        world = World(self.seed, self.figures, parked=self.parked)
        robot = SimulatedRobot(world, self.seed, self.kinds, cameras=self.cameras, lidar=self.lidar)
        robot.map_name = self.map_name
        for _ in range(self.result_count):
            yield from robot.step_with_truth()


class _Camera:
    """Simulates one of the cameras, which are evenly spaced around the robot. Index 0 looks forward."""

    def __init__(self, index: int, count: int, seed: int) -> None:
        self.turn = Transform.planar(0, 0, math.tau * index / count)
        self.suffix = str(index + 1) if index else ""
        own_seed = [index] if index else []
        self.noise = {kind: np.random.default_rng([seed, kind.value, *own_seed]) for kind in CAMERAS}

    def calibrations(self) -> Iterator[Calibration]:
        for each in _CALIBRATIONS:
            if each.kind in CAMERAS and each.mount:
                yield replace(each, sensor=each.sensor + self.suffix, mount=self.turn @ each.mount)


class SimulatedRobot:
    """Simulates a robot that a program can drive through a world, in steps of 0.1 s of simulated time.

    Until it gets a command, it drives as its world has it. The same seed and commands give the same readings.
    """

    def __init__(
        self,
        world: World,
        seed: int = 0,
        kinds: Collection[SensorKind] = tuple(SensorKind),
        steps_per_image: int = 1,
        cameras: int = 1,
        lidar: Lidar | None = None,
    ) -> None:
        """`seed` sets the sensors' noise. Rendering is the main cost, and `steps_per_image` divides it."""
        if steps_per_image < 1:
            raise InvalidInputError("steps_per_image must be at least 1")
        if not 1 <= cameras <= limits.CAMERAS:
            raise InvalidInputError(f"a simulated robot has 1 to {limits.CAMERAS} cameras, not {cameras}")
        self.world = world
        self.odometry = Transform()
        """This is the base frame in the odometry frame now, as the wheels have measured it."""
        self.map_name = ""
        """While this is set, poses also place the robot in the world, and name that map."""
        self._kinds, self._ticks_per_image = kinds, steps_per_image * _TICKS_PER_READING
        # Each sensor has its own source of noise, so that leaving one out changes no other.
        self._noise = {kind: np.random.default_rng([seed, kind.value]) for kind in SensorKind}
        self._cameras = [_Camera(index, cameras, seed) for index in range(cameras)]
        self._lidar = lidar and MountedLidar(lidar)
        self._tick = 0

    @property
    def stamp_ns(self) -> int:
        """This is the time now, on the clock that stamps the readings."""
        return START_NS + self._tick * _TICK_NS

    def truth(self) -> list[Label]:
        """Return where each person really is now, in the odometry frame as it has drifted."""
        return _labels(self.world, self.odometry @ self.world.robot.pose.inverse(), self.stamp_ns)

    def drive(self, forward_mps: float, turn_rad_s: float) -> None:
        """Command a forward speed and a turn to the left, which hold until the next command."""
        if not (math.isfinite(forward_mps) and math.isfinite(turn_rad_s)):
            raise InvalidInputError("a velocity command must be finite")
        self.world.base.command = forward_mps, turn_rad_s

    def step(self) -> list[Reading]:
        """Let 0.1 s pass, and return its readings in stamp order. The first step adds the calibrations."""
        return [reading for reading, _ in self.step_with_truth()]

    def step_with_truth(self) -> list[tuple[Reading, list[Truth]]]:
        """Step like `step`, and give each scan and colour image with the truth about every person."""
        cameras = (each for camera in self._cameras for each in camera.calibrations())
        calibrations = () if self._tick else (*(c for c in _CALIBRATIONS if c.kind not in CAMERAS), *cameras)
        if calibrations and self._lidar:
            calibrations = (self._lidar.calibration, *calibrations[1:])
        readings: list[tuple[Reading, list[Truth]]] = [
            (calibration, []) for calibration in calibrations if calibration.kind in self._kinds
        ]
        for _ in range(_TICKS_PER_READING):
            readings += self._sense()
            before = self.world.robot.pose
            self.world.step(_TICK_NS / 1e9)
            moved = before.inverse() @ self.world.robot.pose
            self.odometry @= _measured_by_wheels(moved, self._noise[SensorKind.ODOMETRY])
            self._tick += 1
        return readings

    def _sense(self) -> Iterator[tuple[Reading, list[Truth]]]:
        """Yield the readings that are due at this tick."""
        world, kinds, noise, stamp_ns = self.world, self._kinds, self._noise, self.stamp_ns
        robot = world.robot.pose
        if self._tick % 2 == 0 and SensorKind.ODOMETRY in kinds:
            in_map = robot @ self.odometry.inverse() if self.map_name else None
            yield Pose(stamp_ns, self.odometry, map=in_map, map_name=self.map_name), []
        if self._tick % _TICKS_PER_READING == 0 and SensorKind.LASER in kinds:
            take_scan = self._lidar.scan if self._lidar else sensors.scan
            scan = take_scan(world.solids(), robot, stamp_ns, noise[SensorKind.LASER])
            yield scan, [Truth(label) for label in self.truth()]
        if self._tick % self._ticks_per_image == _CAMERA_TICK and any(kind in kinds for kind in CAMERAS):
            solids = world.solids()
            for camera in self._cameras:
                yield from self._take_images(camera, solids)

    def _take_images(self, camera: _Camera, solids: Sequence[Solid]) -> Iterator[tuple[Reading, list[Truth]]]:
        kinds, noise, stamp_ns, suffix = self._kinds, camera.noise, self.stamp_ns, camera.suffix
        picture = sensors.render(solids, self.world.robot.pose @ camera.turn, sensors.COLOR)
        if SensorKind.COLOR in kinds:
            rgb = sensors.color(solids, picture, noise[SensorKind.COLOR])
            boxes = _boxes(solids, picture, len(self.world.figures))
            yield Frame.color(stamp_ns, rgb, f"color{suffix}"), list(map(Truth, self.truth(), boxes))
        if SensorKind.DEPTH in kinds:
            yield Frame.depth(stamp_ns, sensors.depth(picture, noise[SensorKind.DEPTH]), f"depth{suffix}"), []
        if SensorKind.THERMAL in kinds:
            heat = sensors.thermal(solids, picture, noise[SensorKind.THERMAL])
            yield Frame.thermal(stamp_ns, heat, f"thermal{suffix}"), []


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
