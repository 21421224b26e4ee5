"""Estimates how an uncalibrated camera has moved, from the optical flow of the background."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from whowhere.geometry import Box
from whowhere.images import Pixels
from whowhere.tracker import ImageMotion

# The flow is found in an image whose longer side has at most this many pixels. The lengths below refer to it.
_WORKING_SIDE_PX = 320
_MOST_CORNERS = 100
# A corner must be this share as strong as the strongest, and this far from any stronger one.
_CORNER_QUALITY = 0.01
_CORNER_SPACING_PX = 8
_FLOW_WINDOW_PX = 15
# A corner that is further than this from where the motion puts it is an outlier.
_INLIER_PX = 1.5
# With fewer inliers than this, as before a blank wall or after a cut, the motion is not known.
_FEWEST_INLIERS = 8
# No camera zooms by more than this between two frames, so a larger change is a wrong match.
_LARGEST_ZOOM = 1.5


class CameraMotionEstimator:
    """Follows corners with Lucas-Kanade optical flow, and fits a similarity transform to them by RANSAC."""

    def __init__(self) -> None:
        self._last: Pixels | None = None
        self._last_corners: cv2.typing.MatLike | None = None

    def update(self, image: Pixels, size: tuple[int, int], people: Sequence[Box]) -> ImageMotion | None:
        """Return the motion since the last grey image, or None if it cannot be told.

        The image may be a small copy of a frame of this width and height. The motion is in that frame's
        pixels, and so are the `people`, who are left out of the background.
        """
        width, height = size
        scale = min(_WORKING_SIDE_PX / max(width, height), 1)
        grey = cv2.resize(image, (max(round(width * scale), 1), max(round(height * scale), 1)))
        motion = self._motion_to(grey, scale)
        background = np.full(grey.shape, 255, np.uint8)
        for x0, y0, x1, y1 in (np.reshape(people, (-1, 4)) * scale).clip(0).astype(int):
            background[y0:y1, x0:x1] = 0
        self._last = grey
        self._last_corners = cv2.goodFeaturesToTrack(
            grey, _MOST_CORNERS, _CORNER_QUALITY, _CORNER_SPACING_PX, mask=background
        )
        return motion

    def _motion_to(self, grey: Pixels, scale: float) -> ImageMotion | None:
        last, corners = self._last, self._last_corners
        if last is None or corners is None or last.shape != grey.shape:
            return None
        window = _FLOW_WINDOW_PX, _FLOW_WINDOW_PX
        moved, status, _ = cv2.calcOpticalFlowPyrLK(last, grey, corners, corners.copy(), winSize=window)
        followed = status[:, 0] == 1
        if followed.sum() < _FEWEST_INLIERS:
            return None
        matrix, inliers = cv2.estimateAffinePartial2D(
            corners[followed], moved[followed], ransacReprojThreshold=_INLIER_PX
        )
        if matrix is None or inliers.sum() < _FEWEST_INLIERS:
            return None
        (cos, _, x), (sin, _, y) = matrix.tolist()
        zoom = math.hypot(cos, sin)
        if not 1 / _LARGEST_ZOOM < zoom < _LARGEST_ZOOM:
            return None
        return ImageMotion(zoom, math.atan2(sin, cos), x / scale, y / scale)
