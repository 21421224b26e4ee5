"""Converts each kind of camera image into the three channels of uint8 that the network reads."""

import math

import cv2
import numpy as np

from whowhere.images import Pixels, Rgb
from whowhere.readings import SensorKind

# By default a colour image is scaled to this many pixels. More finds smaller people, and takes longer.
COLOR_PIXELS = 320 * 256
# A depth image is scaled to this many pixels. The network is trained at this size.
DEPTH_PIXELS = 224 * 160
# A small thermal image is enlarged to at least the area of a square with this side, in pixels.
THERMOPILE_SIDE = 128
# A thermal image with more pixels is scaled down to this many.
_MAX_THERMAL_PIXELS = 640 * 480
# Each side of the input is a multiple of this many pixels, the stride of the network's coarsest layer.
_SIDE_MULTIPLE = 32
# No side of the input has more pixels than this, however narrow the image is.
_MAX_SIDE = 2048
# The network cannot tell apart depths that are nearer than this.
_NEAREST_M = 0.2
# The network cannot tell apart depths that are farther than this.
_FARTHEST_M = 12.0
# Black to white spans at least this many degrees, so an empty room's noise does not look like a body.
_MIN_SPAN_CELSIUS = 3.0


def depth_in_metres(depth: Pixels) -> Pixels:
    """Convert depth in uint16 millimetres or float32 metres to float32 metres, with 0 for no reading."""
    values = depth / np.float32(1000) if depth.dtype == np.uint16 else depth
    # A saturated uint16 pixel reads 65.535 m, and is no reading either.
    return np.where((values > 0) & (values < 65), values, np.float32(0))


def input_size(
    kind: SensorKind, width: int, height: int, color_pixels: int = COLOR_PIXELS
) -> tuple[int, int]:
    """Return the width and height at which the network reads an image of this kind and size.

    The aspect ratio is nearly kept, and each side is a whole number of the network's coarsest cells.
    """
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
    """Return the image at this width and height.

    Averaging by area is several times slower than linear interpolation, so it is used only where
    interpolation would skip pixels.
    """
    would_skip_pixels = pixels.shape[1] > 2 * size[0]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if would_skip_pixels else cv2.INTER_LINEAR)


def network_input(kind: SensorKind, pixels: Pixels, size: tuple[int, int]) -> Rgb:
    """Return the network's input for an image, shape (height, width, 3). `size` is the width and height."""
    if kind is SensorKind.DEPTH:
        return _depth_channels(
            depth_in_metres(cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST_EXACT))
        )
    return resized(pixels, size) if kind is SensorKind.COLOR else _thermal_channels(pixels, size)


def _depth_channels(depth: Pixels) -> Rgb:
    """Encode depth in metres as three channels, with black for no reading.

    The first is nearness, on a logarithmic scale. The other two are how far each point stands out towards the
    camera from its surroundings, in a small and in a large window.
    """
    valid = (depth > 0).astype(np.float32)
    log_depth = np.log(depth.clip(_NEAREST_M, _FARTHEST_M) / _NEAREST_M) * valid
    channels = [1 - 0.85 * log_depth / math.log(_FARTHEST_M / _NEAREST_M)]
    for window, gain in ((7, 40), (31, 8)):
        local_mean = cv2.blur(log_depth, (window, window)) / cv2.blur(valid, (window, window)).clip(1e-3)
        channels.append(0.55 + 0.45 * np.tanh(gain * (local_mean - log_depth)))
    return np.asarray(cv2.merge([255 * valid * channel for channel in channels]), np.uint8)


def _thermal_channels(heat: Pixels, size: tuple[int, int]) -> Rgb:
    """Encode a thermal image, in degrees or in counts, as three channels.

    Red is the reading, stretched over the image's own range. Green is the difference from the median, which
    is the room's temperature; unlike red, it keeps its contrast when a hot radiator is in view. Blue stays 0,
    which tells the network that the image is thermal.
    """
    values = heat.astype(np.float32)
    # This leaves out dead pixels (NaN), and values beyond any temperature or any sensor's count.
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
