"""Holds a camera's intrinsics, and projects through its lens. The lens models are those of OpenCV and ROS."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats
from whowhere.v1 import sensors_pb2


@dataclass(frozen=True)
class Intrinsics:
    """Describes a pinhole camera with lens distortion. The size, focal lengths and centre are in pixels.

    `distortion` holds k1, k2, p1, p2, k3, k4, k5, k6 of the radial-tangential model, or k1, k2, k3, k4 of the
    equidistant model if `fisheye` is true. Coefficients that are left out at the end are 0.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False
    cropped: bool = False
    """It is true if the images are cut from larger ones, so `cx` and `cy` may be far from their middle."""

    def resized(self, width: int, height: int) -> Intrinsics:
        """Return the intrinsics for images that were scaled to this size.

        Raise `InvalidInputError` if the aspect ratio differs by more than 2 %, since the images were then not
        only scaled.
        """
        if (width, height) == (self.width, self.height):
            return self
        if not math.isclose(width / self.width, height / self.height, rel_tol=0.02):
            raise InvalidInputError(
                f"the frame is {width}x{height}, but the calibration is for {self.width}x{self.height}"
            )
        return self.stretched(width, height)

    def stretched(self, width: int, height: int) -> Intrinsics:
        """Return the intrinsics of the same view at another size, which may have another aspect ratio."""
        scale_x, scale_y = width / self.width, height / self.height
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * scale_x,
            fy=self.fy * scale_y,
            cx=self.cx * scale_x,
            cy=self.cy * scale_y,
        )

    def project(self, points: Floats) -> Floats:
        """Return the pixels, shape (..., 2), of points in front of the camera.

        The points have the shape (..., 3), and are in the optical frame: x right, y down and z forward.
        """
        x, y = points[..., 0] / points[..., 2], points[..., 1] / points[..., 2]
        if not self._is_pinhole:
            x, y = self._distorted(x, y)
        return np.stack([self.fx * x + self.cx, self.fy * y + self.cy], axis=-1)

    def _distorted(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Apply the lens's distortion to normalised image coordinates, which are x / z and y / z."""
        radius = np.maximum(np.sqrt(x * x + y * y), 1e-12)
        valid = np.minimum(radius, self._max_valid_radius)
        # Beyond the largest valid radius, the scale at that radius is used, so points keep moving outwards.
        scale = self._distorted_radius(valid) / valid
        u, v = x * scale, y * scale
        if not self.fisheye:
            p1, p2 = self._coefficients[2:4]
            x, y = x * valid / radius, y * valid / radius
            u = u + 2 * p1 * x * y + p2 * (valid**2 + 2 * x * x)
            v = v + p1 * (valid**2 + 2 * y * y) + 2 * p2 * x * y
        return u, v

    def rays(self, pixels: Floats) -> Floats:
        """Return the points at z = 1 in the optical frame, shape (..., 3), that show at these pixels.

        The pixels have the shape (..., 2). This is the inverse of `project`.
        """
        focal = np.array([self.fx, self.fy])
        distorted = (pixels - (self.cx, self.cy)) / focal
        rays = np.concatenate([distorted, np.ones_like(distorted[..., :1])], axis=-1)
        if self._is_pinhole:
            return rays
        radii = np.tan(np.linspace(0, math.atan(self._max_valid_radius), 1000))
        # The radial distortion is inverted with a table. The small tangential part is removed by fixed-point
        # iteration.
        for _ in range(4):
            radius = np.maximum(np.hypot(distorted[..., :1], distorted[..., 1:]), 1e-12)
            rays[..., :2] = distorted * np.interp(radius, self._distorted_radius(radii), radii) / radius
            distorted = distorted + (pixels - self.project(rays)) / focal
        return rays

    @property
    def _is_pinhole(self) -> bool:
        return not self.fisheye and not any(self.distortion)

    @property
    def _coefficients(self) -> tuple[float, ...]:
        return self.distortion + (0.0,) * (8 - len(self.distortion))

    def _distorted_radius(self, radius: Floats) -> Floats:
        """Apply the radial distortion to distances from the optical axis, in normalised image coordinates."""
        if self.fisheye:
            angle = np.arctan(radius)
            return np.asarray(angle * np.polyval([*self._coefficients[3::-1], 1], angle**2))
        k1, k2, _, _, k3, k4, k5, k6 = self._coefficients
        return np.asarray(
            radius * np.polyval([k3, k2, k1, 1], radius**2) / np.polyval([k6, k5, k4, 1], radius**2)
        )

    @cached_property
    def _max_valid_radius(self) -> float:
        """Return the normalised radius at which the distortion polynomial stops growing.

        Beyond it the polynomial turns back, and would project people who stand beside the camera into the
        image.
        """
        radii = np.tan(np.linspace(0.001, 1.55, 1000))
        return float(radii[np.argmin(np.append(np.diff(self._distorted_radius(radii)) > 0, False))])

    def to_proto(self) -> sensors_pb2.Intrinsics:
        return sensors_pb2.Intrinsics(
            width=self.width,
            height=self.height,
            fx=self.fx,
            fy=self.fy,
            cx=self.cx,
            cy=self.cy,
            lens=sensors_pb2.LENS_MODEL_FISHEYE if self.fisheye else sensors_pb2.LENS_MODEL_RADIAL_TANGENTIAL,
            distortion=self.distortion,
            cropped=self.cropped,
        )

    @classmethod
    def from_proto(cls, message: sensors_pb2.Intrinsics) -> Intrinsics:
        """Read intrinsics from their message, and raise `InvalidInputError` if no camera can have them."""
        fisheye = message.lens == sensors_pb2.LENS_MODEL_FISHEYE
        most = 4 if fisheye else 8
        if len(message.distortion) > most:
            raise InvalidInputError(f"the lens model has {most} coefficients, not {len(message.distortion)}")
        pinhole = message.fx, message.fy, message.cx, message.cy
        if not all(abs(value) < 1e9 for value in (*pinhole, *message.distortion)):
            raise InvalidInputError("the intrinsics hold NaN, infinity or a value past 1e9")
        if min(message.width, message.height, message.fx, message.fy) <= 0:
            raise InvalidInputError("the intrinsics' size and focal lengths must be above 0")
        return cls(
            message.width, message.height, *pinhole, tuple(message.distortion), fisheye, message.cropped
        )
