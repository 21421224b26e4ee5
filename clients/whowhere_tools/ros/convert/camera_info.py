"""Turns a camera's calibration, as `sensor_msgs/CameraInfo` and REP 104 define it, into intrinsics."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.lens import Intrinsics
from whowhere_services.common.checks.calibrations import impossible_lens

# These are the names of the distortion models in ROS, and in RealSense's own bags.
_RADIAL_TANGENTIAL_MODELS = (
    "plumb_bob",
    "rational_polynomial",
    "Brown Conrady",
    "Modified Brown Conrady",
    "Inverse Brown Conrady",
)
FISHEYE_MODELS = ("equidistant", "fisheye", "Kannala Brandt4")
# Coefficients after the eighth are those of OpenCV's thin-prism and tilt models.
_MAX_COEFFICIENTS = 8


class Region(NamedTuple):
    """Holds the region of interest, in unbinned sensor pixels. All zeros mean the whole sensor."""

    x_offset: int = 0
    y_offset: int = 0
    width: int = 0
    height: int = 0
    do_rectify: bool = False


@dataclass(frozen=True)
class CameraInfo:
    """Holds a calibration. Its size and matrices are the whole sensor's, whatever the binning and the region.

    `k` is the 3x3 camera matrix and `p` the 3x4 projection matrix, both in pixels and row by row. `d` holds
    the coefficients of the distortion `model`.
    """

    width: int
    height: int
    k: Sequence[float]
    d: Sequence[float]
    p: Sequence[float]
    model: str
    binning: tuple[int, int] = (0, 0)
    region: Region = field(default_factory=Region)

    def intrinsics(self, *, rectified: bool) -> Intrinsics | None:
        """Return the intrinsics of the images as they are published, after cropping and binning.

        Return None for an uncalibrated camera, which ROS marks with a 0 as the first element of K.
        """
        if not self.k[0]:
            return None
        p, region = self.p, self._checked_region()
        if rectified and p[0]:
            lens = Intrinsics(self.width, self.height, p[0], p[5], p[2], p[6])
        else:
            lens = self._raw_intrinsics()
        if region:
            if rectified and region.do_rectify:
                region = self._rectified_region(region, lens)
            lens = _cropped(lens, region)
        across, down = (max(factor, 1) for factor in self.binning)
        if across == down == 1:
            return lens
        binned = replace(lens, fx=lens.fx / across, fy=lens.fy / down, cx=lens.cx / across, cy=lens.cy / down)
        return replace(binned, width=lens.width // across, height=lens.height // down)

    def _raw_intrinsics(self) -> Intrinsics:
        k, distortion = self.k, tuple(np.trim_zeros(np.array(self.d, float), "b").tolist())
        if distortion and self.model not in (*_RADIAL_TANGENTIAL_MODELS, *FISHEYE_MODELS):
            raise InvalidInputError(f"the lens model {self.model!r} is not supported")
        if len(distortion) > _MAX_COEFFICIENTS:
            raise InvalidInputError("the lens has thin-prism or tilt coefficients; calibrate it without them")
        return Intrinsics(
            self.width, self.height, k[0], k[4], k[2], k[5], distortion, self.model in FISHEYE_MODELS
        )

    def _checked_region(self) -> Region | None:
        """Return the region of interest, or None if it is the whole sensor."""
        x, y, width, height, _ = self.region
        if not (width and height) or (not x and not y and width >= self.width and height >= self.height):
            return None
        if x + width > self.width or y + height > self.height:
            raise InvalidInputError(
                f"its region of interest reaches past the calibrated {self.width}x{self.height}; "
                "the size and K must be the whole sensor's"
            )
        return self.region

    def _rectified_region(self, region: Region, rectified: Intrinsics) -> Region:
        """Return the part of the rectified image that a region of the raw one covers."""
        x, y, width, height, _ = region
        corners = np.array([(x, y), (x + width, y), (x, y + height), (x + width, y + height)], float)
        pixels = rectified.project(self._raw_intrinsics().rays(corners))
        (left, top), (right, bottom) = np.ceil(pixels.min(axis=0) - 1e-6), np.floor(pixels.max(axis=0) + 1e-6)
        return Region(int(left), int(top), int(right - left), int(bottom - top))


def _cropped(lens: Intrinsics, region: Region) -> Intrinsics:
    # `cropped` tells the checks to accept a principal point far from the centre. It is not set on intrinsics
    # that were impossible before the crop, so that the checks still find those.
    is_sound = impossible_lens(lens, lens.width, lens.height) is None
    moved = replace(lens, cx=lens.cx - region.x_offset, cy=lens.cy - region.y_offset, cropped=is_sound)
    return replace(moved, width=region.width, height=region.height)
