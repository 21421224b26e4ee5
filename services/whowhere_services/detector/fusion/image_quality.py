"""Whether a sensor could see a person at all. One that could not has no say against the others."""

import cv2
import numpy as np

from whowhere.geometry import Floats
from whowhere.readings import SensorKind
from whowhere_services.detector.fusion.camera_group import CameraImage
from whowhere_services.detector.networks.preprocessing import metres

_THUMBNAIL_SIZE = 64, 48
# In grey levels, between the darkest and the brightest parts, once the noise is averaged out.
_MIN_CONTRAST, _FULL_CONTRAST = 16.0, 60.0
_MIN_VALID_DEPTH_SHARE = 0.05
# The shares of the picture's height at which the colour network starts to find people, and finds most.
_MIN_HEIGHT_SHARE, _FULL_HEIGHT_SHARE = 0.1, 0.25


def _thumbnail(color: CameraImage) -> Floats:
    step = max(len(color.pixels) // (4 * _THUMBNAIL_SIZE[1]), 1)
    grey = np.ascontiguousarray(color.pixels[::step, ::step, 1])
    return cv2.resize(grey, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(float)


def is_blind(camera: CameraImage) -> bool:
    """Dark, washed out or blank; or with no readings."""
    if camera.kind is SensorKind.COLOR:
        return bool(np.ptp(_thumbnail(camera)) < _MIN_CONTRAST)
    if camera.kind is SensorKind.DEPTH:
        return bool(np.mean(metres(camera.pixels[::4, ::4]) > 0) < _MIN_VALID_DEPTH_SHARE)
    readings = camera.pixels[np.isfinite(camera.pixels)]
    return not readings.size or bool(readings.min() == readings.max())


def visibility(color: CameraImage, boxes: Floats) -> Floats:
    """From 0 to 1: how well a person in each box would show."""
    thumbnail = _thumbnail(color)
    corners = boxes * np.tile(
        np.divide(_THUMBNAIL_SIZE, (color.intrinsics.width, color.intrinsics.height)), 2
    )
    patches = (thumbnail[y0 : y1 + 1, x0 : x1 + 1] for x0, y0, x1, y1 in corners.astype(int))
    # From the darkest tenth to the brightest. np.quantile is slow on so few pixels.
    levels = (np.sort(patch, axis=None) for patch in patches)
    contrast = [each[-1 - each.size // 10] - each[each.size // 10] if each.size else 0 for each in levels]
    heights = (boxes[:, 3] - boxes[:, 1]) / color.intrinsics.height
    lighting = np.interp(contrast, [_MIN_CONTRAST, _FULL_CONTRAST], [0, 1])
    return np.asarray(lighting * np.interp(heights, [_MIN_HEIGHT_SHARE, _FULL_HEIGHT_SHARE], [0, 1]))
