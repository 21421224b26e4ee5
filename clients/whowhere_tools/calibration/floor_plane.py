"""Finds the floor in depth images, by RANSAC. It gives the camera's roll, pitch and height."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whowhere.geometry import Floats
from whowhere.readings import Calibration, Frame
from whowhere_services.detector.networks.preprocessing import depth_in_metres

# A depth image is thinned to about this many points.
_POINTS_PER_IMAGE = 8000
# Beyond this many metres, a depth camera's noise hides the floor's tilt.
_FARTHEST_M = 6.0
# A point this near to a plane, in metres, lies on it.
_THICKNESS_M = 0.03
# The floor is sought this near to where the people's feet put it: in degrees of tilt, and in metres.
_MOST_TILT_DEG = 10.0
_MOST_SHIFT_M = 0.4
_TRIALS = 200
# The floor must hold this share of all points. At most this share of as many may lie well below it, since
# a plane with more under it is a table.
_LEAST_SHARE = 0.03
_MOST_BELOW = 0.15
# Its points must spread by this standard deviation, in metres, in both directions. A strip has no sure tilt.
_LEAST_SPREAD_M = 0.2


class FloorPlane(NamedTuple):
    """Gives the floor as a camera sees it: a point p is `up @ p + height_m` above it."""

    up: Floats
    """This is a unit vector, of shape (3,), in the frame of the camera's housing."""
    height_m: float


def depth_points(depth: Frame, calibration: Calibration) -> Floats:
    """Return some of a depth image's points, shape (n, 3), in metres in the frame that its mount is in."""
    if not (calibration.intrinsics and calibration.mount):
        return np.empty((0, 3))
    pixels = depth.pixels()
    height, width = pixels.shape[:2]
    step = max(round(math.sqrt(height * width / _POINTS_PER_IMAGE)), 1)
    rows, columns = np.mgrid[:height:step, :width:step].reshape(2, -1)
    metres = depth_in_metres(pixels[rows, columns])
    rays = calibration.intrinsics.resized(width, height).rays(np.column_stack([columns, rows]) + 0.5)
    return calibration.mount.apply((rays * metres[:, None])[(metres > 0) & (metres < _FARTHEST_M)])


def find_floor(images: Sequence[Floats], expected: FloorPlane) -> FloorPlane | None:
    """Return the floor near an expected one, or None if too little of it is in view.

    The images' points are pooled, because the floor stays where it is for the camera while the robot drives.
    """
    points = np.concatenate([np.empty((0, 3)), *images])
    reach_m = _MOST_SHIFT_M + math.radians(_MOST_TILT_DEG) / 2 * np.linalg.norm(points, axis=1)
    near = points[np.abs(points @ expected.up + expected.height_m) < reach_m]
    if len(near) < max(_LEAST_SHARE * len(points), 100):
        return None
    a, b, c = near[np.random.default_rng(0).integers(len(near), size=(3, _TRIALS))]
    ups = np.cross(b - a, c - a)
    ups /= np.maximum(np.linalg.norm(ups, axis=1, keepdims=True), 1e-12)
    ups *= np.sign(ups @ expected.up)[:, None]
    heights = -(ups * a).sum(axis=1)
    above = near[:: len(near) // 5000 + 1] @ ups.T + heights
    support = (np.abs(above) < _THICKNESS_M).sum(axis=0)
    support *= (
        (ups @ expected.up > math.cos(math.radians(_MOST_TILT_DEG)))
        & (np.abs(heights - expected.height_m) < _MOST_SHIFT_M)
        & ((above < -4 * _THICKNESS_M).sum(axis=0) < _MOST_BELOW * support)
    )
    if not support.any():
        return None
    up, height_m = ups[support.argmax()], heights[support.argmax()]
    for _ in range(3):
        on_plane = near[np.abs(near @ up + height_m) < _THICKNESS_M]
        variances, axes = np.linalg.eigh(np.cov(on_plane.T))
        up = axes[:, 0] * np.sign(axes[:, 0] @ up)
        height_m = -on_plane.mean(axis=0) @ up
    is_large = len(on_plane) >= _LEAST_SHARE * len(points) and variances[1] >= _LEAST_SPREAD_M**2
    return FloorPlane(up, float(height_m)) if is_large else None
