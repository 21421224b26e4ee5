"""Points on the floor as complex numbers, x + iy, and rigid motions of them."""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere.geometry import Transform

Points = NDArray[np.complex128]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Singles = NDArray[np.float32]


class Pose2D(NamedTuple):
    """Where a child frame lies in a parent frame: p_parent = turn * p_child + shift."""

    turn: complex = 1 + 0j
    shift: complex = 0j

    @classmethod
    def of(cls, transform: Transform) -> Pose2D:
        return cls.at(transform.x, transform.y, transform.yaw)

    @classmethod
    def at(cls, x: float, y: float, yaw: float) -> Pose2D:
        return cls(cmath.rect(1, yaw), complex(x, y))

    @property
    def yaw(self) -> float:
        return cmath.phase(self.turn)

    def transform(self) -> Transform:
        return Transform.planar(self.shift.real, self.shift.imag, self.yaw)

    def apply(self, points: Points) -> Points:
        return points * self.turn + self.shift

    def inverse(self) -> Pose2D:
        back = self.turn.conjugate()
        return Pose2D(back, -back * self.shift)

    def __matmul__(self, child: Pose2D) -> Pose2D:
        turn = self.turn * child.turn
        return Pose2D(turn / abs(turn), self.turn * child.shift + self.shift)
