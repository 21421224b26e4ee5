"""Holds one camera's boxes as rays and planes in the frame of its housing: x along the view, and z up."""

from typing import NamedTuple

import numpy as np

from whowhere.geometry import Box, Floats
from whowhere_services.common.person_view import cut_edges
from whowhere_services.common.pose2d import Indices
from whowhere_tools.calibration.collector import LEVEL_CAMERA, CameraData

# An edge of a box that is within this share of the image's height from its border may be cut off.
_BORDER_SHARE = 0.02
# The robot's own body may hide up to this share of the image's bottom. Boxes then end there, and not at feet.
_MOST_HIDDEN_SHARE = 0.2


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
    depth_gaps_s: Floats
    """(n,): how much later than the box's image that depth image is stamped."""

    @classmethod
    def of(cls, camera: CameraData, start_ns: int) -> "CameraBoxes":
        """Convert a camera's boxes, with times counted from `start_ns`.

        Somebody at the side of the image is left out, because the middle of their box is not theirs.
        """
        lens = camera.lens
        assert lens, "boxes are collected only from a camera with intrinsics"
        border = _BORDER_SHARE * lens.height
        below = 2 * border + _hidden_rows(camera, lens.height)
        rows = []
        for image in camera.images:
            for person in image.people:
                x0, y0, x1, y1 = person.box
                grown = Box(x0 - border, y0 - border, x1 + border, y1 + below)
                *cuts, is_at_side = cut_edges(grown, lens.width, lens.height)
                if not is_at_side:
                    position = person.position or [np.nan] * 4
                    time_s, gap_s = (image.stamp_ns - start_ns) / 1e9, image.depth_gap_ns / 1e9
                    rows.append([time_s, *person.box, *cuts, *position, gap_s])
        table = np.reshape(rows, (-1, 12))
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
            table[:, 11],
        )

    def select(self, rows: Indices) -> "CameraBoxes":
        return CameraBoxes(*(column[rows] for column in self))

    def thinned(self, most: int) -> "CameraBoxes":
        """Return at most this many boxes, spread evenly over the recording."""
        count = len(self.times_s)
        return self.select(np.linspace(0, count - 1, min(count, most)).astype(np.intp))


def _hidden_rows(camera: CameraData, height: int) -> float:
    """Return how many rows at the bottom of the image may be hidden, because hardly a box reaches them."""
    gaps = [height - person.box.y1 for image in camera.images for person in image.people]
    rows = float(np.quantile(gaps, 0.1)) if gaps else 0.0
    return rows if rows < _MOST_HIDDEN_SHARE * height else 0.0
