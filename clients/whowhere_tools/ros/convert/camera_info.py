"""Turns a camera's calibration, as `sensor_msgs/CameraInfo` and REP 104 define it, into intrinsics."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.lens import Intrinsics
from whowhere_services.common.checks.calibrations import impossible_lens

# ROS's names, and those in RealSense's own bags.
_RADIAL = (
    "plumb_bob",
    "rational_polynomial",
    "Brown Conrady",
    "Modified Brown Conrady",
    "Inverse Brown Conrady",
)
FISHEYE_MODELS = ("equidistant", "fisheye", "Kannala Brandt4")
_MOST_COEFFICIENTS = 8


class Region(NamedTuple):
    """The part of the sensor that is read out, in its own unbinned pixels. All zeros mean all of it."""

    x_offset: int = 0
    y_offset: int = 0
    width: int = 0
    height: int = 0
    do_rectify: bool = False


@dataclass(frozen=True)
class CameraInfo:
    """The size and the matrices are those of the whole sensor, whatever the binning and the region."""

    width: int
    height: int
    k: Sequence[float]
    d: Sequence[float]
    p: Sequence[float]
    model: str
    binning: tuple[int, int] = (0, 0)
    region: Region = field(default_factory=Region)

    def intrinsics(self, *, rectified: bool) -> Intrinsics | None:
        """Return those of the images as they are published. A 0 in K marks an uncalibrated camera."""
        if not self.k[0]:
            return None
        p, region = self.p, self._checked_region()
        lens = (
            Intrinsics(self.width, self.height, p[0], p[5], p[2], p[6]) if rectified and p[0] else self._raw()
        )
        if region:
            lens = _cropped(
                lens, self._rectified(region, lens) if rectified and region.do_rectify else region
            )
        across, down = (max(factor, 1) for factor in self.binning)
        if across == down == 1:
            return lens
        binned = replace(lens, fx=lens.fx / across, fy=lens.fy / down, cx=lens.cx / across, cy=lens.cy / down)
        return replace(binned, width=lens.width // across, height=lens.height // down)

    def _raw(self) -> Intrinsics:
        k, distortion = self.k, tuple(np.trim_zeros(np.array(self.d, float), "b").tolist())
        if distortion and self.model not in (*_RADIAL, *FISHEYE_MODELS):
            raise InvalidInputError(f"the lens model {self.model!r} is not supported")
        if len(distortion) > _MOST_COEFFICIENTS:
            raise InvalidInputError("the lens has thin-prism or tilt coefficients; calibrate it without them")
        return Intrinsics(
            self.width, self.height, k[0], k[4], k[2], k[5], distortion, self.model in FISHEYE_MODELS
        )

    def _checked_region(self) -> Region | None:
        x, y, width, height, _ = self.region
        if not (width and height) or (not x and not y and width >= self.width and height >= self.height):
            return None
        if x + width > self.width or y + height > self.height:
            raise InvalidInputError(
                f"its region of interest reaches past the calibrated {self.width}x{self.height}; "
                "the size and K must be the whole sensor's"
            )
        return self.region

    def _rectified(self, region: Region, rectified: Intrinsics) -> Region:
        """Return the part of the rectified image that a region of the raw one covers."""
        x, y, width, height, _ = region
        corners = np.array([(x, y), (x + width, y), (x, y + height), (x + width, y + height)], float)
        pixels = rectified.project(self._raw().rays(corners))
        (left, top), (right, bottom) = np.ceil(pixels.min(axis=0) - 1e-6), np.floor(pixels.max(axis=0) + 1e-6)
        return Region(int(left), int(top), int(right - left), int(bottom - top))


def _cropped(lens: Intrinsics, region: Region) -> Intrinsics:
    # The mark excuses a principal point that is off the middle, so a lens that was wrong before gets none.
    is_sound = impossible_lens(lens, lens.width, lens.height) is None
    moved = replace(lens, cx=lens.cx - region.x_offset, cy=lens.cy - region.y_offset, cropped=is_sound)
    return replace(moved, width=region.width, height=region.height)
