"""Crops as the default descriptor's network takes them."""

import cv2
import numpy as np

from whowhere.images import Rgb

WIDTH, HEIGHT = 64, 128
# Head, chest, belly, thighs and shins.
PARTS = 5
# For each part.
COMPONENTS = 128

# A crop of nearly one colour keeps it.
_MIN_SPAN = 80


def resized(crop: Rgb) -> Rgb:
    how = cv2.INTER_AREA if crop.shape[0] > HEIGHT else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(crop, (WIDTH, HEIGHT), interpolation=how))


def stretch_contrast(crop: Rgb) -> Rgb:
    """Each channel stretched from dark to light, which takes out most of a camera's cast and haze."""
    values = np.sort(crop[::4, ::4].reshape(-1, 3), axis=0, kind="stable").astype(np.float32)
    low, high = values[len(values) // 50], values[-len(values) // 50]
    table = 10 + (np.arange(256)[:, None] - low) * 235 / np.maximum(high - low, _MIN_SPAN)
    return np.asarray(cv2.LUT(crop, table.clip(0, 255).astype(np.uint8)[None]))


def network_inputs(crop: Rgb) -> Rgb:
    """The two images whose mean describes a crop: as it is, and levelled and mirrored."""
    plain = resized(crop)
    return np.stack([plain, cv2.flip(stretch_contrast(plain), 1)])
