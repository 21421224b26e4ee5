"""Rigid transforms and image boxes. `protos/whowhere/v1/sensors.proto` defines the frames."""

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

# Far past any map, and far short of overflow in a filter's arithmetic.
_FARTHEST = 1e8


@dataclass(frozen=True)
class Transform:
    """Where a child frame lies in a parent frame: metres, and a unit quaternion."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    qx: float = 0.0
    qy: float = 0.0
    qz: float = 0.0
    qw: float = 1.0

    @classmethod
    def planar(cls, x: float, y: float, yaw: float, z: float = 0.0) -> Transform:
        return cls(x, y, z, 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))

    @classmethod
    def level_camera(cls, x: float, y: float, z: float, yaw: float = 0.0) -> Transform:
        """The optical frame of an upright camera that looks along the floor."""
        return cls.planar(x, y, yaw, z) @ cls(0.0, 0.0, 0.0, -0.5, 0.5, -0.5, 0.5)

    @property
    def translation(self) -> tuple[float, float, float]:
        return self.x, self.y, self.z

    @property
    def quaternion(self) -> tuple[float, float, float, float]:
        return self.qx, self.qy, self.qz, self.qw

    @property
    def yaw(self) -> float:
        # The x axis, rotated.
        qx, qy, qz, qw = self.qx, self.qy, self.qz, self.qw
        return math.atan2(qw * (2 * qz) - qx * (-2 * qy), 1 + qy * (-2 * qy) - qz * (2 * qz))

    def rotate(self, x: float, y: float, z: float) -> tuple[float, float, float]:
        qx, qy, qz, qw = self.qx, self.qy, self.qz, self.qw
        tx, ty, tz = 2 * (qy * z - qz * y), 2 * (qz * x - qx * z), 2 * (qx * y - qy * x)
        return (
            x + qw * tx + qy * tz - qz * ty,
            y + qw * ty + qz * tx - qx * tz,
            z + qw * tz + qx * ty - qy * tx,
        )

    @property
    def axes(self) -> Floats:
        """The child frame's, as rows."""
        return np.array([self.rotate(1, 0, 0), self.rotate(0, 1, 0), self.rotate(0, 0, 1)])

    def apply(self, points: Floats) -> Floats:
        """Carry points from the child frame to the parent. Points with only x and y lie at z = 0."""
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
        back = Transform(0.0, 0.0, 0.0, -self.qx, -self.qy, -self.qz, self.qw)
        return Transform(*back.rotate(-self.x, -self.y, -self.z), *back.quaternion)

    def towards(self, other: Transform, share: float) -> Transform:
        """Interpolate at a steady speed and rate of turn. A share outside 0 to 1 extrapolates."""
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
        translation = message.x, message.y, message.z
        quaternion = message.qx, message.qy, message.qz, message.qw
        if not math.hypot(*translation, *quaternion) < _FARTHEST:
            raise InvalidInputError(f"{what} holds NaN, infinity or a value past {_FARTHEST:g}")
        length = math.hypot(*quaternion)
        if abs(length - 1) > 0.05:
            raise InvalidInputError(f"{what} has a quaternion of length {length:.3g}, not 1")
        qx, qy, qz, qw = quaternion
        return cls(*translation, qx / length, qy / length, qz / length, qw / length)

    @classmethod
    def from_field(cls, message: Message, field: str, what: str) -> Transform | None:
        """Of a field that may be absent."""
        return cls.from_proto(getattr(message, field), what) if message.HasField(field) else None


class Box(NamedTuple):
    """Pixels from the top left corner; x1 and y1 lie just outside."""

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
        return Box(
            max(self.x0, other.x0), max(self.y0, other.y0), min(self.x1, other.x1), min(self.y1, other.y1)
        )

    def overlap(self, other: Box) -> float:
        """Intersection over union."""
        common = self.intersection(other).area
        return common and common / (self.area + other.area - common)

    def to_proto(self) -> sensors_pb2.Box:
        return sensors_pb2.Box(x0=self.x0, y0=self.y0, x1=self.x1, y1=self.y1)

    @classmethod
    def from_proto(cls, message: sensors_pb2.Box) -> Box:
        return cls(message.x0, message.y0, message.x1, message.y1)
