"""Defines rigid transforms and image boxes. `protos/whowhere/v1/sensors.proto` defines the frames."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from whowhere.errors import InvalidInputError
from whowhere.v1 import sensors_pb2

Floats = NDArray[np.float64]

# A translation of this many metres is refused. No map is that large, and smaller values cannot overflow in
# the tracker's arithmetic.
_MAX_TRANSLATION_M = 1e8
# A quaternion whose length is further than this from 1 is refused. A nearer one is normalised.
_QUATERNION_TOLERANCE = 0.05


@dataclass(frozen=True)
class Transform:
    """Gives the pose of a child frame in a parent frame: p_parent = rotation * p_child + translation.

    The translation (x, y, z) is in metres, and the rotation (qx, qy, qz, qw) is a unit quaternion. If `a` is
    frame B in frame A, and `b` is frame C in frame B, then `a @ b` is frame C in frame A.
    """

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    qx: float = 0.0
    qy: float = 0.0
    qz: float = 0.0
    qw: float = 1.0

    @classmethod
    def planar(cls, x: float, y: float, yaw: float, z: float = 0.0) -> Transform:
        """Return the pose at (x, y, z) metres that is turned by `yaw` radians about the z axis."""
        return cls(x, y, z, 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))

    @classmethod
    def level_camera(cls, x: float, y: float, z: float, yaw: float = 0.0) -> Transform:
        """Return the optical frame of an upright camera that looks horizontally.

        The camera is at (x, y, z) metres, and is turned by `yaw` radians from the parent's x axis towards y.
        """
        return cls.planar(x, y, yaw, z) @ cls(0.0, 0.0, 0.0, -0.5, 0.5, -0.5, 0.5)

    @property
    def translation(self) -> tuple[float, float, float]:
        return self.x, self.y, self.z

    @property
    def quaternion(self) -> tuple[float, float, float, float]:
        return self.qx, self.qy, self.qz, self.qw

    @property
    def yaw(self) -> float:
        """This is the heading of the child's x axis, in radians from the parent's x axis towards y."""
        # This is `rotate(1, 0, 0)` written out, which is faster.
        qx, qy, qz, qw = self.qx, self.qy, self.qz, self.qw
        return math.atan2(qw * (2 * qz) - qx * (-2 * qy), 1 + qy * (-2 * qy) - qz * (2 * qz))

    def rotate(self, x: float, y: float, z: float) -> tuple[float, float, float]:
        """Rotate a vector from the child frame into the parent frame, without the translation."""
        qx, qy, qz, qw = self.qx, self.qy, self.qz, self.qw
        tx, ty, tz = 2 * (qy * z - qz * y), 2 * (qz * x - qx * z), 2 * (qx * y - qy * x)
        return (
            x + qw * tx + qy * tz - qz * ty,
            y + qw * ty + qz * tx - qx * tz,
            z + qw * tz + qx * ty - qy * tx,
        )

    @property
    def axes(self) -> Floats:
        """The rows of this (3, 3) array are the child's x, y and z axes in the parent frame."""
        return np.array([self.rotate(1, 0, 0), self.rotate(0, 1, 0), self.rotate(0, 0, 1)])

    def apply(self, points: Floats) -> Floats:
        """Transform points from the child frame to the parent frame.

        `points` is (..., 3) in metres, or (..., 2) for points at z = 0. The result is (..., 3).
        """
        moved: Floats = points @ self.axes[: points.shape[-1]] + self.translation
        return moved

    def __matmul__(self, child: Transform) -> Transform:
        x, y, z = self.rotate(*child.translation)
        (ax, ay, az, aw), (bx, by, bz, bw) = self.quaternion, child.quaternion
        return Transform(
            self.x + x,
            self.y + y,
            self.z + z,
            aw * bx + ax * bw + ay * bz - az * by,
            aw * by - ax * bz + ay * bw + az * bx,
            aw * bz + ax * by - ay * bx + az * bw,
            aw * bw - ax * bx - ay * by - az * bz,
        )

    def inverse(self) -> Transform:
        """Return the pose of the parent frame in the child frame."""
        back = Transform(0.0, 0.0, 0.0, -self.qx, -self.qy, -self.qz, self.qw)
        return Transform(*back.rotate(-self.x, -self.y, -self.z), *back.quaternion)

    def towards(self, other: Transform, share: float) -> Transform:
        """Interpolate between this pose, at `share` 0, and `other`, at `share` 1.

        The translation is interpolated linearly, and the rotation by spherical linear interpolation (slerp).
        A share outside 0 to 1 extrapolates.
        """
        x, y, z, w = (self.inverse() @ other).quaternion
        sine = math.hypot(x, y, z)
        half_angle = share * math.atan2(sine, abs(w))
        scale = math.copysign(1, w) * math.sin(half_angle) / sine if sine else 0.0
        turned = self @ Transform(0.0, 0.0, 0.0, x * scale, y * scale, z * scale, math.cos(half_angle))
        x, y, z = (a + share * (b - a) for a, b in zip(self.translation, other.translation, strict=True))
        return Transform(x, y, z, *turned.quaternion)

    def to_proto(self) -> sensors_pb2.Transform:
        return sensors_pb2.Transform(
            x=self.x, y=self.y, z=self.z, qx=self.qx, qy=self.qy, qz=self.qz, qw=self.qw
        )

    @classmethod
    def from_proto(cls, message: sensors_pb2.Transform, what: str) -> Transform:
        """Read and check a transform, and normalise its quaternion. `what` names it in an error."""
        translation = message.x, message.y, message.z
        quaternion = message.qx, message.qy, message.qz, message.qw
        if not math.hypot(*translation, *quaternion) < _MAX_TRANSLATION_M:
            raise InvalidInputError(f"{what} holds NaN, infinity or a value past {_MAX_TRANSLATION_M:g}")
        length = math.hypot(*quaternion)
        if abs(length - 1) > _QUATERNION_TOLERANCE:
            raise InvalidInputError(f"{what} has a quaternion of length {length:.3g}, not 1")
        qx, qy, qz, qw = quaternion
        return cls(*translation, qx / length, qy / length, qz / length, qw / length)

    @classmethod
    def from_field(cls, message: Message, field: str, what: str) -> Transform | None:
        """Read the transform in a field of a message, or return None if the field is absent."""
        return cls.from_proto(getattr(message, field), what) if message.HasField(field) else None


