"""Renders random training scenes in the simulator, with clutter, crowds, warm objects and any camera pose."""

import math

import cv2
import numpy as np

from whowhere.geometry import Transform
from whowhere.images import Pixels
from whowhere.lens import Intrinsics
from whowhere.readings import SensorKind
from whowhere_tools.simulator import rooms, sensors
from whowhere_tools.simulator.raycast import ROOM_CELSIUS, Solid
from whowhere_training.datasets.labelled_images import LabelledImages
from whowhere_training.detector.bodies import random_color, random_person

_WIDTH, _HEIGHT = 320, 240
# A person is ignored unless more than this many of their pixels show, and more than a fifth of their box.
_MIN_VISIBLE_PIXELS = 80


def scene(seed: int) -> LabelledImages:
    """Return the colour, depth and thermal images of one random scene, with its people's boxes.

    Its random numbers differ from those of a `Simulation` with the same seed.
    """
    rng = np.random.default_rng([seed, _WIDTH])
    x, y = rng.uniform(1.5, rooms.LENGTH - 1.5), rng.choice([2.5, 7.5]) + rng.uniform(-1, 1)
    yaw = rng.uniform(0, math.tau)
    height = rng.choice([rng.uniform(0.25, 1.4), rng.uniform(1.4, 2.5)], p=[0.6, 0.4])
    tilt = rng.normal(0.3 * max(height - 1, 0), 0.08)

    def in_view(thing: list[Solid], nearest: float) -> list[Solid]:
        """Place a thing at random before the camera. Return no solids if it would stand outside the room."""
        distance, bearing = nearest + rng.random() ** 1.2 * 5.5, yaw + rng.uniform(-0.6, 0.6)
        east, north = x + distance * math.cos(bearing), y + distance * math.sin(bearing)
        turn = rng.uniform(0, math.tau)
        is_inside = 0.3 < east < rooms.LENGTH - 0.3 and 0.3 < north < rooms.WIDTH - 0.3
        return [part.placed(east, north, turn) for part in thing] if is_inside else []

    solids = rooms.build(rng)
    for _ in range(rng.integers(12)):
        solids += in_view(_clutter(rng), 1.5)
    unevenness = rng.uniform(0, 1)
    solids = [each._replace(celsius=each.celsius + rng.normal(0, unevenness)) for each in solids]
    for person in range(rng.choice([0, 1, 2, 4, 6, 9])):
        solids += [part._replace(person=person) for part in in_view(random_person(rng), 1.0)]

    robot = Transform.planar(x, y, yaw, z=height - sensors.CAMERA_MOUNT.z)
    rendering = _tilted(solids, robot, tilt, rng.uniform(190, 320))
    heat = np.array([*(solid.celsius for solid in solids), ROOM_CELSIUS, ROOM_CELSIUS], np.float32)
    images: dict[SensorKind, Pixels] = {
        SensorKind.COLOR: sensors.color(solids, rendering, rng),
        SensorKind.DEPTH: sensors.depth(rendering, rng),
        # The unit is a quarter of a degree Celsius. Surfaces that face away look cooler.
        SensorKind.THERMAL: (
            4 * (ROOM_CELSIUS + (heat.take(rendering.solid) - ROOM_CELSIUS) * rendering.light)
        ).astype(np.uint8),
    }
    owners = np.array([*(solid.person for solid in solids), -1, -1]).take(rendering.solid)
    masks = [(owners == person).view(np.uint8) for person in np.unique(owners[owners >= 0])]
    boxes = np.array([cv2.boundingRect(mask) for mask in masks], float).reshape(-1, 4)
    is_clear = np.array([mask.sum() for mask in masks]) > np.maximum(
        _MIN_VISIBLE_PIXELS, 0.2 * boxes[:, 2] * boxes[:, 3]
    )
    boxes[:, 2:] += boxes[:, :2]
    return LabelledImages(str(seed), images, bool(is_clear.any()), boxes[is_clear], boxes[~is_clear])


def _clutter(rng: np.random.Generator) -> list[Solid]:
    """Return a stack of boxes and cylinders, which stands for a bin, lamp, plant, screen or heater."""
    celsius = rng.uniform(26, 55) if rng.random() < 0.2 else ROOM_CELSIUS
    bottom, parts = 0.0, []
    for _ in range(rng.integers(1, 4)):
        length, width = np.exp(rng.uniform(math.log(0.05), math.log(1.1), 2)).tolist()
        top = bottom + rng.uniform(0.1, 0.9)
        parts.append(Solid(0, 0, length, width, bottom, top, random_color(rng), round=rng.random() < 0.4))
        bottom = top
    return [*parts[:-1], parts[-1]._replace(celsius=celsius)]


def _tilted(solids: list[Solid], robot: Transform, tilt: float, focal: float) -> sensors.Picture:
    """Render the view of a camera that is tilted down by `tilt` radians. `focal` is in pixels.

    The simulator's camera is always level, so the tilted camera's pixels are looked up in a wider image.
    """
    rows, columns = np.indices((_HEIGHT, _WIDTH), np.float32)
    across, down = (columns + 0.5 - _WIDTH / 2) / focal, (rows + 0.5 - _HEIGHT / 2) / focal
    ahead = math.cos(tilt) - down * math.sin(tilt)
    u, v = focal * across / ahead, focal * (math.sin(tilt) + down * math.cos(tilt)) / ahead
    size = int(np.ptp(u)) + 2, int(np.ptp(v)) + 2
    wide = sensors.render(solids, robot, Intrinsics(*size, focal, focal, -float(u.min()), -float(v.min())))
    at = (v - v.min()).astype(int), (u - u.min()).astype(int)
    return sensors.Picture(wide.depth[at] / ahead, wide.solid[at], wide.light[at])
