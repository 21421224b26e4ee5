"""Simulates the robot's laser and its colour, depth and thermal cameras."""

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
# This is the thermopile array of Susperregi et al., which has 32x31 pixels over 38 degrees.
_THERMAL_FOCAL = 16 / math.tan(math.radians(19))
THERMAL = Intrinsics(32, 31, _THERMAL_FOCAL, _THERMAL_FOCAL, 16.0, 15.5)

_ANGLES = np.linspace(-0.75 * math.pi, 0.75 * math.pi, 720)
_LASER_RANGE_M = 10.0
_DEPTH_RANGE_M = 8.0
_FLOOR_COLOR = (158, 152, 144)
_CEILING_COLOR = (236, 236, 232)


def scan(solids: Sequence[Solid], robot: Transform, stamp_ns: int, rng: np.random.Generator) -> Scan:
    """Return a scan from the robot's pose in the rooms, with 1 cm of noise and a few lost returns."""
    laser = robot @ LASER_MOUNT
    directions = np.column_stack([np.cos(_ANGLES + laser.yaw), np.sin(_ANGLES + laser.yaw)])
    level = [solid for solid in solids if solid.bottom <= laser.z < solid.top]
    ranges = crossings(level, laser.x, laser.y, directions).enter.min(axis=0)
    ranges += rng.normal(0, 0.01, len(_ANGLES))
    ranges[(ranges > _LASER_RANGE_M) | (rng.random(len(_ANGLES)) < 0.005)] = np.inf
    first, last, step = float(_ANGLES[0]), float(_ANGLES[-1]), float(_ANGLES[1] - _ANGLES[0])
    return Scan(stamp_ns, ranges.astype(np.float32), first, last, step, 0.05, _LASER_RANGE_M)


class Picture(NamedTuple):
    """Holds what a camera sees, before colours and noise. Each array has the shape (height, width)."""

    depth: NDArray[np.float32]
    """This is the distance along the optical axis, in metres."""
    solid: NDArray[np.int32]
    """This is the index of the solid that is seen, or -1 for the floor and -2 for the ceiling."""
    light: NDArray[np.float32]
    """This is the brightness, from 0 to 1."""


def render(solids: Sequence[Solid], robot: Transform, lens: Intrinsics) -> Picture:
    """Render the solids with a depth buffer, from the robot's pose in the rooms.

    The camera is level and the solids are upright, so each column of pixels is one ray on the floor plan.
    """
    camera = robot @ CAMERA_MOUNT
    rightwards = (np.arange(lens.width) + 0.5 - lens.cx) / lens.fx
    directions: Floats = (
        np.array(camera.rotate(0, 0, 1)[:2]) + rightwards[:, None] * camera.rotate(1, 0, 0)[:2]
    )
    # Each row of pixels looks up by this many metres for each metre of depth.
    slopes = ((lens.cy - 0.5 - np.arange(lens.height)) / lens.fy + 1e-9).astype(np.float32)[:, None]

    def per_row(above: ArrayLike, below: ArrayLike, dtype: type) -> Pixels:
        return np.repeat(np.where(slopes > 0, above, below).astype(dtype), lens.width, axis=1)

    depth = per_row((rooms.HEIGHT - camera.z) / slopes, -camera.z / slopes, np.float32)
    picture = Picture(depth, per_row(-2, -1, np.int32), 1 - 0.012 * depth.clip(max=20))
    hits = crossings(solids, camera.x, camera.y, directions)
    for index in np.flatnonzero(np.isfinite(hits.enter).any(axis=1)).tolist():
        hit_columns = np.flatnonzero(np.isfinite(hits.enter[index]))
        columns = slice(hit_columns[0], hit_columns[-1] + 1)
        enter, leave, facing = (array[index, columns].astype(np.float32) for array in hits)
        heights = solids[index].bottom - camera.z, solids[index].top - camera.z
        edges = lens.cy - lens.fy * np.divide.outer(heights, (enter.min(), leave.max()))
        rows = slice(*np.clip([np.floor(edges.min()), np.ceil(edges.max())], 0, lens.height).astype(int))
        # Between these two depths, a row's ray is within the solid's heights.
        first, last = np.sort([heights[0] / slopes[rows], heights[1] / slopes[rows]], axis=0)
        near = np.maximum(enter, first)
        is_visible = (near < np.minimum(leave, last)) & (near < picture.depth[rows, columns])
        np.copyto(picture.depth[rows, columns], near, where=is_visible)
        np.copyto(picture.solid[rows, columns], index, where=is_visible)
        np.copyto(
            picture.light[rows, columns], np.where(first > enter, 1.0, 0.68 + 0.3 * facing), where=is_visible
        )
    return picture


def color(solids: Sequence[Solid], picture: Picture, rng: np.random.Generator) -> Rgb:
    """Return the RGB image (height, width, 3), with noise and a slight blur."""
    palette = np.array([*(solid.color for solid in solids), _CEILING_COLOR, _FLOOR_COLOR], np.float32)
    exposure = rng.normal(1, 0.01)
    light = picture.light * (exposure - 0.02 + 0.04 * rng.random(picture.light.shape, np.float32))
    rgb = (palette.take(picture.solid, axis=0) * light[..., None]).clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.GaussianBlur(rgb, (3, 3), 0.6))


def depth(picture: Picture, rng: np.random.Generator) -> NDArray[np.uint16]:
    """Return a depth image in millimetres. As in stereo, its noise grows with the square of the depth."""
    metres = cv2.resize(picture.depth, (DEPTH.width, DEPTH.height), interpolation=cv2.INTER_NEAREST_EXACT)
    noisy = metres + 0.0015 * metres**2 * rng.standard_normal(metres.shape, np.float32)
    return np.where(metres < _DEPTH_RANGE_M, 1000 * noisy, 0).astype(np.uint16)


def thermal(solids: Sequence[Solid], picture: Picture, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return a thermal image in degrees Celsius, by averaging the middle of the colour camera's view."""
    scale = COLOR.fx / THERMAL.fx
    left, top = round(COLOR.cx - THERMAL.cx * scale), round(COLOR.cy - THERMAL.cy * scale)
    heat = np.array([*(solid.celsius for solid in solids), ROOM_CELSIUS, ROOM_CELSIUS], np.float32)
    fine = heat.take(picture.solid[top:-top, left:-left])
    coarse = cv2.resize(fine, (THERMAL.width, THERMAL.height), interpolation=cv2.INTER_AREA)
    return np.asarray(coarse + rng.normal(0, 0.3, coarse.shape), np.float32)