class Box(NamedTuple):
    """Marks a rectangle in an image, in pixels from the top left corner. x1 and y1 lie just outside it."""

    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def width(self) -> float:
        return max(self.x1 - self.x0, 0.0)

    @property
    def height(self) -> float:
        return max(self.y1 - self.y0, 0.0)

    @property
    def area(self) -> float:
        return self.width * self.height

    def intersection(self, other: Box) -> Box:
        """Return the box that both cover. Its area is 0 if they do not overlap."""
        return Box(
            max(self.x0, other.x0), max(self.y0, other.y0), min(self.x1, other.x1), min(self.y1, other.y1)
        )

    def overlap(self, other: Box) -> float:
        """Return the intersection over union (IoU) of the two boxes, from 0 to 1."""
        # Most pairs of people stand side by side, and this test is much faster than the areas.
        if self.x1 <= other.x0 or other.x1 <= self.x0:
            return 0.0
        common = self.intersection(other).area
        return common and common / (self.area + other.area - common)

    def to_proto(self) -> sensors_pb2.Box:
        return sensors_pb2.Box(x0=self.x0, y0=self.y0, x1=self.x1, y1=self.y1)

    @classmethod
    def from_proto(cls, message: sensors_pb2.Box) -> Box:
        return cls(message.x0, message.y0, message.x1, message.y1)
