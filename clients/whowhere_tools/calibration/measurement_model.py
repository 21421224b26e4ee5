"""Says how far a camera's boxes are from the laser's people, for one set of the unknowns."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from whowhere.geometry import Floats, Transform
from whowhere_services.common.pose2d import Points
from whowhere_tools.calibration.camera_boxes import CameraBoxes
from whowhere_tools.calibration.config import CalibrationConfig
from whowhere_tools.calibration.floor_plane import FloorPlane

CUES = 4
"""This is the number of columns of `box_residuals`, which the next line names."""
BEARING, HEAD, FEET, DEPTH_RANGE = range(CUES)


class Unknowns(NamedTuple):
    """Holds what is solved for, in metres, radians and seconds.

    The first six are the pose of the upright camera's housing in the base frame, as in a rig file. `clock_s`
    is to be added to the camera's stamps, and `depth_clock_s` on top of that to its depth companion's. The
    rest are the errors that `BiasConfig` describes.
    """

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    roll: float = 0.0
    pitch: float = 0.0
    yaw: float = 0.0
    clock_s: float = 0.0
    depth_clock_s: float = 0.0
    stature_bias: float = 0.0
    feet_bias: float = 0.0
    slope_bias: float = 0.0
    lateral_bias: float = 0.0
    range_bias: float = 0.0
    range_share: float = 0.0

    @classmethod
    def of_housing(cls, housing: Transform) -> "Unknowns":
        return cls(*housing.translation, *Rotation.from_quat(housing.quaternion).as_euler("xyz").tolist())

    @property
    def housing(self) -> Transform:
        return Transform(self.x, self.y, self.z, *self._rotation.as_quat().tolist())

    @property
    def axes(self) -> Floats:
        """A row vector in the housing's frame, times this (3, 3) array, is that vector in the base frame."""
        return np.asarray(self._rotation.as_matrix().T)

    @property
    def floor(self) -> FloorPlane:
        """This is the floor as a camera with this pose would see it."""
        return FloorPlane(self.axes[:, 2], self.z)

    @property
    def _rotation(self) -> Rotation:
        return Rotation.from_euler("xyz", (self.roll, self.pitch, self.yaw))


def horizontal(vectors: Floats) -> Points:
    """Return x + iy of vectors that have the shape (n, 3)."""
    return vectors[:, 0] + 1j * vectors[:, 1]


def height_of_plane(normals: Floats, offsets: Points) -> Floats:
    """Return how far above the camera each plane through it lies, at a horizontal offset from the camera."""
    return -(horizontal(normals).conj() * offsets).real / normals[:, 2]


def box_residuals(
    unknowns: Unknowns, boxes: CameraBoxes, people: Points, velocities: Points, config: CalibrationConfig
) -> Floats:
    """Compare each box with the laser's person of the same row, who is at x + iy in the base frame.

    The result, of shape (n, CUES), is in standard deviations. It is NaN where a box does not show a cue.
    """
    noise, axes = config.noise, unknowns.axes
    offsets = people - complex(unknowns.x, unknowns.y)
    ranges = np.maximum(np.abs(offsets), 0.1)
    directions = offsets / ranges
    lateral = np.angle(horizontal(boxes.middles @ axes) * directions.conj()) * ranges - unknowns.lateral_bias
    height = unknowns.z - unknowns.slope_bias * ranges
    heads = height + height_of_plane(boxes.tops @ axes, offsets)
    feet = height + height_of_plane(boxes.bottoms @ axes, offsets - config.toes_m * directions)
    # Only the range is taken from depth. Its bearing comes from the box, and would count twice.
    walked = velocities * (boxes.depth_gaps_s + unknowns.depth_clock_s)
    bodies = horizontal(boxes.positions @ axes) * (1 + unknowns.range_share) - walked
    by_depth = (bodies * directions.conj()).real - ranges
    return np.column_stack(
        [
            lateral / noise.lateral_m,
            (heads - config.stature_m - unknowns.stature_bias) / (noise.head_m + noise.edge_slope * ranges),
            (feet - unknowns.feet_bias) / (noise.feet_m + noise.edge_slope * ranges),
            (by_depth - unknowns.range_bias) / np.hypot(noise.range_m, boxes.deviations),
        ]
    )


def floor_residuals(unknowns: Unknowns, floor: FloorPlane, config: CalibrationConfig) -> Floats:
    """Compare the floor in the depth images with z = 0. The three values are in standard deviations."""
    tilt = (floor.up @ unknowns.axes)[:2] / np.radians(config.noise.floor_tilt_deg)
    return np.append(tilt, (floor.height_m - unknowns.z) / config.noise.floor_height_m)
