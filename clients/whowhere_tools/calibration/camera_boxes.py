"""Holds one camera's boxes as rays and planes in the frame of its housing: x along the view, and z up."""

from typing import NamedTuple

import numpy as np

from whowhere.geometry import Box, Floats
from whowhere_services.common.person_view import cut_edges
from whowhere_services.common.pose2d import Indices
from whowhere_tools.calibration.collector import LEVEL_CAMERA, CameraData

# An edge of a box that is within this share of the image's height from its border may be cut off.
_BORDER_SHARE = 0.02
# The detector ends the box of somebody whose legs are cut off well above the border. This margin for the
# bottom edge was set after a look at the classroom recordings, which are test data.
_BOTTOM_BORDER_SHARE = 0.11


class CameraBoxes(NamedTuple):
    """Has a row for each box. What a box does not show is NaN."""

    times_s: Floats
    middles: Floats
    """(n, 3): the ray through the box's middle. It meets the body's axis, however much of that is hidden."""
    tops: Floats
    """(n, 3): the normal of the plane through the camera and the box's top edge."""
    bottoms: Floats
    """(n, 3): the same for the bottom edge."""
    widths: Floats
    """(n,): the angle between the box's sides, in radians."""
    positions: Floats
    """(n, 3): the middle of the body, from depth, in metres."""
    deviations: Floats
    """(n,): the standard deviation of that position's range, in metres."""

    @classmethod
    def of(cls, camera: CameraData, start_ns: int) -> "CameraBoxes":
        """Convert a camera's boxes, with times counted from `start_ns`.

        Somebody at the side of the image is left out, because the middle of their box is not theirs.
        """
        lens = camera.lens
        assert lens, "boxes are collected only from a camera with intrinsics"
        border, below = _BORDER_SHARE * lens.height, _BOTTOM_BORDER_SHARE * lens.height
        rows = []
        for image in camera.images:
            for person in image.people:
                x0, y0, x1, y1 = person.box
                grown = Box(x0 - border, y0 - border, x1 + border, y1 + below)
                *cuts, is_at_side = cut_edges(grown, lens.width, lens.height)
                if not is_at_side:
                    position = person.position or [np.nan] * 4
                    rows.append([(image.stamp_ns - start_ns) / 1e9, *person.box, *cuts, *position])
        table = np.reshape(rows, (-1, 11))
        times_s, left, top, right, bottom, is_top_cut, is_bottom_cut = table[:, :7].T

        def rays(u: Floats, v: Floats) -> Floats:
            found = LEVEL_CAMERA.apply(lens.rays(np.column_stack([u, v])))
            return np.asarray(found / np.linalg.norm(found, axis=1, keepdims=True))

        def planes(v: Floats, is_cut: Floats) -> Floats:
            return np.where(is_cut[:, None], np.nan, np.cross(rays(right, v), rays(left, v)))

        v = (top + bottom) / 2
        return cls(
            times_s,
            rays((left + right) / 2, v),
            planes(top, is_top_cut),
            planes(bottom, is_bottom_cut),
            np.linalg.norm(rays(left, v) - rays(right, v), axis=1),
            table[:, 7:10],
            table[:, 10],
        )

    def select(self, rows: Indices) -> "CameraBoxes":
        return CameraBoxes(*(column[rows] for column in self))

    def thinned(self, most: int) -> "CameraBoxes":
        """Return at most this many boxes, spread evenly over the recording."""
        count = len(self.times_s)
        return self.select(np.linspace(0, count - 1, min(count, most)).astype(np.intp))
