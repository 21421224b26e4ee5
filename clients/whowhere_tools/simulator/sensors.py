"""The simulated laser and cameras."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from whowhere.geometry import Floats, Transform
from whowhere.images import Pixels, Rgb
from whowhere.lens import Intrinsics
from whowhere.readings import Scan
from whowhere_tools.simulator import rooms
from whowhere_tools.simulator.raycast import ROOM_CELSIUS, Solid, crossings

LASER_MOUNT = Transform.planar(0.15, 0.0, 0.0, z=0.3)
CAMERA_MOUNT = Transform.level_camera(0.0, 0.0, 1.0)
COLOR = Intrinsics(640, 480, 400.0, 400.0, 320.0, 240.0)
DEPTH = COLOR.resized(320, 240)
# Susperregi et al.'s thermopile: 32x31 pixels over 38 degrees.
_THERMAL_FOCAL = 16 / math.tan(math.radians(19))
THERMAL = Intrinsics(32, 31, _THERMAL_FOCAL, _THERMAL_FOCAL, 16.0, 15.5)

_ANGLES = np.linspace(-0.75 * math.pi, 0.75 * math.pi, 720)
_LASER_REACH_M, _DEPTH_REACH_M = 10.0, 8.0
_FLOOR, _CEILING = (158, 152, 144), (236, 236, 232)


def scan(solids: Sequence[Solid], robot: Transform, stamp_ns: int, rng: np.random.Generator) -> Scan:
    laser = robot @ LASER_MOUNT
    directions = np.column_stack([np.cos(_ANGLES + laser.yaw), np.sin(_ANGLES + laser.yaw)])
    level = [solid for solid in solids if solid.bottom <= laser.z < solid.top]
    ranges = crossings(level, laser.x, laser.y, directions).enter.min(axis=0) + rng.normal(
        0, 0.01, len(_ANGLES)
    )
    ranges[(ranges > _LASER_REACH_M) | (rng.random(len(_ANGLES)) < 0.005)] = np.inf
    first, last, step = float(_ANGLES[0]), float(_ANGLES[-1]), float(_ANGLES[1] - _ANGLES[0])
    return Scan(stamp_ns, ranges.astype(np.float32), first, last, step, 0.05, _LASER_REACH_M)


class Picture(NamedTuple):
    """For each pixel: metres along the view, its solid (-1 the floor, -2 the ceiling), and its light."""

    depth: NDArray[np.float32]
    solid: NDArray[np.int32]
    light: NDArray[np.float32]


def render(solids: Sequence[Solid], robot: Transform, lens: Intrinsics) -> Picture:
    """The camera is level and the solids upright, so each column of pixels is one ray on the floor plan."""
    camera = robot @ CAMERA_MOUNT
    rightwards = (np.arange(lens.width) + 0.5 - lens.cx) / lens.fx
    directions: Floats = (
        np.array(camera.rotate(0, 0, 1)[:2]) + rightwards[:, None] * camera.rotate(1, 0, 0)[:2]
    )
    rise = ((lens.cy - 0.5 - np.arange(lens.height)) / lens.fy + 1e-9).astype(np.float32)[:, None]

    def per_row(above: ArrayLike, below: ArrayLike, dtype: type) -> Pixels:
        return np.repeat(np.where(rise > 0, above, below).astype(dtype), lens.width, axis=1)

    depth = per_row((rooms.HEIGHT - camera.z) / rise, -camera.z / rise, np.float32)
    picture = Picture(depth, per_row(-2, -1, np.int32), 1 - 0.012 * depth.clip(max=20))
    hits = crossings(solids, camera.x, camera.y, directions)
    for index in np.flatnonzero(np.isfinite(hits.enter).any(axis=1)).tolist():
        met = np.flatnonzero(np.isfinite(hits.enter[index]))
        columns = slice(met[0], met[-1] + 1)
        enter, leave, facing = (array[index, columns].astype(np.float32) for array in hits)
        heights = solids[index].bottom - camera.z, solids[index].top - camera.z
        edges = lens.cy - lens.fy * np.divide.outer(heights, (enter.min(), leave.max()))
        rows = slice(*np.clip([np.floor(edges.min()), np.ceil(edges.max())], 0, lens.height).astype(int))
        first, last = np.sort([heights[0] / rise[rows], heights[1] / rise[rows]], axis=0)
        near = np.maximum(enter, first)
        shows = (near < np.minimum(leave, last)) & (near < picture.depth[rows, columns])
        np.copyto(picture.depth[rows, columns], near, where=shows)
        np.copyto(picture.solid[rows, columns], index, where=shows)
        np.copyto(
            picture.light[rows, columns], np.where(first > enter, 1.0, 0.68 + 0.3 * facing), where=shows
        )
    return picture


def color(solids: Sequence[Solid], picture: Picture, rng: np.random.Generator) -> Rgb:
    palette = np.array([*(solid.color for solid in solids), _CEILING, _FLOOR], np.float32)
    exposure = rng.normal(1, 0.01)
    light = picture.light * (exposure - 0.02 + 0.04 * rng.random(picture.light.shape, np.float32))
    rgb = (palette.take(picture.solid, axis=0) * light[..., None]).clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.GaussianBlur(rgb, (3, 3), 0.6))


def depth(picture: Picture, rng: np.random.Generator) -> NDArray[np.uint16]:
    """Millimetres. The noise grows with the square of the distance, as a stereo camera's does."""
    metres = cv2.resize(picture.depth, (DEPTH.width, DEPTH.height), interpolation=cv2.INTER_NEAREST_EXACT)
    noisy = metres + 0.0015 * metres**2 * rng.standard_normal(metres.shape, np.float32)
    return np.where(metres < _DEPTH_REACH_M, 1000 * noisy, 0).astype(np.uint16)


def thermal(solids: Sequence[Solid], picture: Picture, rng: np.random.Generator) -> NDArray[np.float32]:
    """Degrees Celsius: the middle of the colour camera's view, averaged over each thermopile pixel."""
    left, top = (
        round(edge)
        for edge in np.subtract(
            (COLOR.cx, COLOR.cy), np.multiply((THERMAL.cx, THERMAL.cy), COLOR.fx / THERMAL.fx)
        )
    )
    heat = np.array([*(solid.celsius for solid in solids), ROOM_CELSIUS, ROOM_CELSIUS], np.float32)
    fine = heat.take(picture.solid[top:-top, left:-left])
    coarse = cv2.resize(fine, (THERMAL.width, THERMAL.height), interpolation=cv2.INTER_AREA)
    return np.asarray(coarse + rng.normal(0, 0.3, coarse.shape), np.float32)
