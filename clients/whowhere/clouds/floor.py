"""Finds the floor in a cloud, because a mount that is 2 degrees off puts it 35 cm wrong at 10 m."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere.layers import least_in_cells

# RANSAC tries the same triples of cells each time, so that a cloud always gives the same floor.
_TRIPLES = np.random.default_rng(0).random((3, 96))


@dataclass(frozen=True)
class FloorConfig:
    """Holds the tuning values of `find_floor`. All are hand-set, and were tried on the simulator."""

    reach_m: float = 12.0
    """Points up to this far along x and along y are used. Further ground is seldom in the same plane."""
    cell_m: float = 0.5
    """The points are put in square cells of this size, so that the many near ones do not decide alone."""
    flat_m: float = 0.08
    """A cell may be floor if its points differ by less than this in height. A wall's differ by more."""
    tolerance_m: float = 0.05
    """A cell within this distance of a plane supports it, and one twice as far below counts against it."""
    min_cells: int = 25
    """A plane needs the support of this many cells. A table covers fewer."""
    max_cells: int = 300
    """The cells are thinned to about this many, which bounds the time."""
    max_tilt_deg: float = 8.0
    """A plane that is further from level than this is no floor."""


class Floor(NamedTuple):
    """Describes the floor in the lidar's level frame: z = slope_x * x + slope_y * y - lidar_height_m."""

    slope_x: float
    slope_y: float
    lidar_height_m: float


def find_floor(
    points: NDArray[np.float32], lidar_heights_m: tuple[float, float], config: FloorConfig
) -> Floor | None:
    """Return the plane that most flat cells lie on and few lie under, or None if too little floor is seen.

    `points` is (3, points) in metres in the level frame. The lidar lies between `lidar_heights_m` above it.
    """
    cells = _flat_cells(points, lidar_heights_m[0], config)
    if len(cells) < config.min_cells:
        return None
    cells = cells[:: len(cells) // config.max_cells + 1]
    a, b, c = cells[(_TRIPLES * len(cells)).astype(np.intp)]
    normals = np.cross(b - a, c - a)
    slopes = -normals[:, :2] / np.where(normals[:, 2:], normals[:, 2:], 1e-9)
    planes = np.column_stack([slopes, (slopes * a[:, :2]).sum(axis=1) - a[:, 2]])
    terms = np.column_stack([cells[:, :2], -np.ones(len(cells))])
    above = cells[:, 2] - planes @ terms.T
    supports = np.abs(above) < config.tolerance_m
    scores = supports.sum(axis=1) - (above < -2 * config.tolerance_m).sum(axis=1)
    scores[~_is_plausible(planes, lidar_heights_m, config)] = 0
    if scores.max() < config.min_cells:
        return None
    support = supports[scores.argmax()]
    terms, heights = terms[support], cells[support, 2]
    # The small ridge keeps the plane level along a direction in which the cells have no spread.
    plane = np.linalg.solve(terms.T @ terms + np.diag([1.0, 1.0, 0.0]), terms.T @ heights)
    return Floor(*plane.tolist())


def _is_plausible(
    planes: NDArray[np.float64], lidar_heights_m: tuple[float, float], config: FloorConfig
) -> NDArray[np.bool_]:
    is_level = np.hypot(planes[:, 0], planes[:, 1]) < math.tan(math.radians(config.max_tilt_deg))
    return np.asarray(is_level & (planes[:, 2] > lidar_heights_m[0]) & (planes[:, 2] < lidar_heights_m[1]))


def _flat_cells(
    points: NDArray[np.float32], lowest_lidar_m: float, config: FloorConfig
) -> NDArray[np.float64]:
    """Return the lowest point of each cell that has nothing standing in it, as (cells, 3) metres."""
    x, y, z = points
    # The ceiling is above every cell, so it must not count. No ceiling is within 1 m of the highest floor.
    is_used = (np.maximum(np.abs(x), np.abs(y)) < config.reach_m) & (z < 1 - lowest_lidar_m)
    x, y, z = points = points[:, is_used]
    side = math.ceil(2 * config.reach_m / config.cell_m) + 1
    rows, columns = ((points[:2] + config.reach_m) / config.cell_m).astype(np.intp)
    cells, millimetres = rows * side + columns, (z * 1000).astype(np.int32)
    lowest = least_in_cells(cells, millimetres, side * side)
    is_flat = np.ones(side * side, bool)
    is_flat[cells[millimetres - lowest[cells] > 1000 * config.flat_m]] = False
    candidates = np.flatnonzero(is_flat[cells] & (millimetres == lowest[cells]))
    one_for_each_cell = candidates[np.unique(cells[candidates], return_index=True)[1]]
    return np.asarray(points[:, one_for_each_cell].T, np.float64)
