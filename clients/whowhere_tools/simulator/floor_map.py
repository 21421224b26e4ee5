"""Draws the occupancy map of the simulated rooms, as a robot that has mapped them would have it."""

import math
from collections.abc import Iterable

import numpy as np

from whowhere.maps import MapGrid
from whowhere_tools.simulator import rooms, sensors
from whowhere_tools.simulator.raycast import Solid

_RESOLUTION_M = 0.05
_MARGIN_M = 0.25


def occupancy_grid(solids: Iterable[Solid]) -> MapGrid:
    """Return the cells that the solids fill at the laser's height, in the world's coordinates."""
    along, across = (
        np.arange(-_MARGIN_M, size + _MARGIN_M, _RESOLUTION_M) + _RESOLUTION_M / 2
        for size in (rooms.LENGTH, rooms.WIDTH)
    )
    # Both are (rows, columns), in metres. Row 0 has the highest y.
    x, y = np.meshgrid(along, across[::-1])
    is_occupied = np.zeros(x.shape, bool)
    for solid in solids:
        if solid.bottom <= sensors.LASER_MOUNT.z <= solid.top:
            cos, sin, dx, dy = math.cos(solid.yaw), math.sin(solid.yaw), x - solid.x, y - solid.y
            # A solid grows by a cell, so that a chair's leg fills at least one.
            is_occupied |= (2 * abs(dx * cos + dy * sin) <= solid.length + _RESOLUTION_M) & (
                2 * abs(dy * cos - dx * sin) <= solid.width + _RESOLUTION_M
            )
    is_inside = (x > 0) & (x < rooms.LENGTH) & (y > 0) & (y < rooms.WIDTH)
    return MapGrid(is_occupied, is_inside & ~is_occupied, _RESOLUTION_M, (-_MARGIN_M, -_MARGIN_M, 0.0))
