"""Defines points on the floor and their rigid motions.

A point is a complex number, x + iy, in metres. A rotation is then one multiplication, and a distance is
`abs(a - b)`, which keeps the tracker's array code short and fast.
"""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere.geometry import Transform

# Points or vectors on the floor, each as x + iy.
Points = NDArray[np.complex128]
# A boolean mask.
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Floats32 = NDArray[np.float32]


class Pose2D(NamedTuple):
    """Says where a child frame lies in a parent frame: p_parent = rotation * p_child + translation."""

    rotation: complex = 1 + 0j
    """This is cos(yaw) + i sin(yaw)."""
    translation: complex = 0j
    """This is the child frame's origin in the parent frame, as x + iy in metres."""

    @classmethod
    def from_transform(cls, transform: Transform) -> Pose2D:
        """Project a 3D pose onto the floor. Its height, roll and pitch are dropped."""
        return cls.from_xy_yaw(transform.x, transform.y, transform.yaw)

    @classmethod
    def from_xy_yaw(cls, x: float, y: float, yaw: float) -> Pose2D:
        """Make a pose from a position in metres and an anticlockwise angle in radians."""
        return cls(cmath.rect(1, yaw), complex(x, y))

    @property
    def yaw(self) -> float:
        return cmath.phase(self.rotation)

    def to_transform(self) -> Transform:
        return Transform.planar(self.translation.real, self.translation.imag, self.yaw)

    def apply(self, points: Points) -> Points:
        """Convert points from the child frame to the parent frame."""
        return points * self.rotation + self.translation

    def inverse(self) -> Pose2D:
        back = self.rotation.conjugate()
        return Pose2D(back, -back * self.translation)

    def __matmul__(self, child: Pose2D) -> Pose2D:
        """Compose two poses. The rotation is normalised, so that rounding errors do not add up."""
        rotation = self.rotation * child.rotation
        return Pose2D(rotation / abs(rotation), self.rotation * child.translation + self.translation)
