"""Places a scan's returns in three dimensions, to compare them with what a camera sees.

`Scan.points` puts every return at the sensor's own height. That is true of a 2D laser. A 3D lidar's scan has
the nearest obstacle at any height, so the edge of a desk would seem to hang in the air.
"""

from dataclasses import replace

import numpy as np

from whowhere.geometry import Floats
from whowhere.layers import RANGE_UNIT_M
from whowhere.readings import Scan


def points_in_space(scan: Scan) -> Floats:
    """Return `Scan.points` with their heights, as (returns, 3) metres in the frame of the beams."""
    points = scan.points()
    if not (layers := scan.layers):
        return np.column_stack([points, np.zeros(len(points))])
    angles, ranges = scan.returns()
    beams = np.rint((angles - scan.angle_min) / scan.angle_increment).astype(np.intp)
    # Each return is that of one layer, unless it only fills a beam that the lidar's bearings passed over.
    errors = np.abs(layers.ranges[:, beams] * RANGE_UNIT_M - ranges)
    heights = layers.heights[errors.argmin(axis=0)] - layers.lidar_height_m
    return np.asarray(np.column_stack([points, heights])[errors.min(axis=0) < RANGE_UNIT_M])


def at_own_height(scan: Scan) -> Scan:
    """Return the scan that a 2D laser would give in the sensor's place. A 2D scan stays as it is."""
    if not (layers := scan.layers):
        return scan
    height_m, reach_m = layers.lidar_height_m, layers.thickness_m / 2
    return replace(scan, ranges=layers.nearest(height_m - reach_m, height_m + reach_m), layers=None)
