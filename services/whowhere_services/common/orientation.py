"""Turns the images of a camera that is mounted on its side, or upside down, so that people stand upright.

The networks know only upright people. The gateway and the detector work in the turned image, and give boxes
in the image as the camera sent it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from whowhere.geometry import Box, Transform
from whowhere.images import Pixels
from whowhere.lens import Intrinsics
from whowhere.results import Detections

# The sine of the least angle from the vertical at which a camera's image still has an up and a down.
_LEAST_SLANT = 0.2
# A camera that is rolled by more than 30 degrees, whose sine this is, does not show people upright.
_MOST_ROLL = 0.5


def shows_people_upright(mount: Transform) -> bool:
    """Say whether people stand up in the images of a camera with this optical frame."""
    return abs(mount.rotate(1, 0, 0)[2]) < _MOST_ROLL and mount.rotate(0, 1, 0)[2] < -_LEAST_SLANT


@dataclass(frozen=True)
class QuarterTurns:
    """A rotation of an image by `count` quarter turns, anticlockwise."""

    count: int = 0

    @classmethod
    def of(cls, mount: Transform | None) -> "QuarterTurns":
        """Return the turns that bring gravity nearest to the bottom of a camera's image."""
        if mount is None:
            return cls()
        right, down = -mount.rotate(1, 0, 0)[2], -mount.rotate(0, 1, 0)[2]
        if math.hypot(right, down) < _LEAST_SLANT:
            return cls()
        return cls(round(math.atan2(-right, down) / (math.pi / 2)) % 4)

    def __bool__(self) -> bool:
        return bool(self.count)

    @property
    def back(self) -> "QuarterTurns":
        """The rotation that undoes this one."""
        return QuarterTurns(-self.count % 4)

    def size(self, width: int, height: int) -> tuple[int, int]:
        """Return the width and height that an image has once it is turned."""
        return (height, width) if self.count % 2 else (width, height)

    def pixels(self, pixels: Pixels) -> Pixels:
        """Turn an image of shape (height, width) or (height, width, channels)."""
        return np.ascontiguousarray(np.rot90(pixels, self.count)) if self else pixels

    def box(self, box: Box, width: int, height: int) -> Box:
        """Turn a box. `width` and `height` are those of the image before it is turned."""
        for _ in range(self.count):
            box, width, height = Box(box.y0, width - box.x1, box.y1, width - box.x0), height, width
        return box

    def detections(self, found: Detections, width: int, height: int) -> Detections:
        """Turn every box. `width` and `height` are those of the image before it is turned."""
        people = (replace(each, box=self.box(each.box, width, height)) for each in found.people)
        return replace(found, people=tuple(people))

    def mount(self, mount: Transform) -> Transform:
        """Return the optical frame of a camera that would have taken the turned image."""
        return mount @ Transform.planar(0, 0, self.count * math.pi / 2) if self else mount

    def lens(self, lens: Intrinsics) -> Intrinsics:
        """Return the intrinsics of a camera that would have taken the turned image."""
        for _ in range(self.count):
            distortion = lens.distortion
            if not lens.fisheye and len(distortion) > 2:
                # Only the tangential terms, p1 and p2, depend on the direction.
                k1, k2, p1, p2, *rest = (*distortion, 0.0) if len(distortion) == 3 else distortion
                distortion = k1, k2, -p2, p1, *rest
            pinhole = lens.fy, lens.fx, lens.cy, lens.width - lens.cx
            lens = Intrinsics(lens.height, lens.width, *pinhole, distortion, lens.fisheye, lens.cropped)
        return lens
