"""Judges whether a camera could have seen a person. If it could not, its missing box is no evidence."""

import cv2
import numpy as np

from whowhere.geometry import Floats
from whowhere.readings import SensorKind
from whowhere_services.detector.fusion.camera_group import CameraImage
from whowhere_services.detector.networks.preprocessing import depth_in_metres

# Contrast is measured on a copy of this width and height, in pixels.
_THUMBNAIL_SIZE = 64, 48
# Below this contrast, in grey levels, a colour image is blind, and a box has the visibility 0.
_MIN_CONTRAST = 16.0
# From this contrast on, in grey levels, a box counts as fully lit.
_FULL_CONTRAST = 60.0
# A depth image is blind if less than this share of its pixels have a reading.
_MIN_VALID_DEPTH_SHARE = 0.05
# The colour network starts to find people when they are this share of the image's height.
_MIN_HEIGHT_SHARE = 0.1
# It finds most people who are at least this share of the image's height.
_FULL_HEIGHT_SHARE = 0.25


def _thumbnail(color: CameraImage) -> Floats:
    """Return a small copy of the green channel, which stands for brightness. Averaging removes the noise."""
    step = max(len(color.pixels) // (4 * _THUMBNAIL_SIZE[1]), 1)
    grey = np.ascontiguousarray(color.pixels[::step, ::step, 1])
    return cv2.resize(grey, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(float)


def is_blind(camera: CameraImage) -> bool:
    """Return whether the image shows nothing: it is dark, overexposed or blank, or has no readings."""
    if camera.kind is SensorKind.COLOR:
        return bool(np.ptp(_thumbnail(camera)) < _MIN_CONTRAST)
    if camera.kind is SensorKind.DEPTH:
        return bool(np.mean(depth_in_metres(camera.pixels[::4, ::4]) > 0) < _MIN_VALID_DEPTH_SHARE)
    readings = camera.pixels[np.isfinite(camera.pixels)]
    return not readings.size or bool(readings.min() == readings.max())


def visibility(color: CameraImage, boxes: Floats) -> Floats:
    """Return how well the colour camera would show a person in each box, from 0 to 1, shape (n,).

    It is the product of two factors: one grows with the contrast in the box, and one with the box's height.
    """
    thumbnail = _thumbnail(color)
    corners = boxes * np.tile(
        np.divide(_THUMBNAIL_SIZE, (color.intrinsics.width, color.intrinsics.height)), 2
    )
    patches = (thumbnail[y0 : y1 + 1, x0 : x1 + 1] for x0, y0, x1, y1 in corners.astype(int))
    # The contrast is the 90th percentile less the 10th. On so few pixels, sorting is faster than np.quantile.
    levels = (np.sort(patch, axis=None) for patch in patches)
    contrast = [each[-1 - each.size // 10] - each[each.size // 10] if each.size else 0 for each in levels]
    heights = (boxes[:, 3] - boxes[:, 1]) / color.intrinsics.height
    lighting = np.interp(contrast, [_MIN_CONTRAST, _FULL_CONTRAST], [0, 1])
    return np.asarray(lighting * np.interp(heights, [_MIN_HEIGHT_SHARE, _FULL_HEIGHT_SHARE], [0, 1]))
