"""Prepares crops for the default descriptor's network."""

import cv2
import numpy as np

from whowhere.images import Rgb

# The network's input has this size, in pixels.
WIDTH, HEIGHT = 64, 128
# The parts are the head, the chest, the belly, the thighs and the shins.
PARTS = 5
# Each part is described by this many principal components.
COMPONENTS = 128

# A channel counts as spanning at least this many levels, which limits the stretch of a crop of one colour.
_MIN_SPAN = 80


def resized(crop: Rgb, width: int = WIDTH, height: int = HEIGHT) -> Rgb:
    interpolation = cv2.INTER_AREA if crop.shape[0] > height else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(crop, (width, height), interpolation=interpolation))


def stretch_contrast(crop: Rgb) -> Rgb:
    """Stretch each channel from its 2nd and 98th percentiles to the levels 10 and 245.

    This removes most of a camera's colour cast and haze.
    """
    values = np.sort(crop[::4, ::4].reshape(-1, 3), axis=0, kind="stable").astype(np.float32)
    low, high = values[len(values) // 50], values[-len(values) // 50]
    table = 10 + (np.arange(256)[:, None] - low) * 235 / np.maximum(high - low, _MIN_SPAN)
    return np.asarray(cv2.LUT(crop, table.clip(0, 255).astype(np.uint8)[None]))


def network_inputs(crop: Rgb) -> Rgb:
    """Return the two images that describe a crop, with shape (2, HEIGHT, WIDTH, 3).

    The first is the crop as it is. The second is mirrored, and has its contrast stretched.
    """
    plain = resized(crop)
    return np.stack([plain, cv2.flip(stretch_contrast(plain), 1)])
