"""Each sensor's pixels as the three-channel picture that the one network reads."""

import math

import cv2
import numpy as np

from whowhere.images import Pixels, Rgb
from whowhere.readings import SensorKind

COLOR_PIXELS = 320 * 256
DEPTH_PIXELS = 224 * 160
THERMOPILE_SIDE = 128
_MAX_THERMAL_PIXELS = 640 * 480
_SIDE_MULTIPLE, _MAX_SIDE = 32, 2048
_NEAREST_M, _FARTHEST_M = 0.2, 12.0
# An empty room's noise is not stretched to the contrast of a body.
_MIN_SPAN_CELSIUS = 3.0


def metres(depth: Pixels) -> Pixels:
    """float32, with 0 for no reading."""
    values = depth / np.float32(1000) if depth.dtype == np.uint16 else depth
    # 65.535 m is what a saturated uint16 says.
    return np.where((values > 0) & (values < 65), values, np.float32(0))


def input_size(
    kind: SensorKind, width: int, height: int, color_pixels: int = COLOR_PIXELS
) -> tuple[int, int]:
    """Nearly the image's shape, in whole cells of the network's coarsest layer."""
    area = width * height
    pixels = {
        SensorKind.COLOR: color_pixels,
        SensorKind.DEPTH: DEPTH_PIXELS,
        SensorKind.THERMAL: max(
            THERMOPILE_SIDE**2, min(4 * area, COLOR_PIXELS), min(area, _MAX_THERMAL_PIXELS)
        ),
    }[kind]
    scale = math.sqrt(pixels / area)

    def rounded(side: int) -> int:
        return min(max(round(side * scale / _SIDE_MULTIPLE), 1) * _SIDE_MULTIPLE, _MAX_SIDE)

    return rounded(width), rounded(height)


def resized(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Averaging costs several times more, so it is kept for where interpolating would skip pixels."""
    would_skip_pixels = pixels.shape[1] > 2 * size[0]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if would_skip_pixels else cv2.INTER_LINEAR)


def rendered(kind: SensorKind, pixels: Pixels, size: tuple[int, int]) -> Rgb:
    if kind is SensorKind.DEPTH:
        return _depth_channels(metres(cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST_EXACT)))
    return resized(pixels, size) if kind is SensorKind.COLOR else _thermal_channels(pixels, size)


def _depth_channels(depth: Pixels) -> Rgb:
    """Nearness, and how far each point stands out from its close and its wider surroundings."""
    valid = (depth > 0).astype(np.float32)
    log_depth = np.log(depth.clip(_NEAREST_M, _FARTHEST_M) / _NEAREST_M) * valid
    channels = [1 - 0.85 * log_depth / math.log(_FARTHEST_M / _NEAREST_M)]
    for window, gain in ((7, 40), (31, 8)):
        local_mean = cv2.blur(log_depth, (window, window)) / cv2.blur(valid, (window, window)).clip(1e-3)
        channels.append(0.55 + 0.45 * np.tanh(gain * (local_mean - log_depth)))
    return np.asarray(cv2.merge([255 * valid * channel for channel in channels]), np.uint8)


def _thermal_channels(heat: Pixels, size: tuple[int, int]) -> Rgb:
    """The frame's own range, and the difference from the room, which a hot radiator cannot flatten.

    Blue stays empty, which tells the network that this is heat.
    """
    values = heat.astype(np.float32)
    # Dead pixels, and those past any surface's temperature or any counter's range.
    is_valid = np.abs(values) < 1e6
    if not is_valid.any():
        return np.zeros((size[1], size[0], 3), np.uint8)
    sample = values[is_valid][:: max(values.size // 5000, 1) | 1]
    low, ambient, high = np.percentile(sample, [0.5, 50, 99.9]).tolist()
    span = max(high - low, _MIN_SPAN_CELSIUS if heat.dtype == np.float32 else 1.0)
    spread = max(float(np.median(np.abs(sample - ambient))), 0.03 * span)
    values = resized(np.where(is_valid, values, np.float32(ambient)), size)
    level = ((values - low) / span).clip(0, 1)
    warmth = 0.5 + np.arctan((values - ambient) / (3 * spread)) / math.pi
    return np.asarray(255 * cv2.merge([level, warmth, np.zeros_like(level)]), np.uint8)
