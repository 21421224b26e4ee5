"""Simulates a spinning 3D lidar like Velodyne's VLP-16, at any mount."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere.clouds import CloudReducer
from whowhere.geometry import Floats, Transform
from whowhere.readings import Scan
from whowhere_tools.simulator import rooms
from whowhere_tools.simulator.raycast import Solid, crossings

# Rays are cast along this many bearings on the floor plan, and each is given to the nearest of them.
_PLAN_BEARINGS = 1800
_NOISE_M = 0.015
_LOST_SHARE = 0.005


class Lidar(NamedTuple):
    """Describes a lidar whose rings are evenly spread between two elevations in its own frame."""

    mount: Transform = Transform(z=1.1)
    rings: int = 16
    columns: int = 1800
    elevations_deg: tuple[float, float] = (-15.0, 15.0)

    def cloud(
        self, solids: Sequence[Solid], robot: Transform, rng: np.random.Generator
    ) -> NDArray[np.float32]:
        """Return (rings, columns, 3) points in metres in the lidar's frame. A lost return is NaN."""
        pose = robot @ self.mount
        elevations = np.radians(np.linspace(*self.elevations_deg, self.rings))[:, None]
        bearings = (np.arange(self.columns) + rng.random()) * (math.tau / self.columns)
        parts = (
            np.cos(elevations) * np.cos(bearings),
            np.cos(elevations) * np.sin(bearings),
            np.sin(elevations),
        )
        rays = np.stack(np.broadcast_arrays(*parts), axis=-1)
        ranges = _ranges(solids, pose, rays.reshape(-1, 3) @ pose.axes).reshape(self.rings, self.columns)
        ranges += rng.normal(0, _NOISE_M, ranges.shape)
        ranges[rng.random(ranges.shape) < _LOST_SHARE] = np.nan
        return np.asarray(rays * ranges[..., None], np.float32)


class MountedLidar:
    """Gives a lidar's readings as a robot sends them, with each cloud reduced by the SDK."""

    def __init__(self, lidar: Lidar) -> None:
        self._lidar, self._reducer = lidar, CloudReducer(lidar.mount)
        self.calibration = self._reducer.calibration()

    def scan(
        self, solids: Sequence[Solid], robot: Transform, stamp_ns: int, rng: np.random.Generator
    ) -> Scan:
        return self._reducer.scan(stamp_ns, self._lidar.cloud(solids, robot, rng))


def _ranges(solids: Sequence[Solid], lidar: Transform, rays: Floats) -> Floats:
    """Return the metres to the first solid, the floor or the ceiling along unit vectors (rays, 3)."""
    flat = np.hypot(rays[:, 0], rays[:, 1]) + 1e-9
    slopes = rays[:, 2] / flat + 1e-9
    step = math.tau / _PLAN_BEARINGS
    bearings = np.rint(np.arctan2(rays[:, 1], rays[:, 0]) / step).astype(np.intp) % _PLAN_BEARINGS
    angles = step * np.arange(_PLAN_BEARINGS)
    hits = crossings(solids, lidar.x, lidar.y, np.column_stack([np.cos(angles), np.sin(angles)]))
    # These distances are along the floor.
    nearest = np.where(slopes > 0, rooms.HEIGHT - lidar.z, -lidar.z) / slopes
    for solid, enter, leave in zip(solids, hits.enter, hits.leave, strict=True):
        which = np.flatnonzero(np.isfinite(enter)[bearings])
        # Between these two distances, a ray is within the solid's heights.
        ends = (solid.bottom - lidar.z) / slopes[which], (solid.top - lidar.z) / slopes[which]
        near = np.maximum(enter[bearings[which]], np.minimum(*ends))
        is_hit = near < np.minimum(np.minimum(leave[bearings[which]], np.maximum(*ends)), nearest[which])
        nearest[which[is_hit]] = near[is_hit]
    return np.asarray(nearest / flat)
