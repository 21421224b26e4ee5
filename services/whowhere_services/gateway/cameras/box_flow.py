"""Follows people's boxes from one image to the next, by the median of the optical flow inside each box.

This is the Median Flow tracker of Z. Kalal, K. Mikolajczyk and J. Matas, "Forward-Backward Error: Automatic
Detection of Tracking Failures", 2010. Its values were tuned for HOTA on the videos `pets` and `adl`.
"""

from collections.abc import Mapping

import cv2
import numpy as np

from whowhere.geometry import Box, Floats
from whowhere.images import Pixels
from whowhere_services.common.pose2d import Flags

# The points that are followed lie on the head and the torso, since the legs swing and the corners of a box
# show the background. Each is given in shares of the box's width and height.
_GRID = np.array([(x, y) for y in np.linspace(0.12, 0.6, 5) for x in (0.3, 0.5, 0.7)])
# A change of size is measured between the pairs of points that are at least two rows apart.
_FIRST, _SECOND = (_GRID[:, 1] - _GRID[:, None, 1] > 0.2).nonzero()
_WINDOW_PX = 9, 9
# Lucas-Kanade stops after this many iterations, or once a step is under this many pixels.
_STOPPING_RULE = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03
# A point is trusted if the flow back to the first image ends this near to where the point began.
_MOST_FORWARD_BACKWARD_ERROR_PX = 1.0
_FEWEST_POINTS = 3
# A box's size changes by this factor at most. The measurement is noisy, so only a share of it is applied.
_LARGEST_ZOOM = 1.1
_ZOOM_GAIN = 0.6


def follow_boxes(before: Pixels, after: Pixels, boxes: Mapping[int, Box], scale: float) -> dict[int, Box]:
    """Return where the boxes are in the later of two grey images. A box that cannot be followed is left out.

    The images have one size. `scale` is that size, as a share of the size that the boxes refer to.
    """
    if not boxes:
        return {}
    corners = np.array(list(boxes.values())) * scale
    sizes = corners[:, 2:] - corners[:, :2]
    centres = corners[:, :2] + sizes / 2
    # These arrays have the shape (boxes, points, 2), and `is_trusted` has the shape (boxes, points).
    starts = (corners[:, None, :2] + _GRID * sizes[:, None]).astype(np.float32)
    ends, went_forward = _flow(before, after, starts)
    returns, went_back = _flow(after, before, ends)
    errors = np.linalg.norm(returns - starts, axis=2)
    is_trusted = went_forward & went_back & (errors < _MOST_FORWARD_BACKWARD_ERROR_PX)

    zooms = _zooms(starts, ends, is_trusted)[:, None]
    shifts = ends - centres[:, None] - zooms[:, None] * (starts - centres[:, None])
    centres += np.column_stack([_medians(shifts[..., axis], is_trusted, default=0) for axis in (0, 1)])
    moved = np.hstack([centres - zooms * sizes / 2, centres + zooms * sizes / 2]) / scale
    rows = zip(boxes, moved.tolist(), is_trusted.sum(axis=1).tolist(), strict=True)
    return {number: Box(*box) for number, box, points in rows if points >= _FEWEST_POINTS}


def _flow(source: Pixels, target: Pixels, points: Pixels) -> tuple[Pixels, Flags]:
    """Return where the points of one image are in another, and which of them were found."""
    listed = points.reshape(-1, 2)
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        source, target, listed, listed.copy(), winSize=_WINDOW_PX, criteria=_STOPPING_RULE
    )
    return moved.reshape(points.shape), status.reshape(points.shape[:2]) == 1


def _zooms(starts: Pixels, ends: Pixels, is_trusted: Flags) -> Floats:
    """Return the factor by which each box has grown, from the distances between its points."""
    old, new = (np.linalg.norm(each[:, _FIRST] - each[:, _SECOND], axis=2) for each in (starts, ends))
    ratios = _medians(new / old.clip(1e-3), is_trusted[:, _FIRST] & is_trusted[:, _SECOND], default=1)
    return np.asarray(ratios.clip(1 / _LARGEST_ZOOM, _LARGEST_ZOOM) ** _ZOOM_GAIN)


def _medians(values: Floats, is_valid: Flags, default: float) -> Floats:
    """Return the median of each row's valid values, or `default` for a row that has none.

    On such small arrays, sorting is several times faster than `np.nanmedian`.
    """
    ordered = np.sort(np.where(is_valid, values, np.inf), axis=1)
    rows, counts = np.arange(len(values)), is_valid.sum(axis=1)
    return np.where(counts, (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2, default)
