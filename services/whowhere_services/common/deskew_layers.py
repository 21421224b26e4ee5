"""Corrects a 3D lidar's scan for the robot's motion during its sweep, by the time of each return."""

from dataclasses import replace

import numpy as np

from whowhere.clouds.reducer import obstacle_ranges
from whowhere.geometry import Transform
from whowhere.layers import MAX_RANGE_M, RANGE_UNIT_M, TIME_UNIT_S, Layers, nearest_returns
from whowhere.readings import Scan


def furthest_time_s(layers: Layers) -> float:
    """Return the time from the stamp to the return that is furthest from it. It may be negative."""
    if layers.times is None:
        return 0.0
    return max(int(layers.times.min()), int(layers.times.max()), key=abs) * TIME_UNIT_S


def deskewed_layers(scan: Scan, layers: Layers, motion: Transform) -> Scan:
    """Return the scan as if every return had been measured at its stamp.

    `motion` is the level frame's pose at `furthest_time_s`, relative to its pose at the stamp. The velocity
    is taken to be constant.
    """
    assert layers.times is not None
    rows, beams = layers.ranges.nonzero()
    shares = layers.times[rows, beams] * (TIME_UNIT_S / furthest_time_s(layers))
    angles = scan.angle_min + scan.angle_increment * beams + motion.yaw * shares
    points = layers.ranges[rows, beams] * RANGE_UNIT_M * np.exp(1j * angles)
    points += complex(motion.x, motion.y) * shares
    count = len(scan.ranges)
    targets = np.rint((np.angle(points) - scan.angle_min) / scan.angle_increment).astype(np.intp) % count
    metres = np.minimum(np.abs(points), MAX_RANGE_M)
    ranges, _ = nearest_returns((len(layers.ranges), count), rows * count + targets, metres)
    moved = replace(layers, ranges=ranges, times=None)
    return replace(scan, ranges=obstacle_ranges(moved), layers=moved)
