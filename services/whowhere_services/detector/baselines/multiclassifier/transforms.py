"""Implements the image transforms of the paper's Table 1, which are ImageMagick's operators, on 8-bit grey.

The paper gives no arguments for them. Ours are in `TRANSFORMS`, and the numbers in the functions follow from
those or from ImageMagick's own definitions. The tests compare each with ImageMagick's output.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from whowhere.images import Pixels

Grey = NDArray[np.uint8]

_REPLICATE_BORDER = cv2.BORDER_REPLICATE
_GAUSSIAN = np.outer(*[np.exp(-(np.arange(-2, 3) ** 2) / 2)] * 2)
# ImageMagick's separable blur takes three samples of the Gaussian for each pixel.
_FINE_GAUSSIAN = np.outer(*[np.exp(-((np.arange(-7, 8) / 3) ** 2) / 2).reshape(5, 3).sum(axis=1)] * 2)
_SHARPEN_KERNEL = np.pad([[2 * _GAUSSIAN.sum() + 1]], 2) - _GAUSSIAN
_ENHANCE_KERNEL = np.pad([[5, 8, 10], [8, 20, 40], [10, 40, 80]], (0, 2), "reflect")


def _filtered(grey: Grey, kernel: Pixels) -> Pixels:
    return cv2.filter2D(grey, cv2.CV_64F, kernel, borderType=_REPLICATE_BORDER)


def _averaged(grey: Grey, weights: Pixels) -> Pixels:
    return _filtered(grey, weights / weights.sum())


def _mean_of_similar(grey: Grey, weights: Pixels, is_similar: Callable[[Pixels, Pixels], Pixels]) -> Pixels:
    """Return the weighted mean of those of each pixel's 5x5 neighbours that are similar to it."""
    padded = cv2.copyMakeBorder(grey, 2, 2, 2, 2, _REPLICATE_BORDER) / 255
    around = sliding_window_view(padded, grey.shape).reshape(25, -1)
    counted = is_similar(around[12], around)
    mean = (weights.ravel() @ (around * counted)) / (weights.ravel() @ counted)
    return np.asarray(255 * mean).reshape(grey.shape)


def _despeckle(grey: Grey) -> Pixels:
    """Apply Crimmins's speckle filter: in four directions, raise pits and lower peaks, a level at a time."""
    padded = cv2.copyMakeBorder(grey, 2, 2, 1, 1, cv2.BORDER_CONSTANT).astype(np.int16)
    flat, row = padded.ravel(), padded.shape[1]
    inside = cv2.copyMakeBorder(np.ones_like(grey), 0, 0, 1, 1, cv2.BORDER_CONSTANT).ravel() > 0
    start, stop = 2 * row, flat.size - 2 * row
    pixels = flat[start:stop]
    for step in (row, 1, row + 1, row - 1):
        for offsets in ((step, -step), (-step, step)):
            for offset in offsets:
                ahead, behind = flat[start + offset : stop + offset], flat[start - offset : stop - offset]
                pixels += (ahead - pixels > 1) & inside
                pixels += (behind - pixels > 1) & (ahead > pixels) & inside
            # The peaks of an image are the pits of its negative.
            flat *= -1
    return padded[2:-2, 1:-1]


def _enhance(grey: Grey) -> Pixels:
    return _mean_of_similar(grey, _ENHANCE_KERNEL, lambda a, b: (16 - (a + b) / 2) * (a - b) ** 2 < 0.069)


def _equalize(grey: Grey) -> Pixels:
    above_black = np.cumsum(np.bincount(grey.ravel())) - np.count_nonzero(grey == 0)
    return np.asarray(255 * above_black[grey] / max(above_black[-1], 1))


def _local_threshold(grey: Grey) -> Pixels:
    return np.where(grey > _averaged(grey, np.ones((5, 5))) + 0.02 * 255, 255, 0)


def _linear_stretch(grey: Grey) -> Pixels:
    cut = math.ceil(0.02 * grey.size)
    black, white = np.sort(grey, axis=None, kind="stable")[[cut - 1, -cut]].astype(float)
    return np.asarray(255 * (grey - black) / max(white - black, 1))


@cache
def _arcs(height: int, width: int) -> tuple[Pixels, Pixels]:
    """Return the flat indices of the pixels on each pixel's arc of 10 degrees, and their weights.

    The arcs are around the middle of the image. A short arc skips some of its samples.
    """
    angle, centre = math.radians(10), complex(width - 1, height - 1) / 2
    count = int(4 * angle * math.sqrt(abs(centre)) + 2)
    y, x = np.indices((height, width))
    places = x + 1j * y - centre
    turned = centre + places * np.exp(1j * np.linspace(-angle / 2, angle / 2, count))[:, None, None]
    rows = (turned.imag + 0.5).astype(int).clip(0, height - 1)
    columns = (turned.real + 0.5).astype(int).clip(0, width - 1)
    stride = (abs(centre) / np.maximum(abs(places), 1)).astype(int).clip(1, count - 1)
    used = np.arange(count)[:, None, None] % stride == 0
    return rows * width + columns, used / used.sum(axis=0)


def _radial_blur(grey: Grey) -> Pixels:
    sources, weights = _arcs(*grey.shape)
    return np.asarray((grey.take(sources) * weights).sum(axis=0))


@cache
def _bevel(height: int, width: int) -> tuple[Pixels, Pixels]:
    """Return the share of each pixel that a raised border keeps, and the light that it adds.

    The border is 3 pixels wide, and its sides meet diagonally at the corners.
    """
    y, x = np.mgrid[:height, :width]
    inset = np.where(y < 3, y, np.where(y < height - 3, 3, height - y))
    faces = [x < inset, x >= width - inset, y < 3, y >= height - 3]
    kept = np.select(faces, [190, 190, 135, 135], 255)
    return kept / 255, (255 - kept) * np.select(faces, [1, 0, 1, 0], 0)


def _raise(grey: Grey) -> Pixels:
    kept, light = _bevel(*grey.shape)
    return np.asarray(grey * kept + light)


def _selective_blur(grey: Grey) -> Pixels:
    return _mean_of_similar(grey, _GAUSSIAN, lambda a, b: abs(a - b) < 0.1)


def _shade(grey: Grey) -> Pixels:
    azimuth, elevation = math.radians(120), math.radians(45)
    slope = np.array([[1.0, 0.0, -1.0]] * 3)
    x, y, z = _filtered(grey, slope), _filtered(grey, -slope.T), 2 * 255
    lit = (x * math.cos(azimuth) + y * math.sin(azimuth)) * math.cos(elevation) + z * math.sin(elevation)
    return np.asarray(255 * lit / np.sqrt(x * x + y * y + z * z))


def _sigmoidal(grey: Grey) -> Pixels:
    return np.asarray(127.5 * (1 + np.tanh(2.5 * (grey / 255 - 0.5)) / math.tanh(1.25)))


def _shear(grey: Grey) -> Pixels:
    # ImageMagick's origin is the first pixel's corner, and OpenCV's its centre.
    affine = np.array([[1, 0.25, -3 + 0.25 / 2], [0, 1, 0]])
    return cv2.warpAffine(grey.astype(np.float32), affine, grey.shape[::-1], borderMode=_REPLICATE_BORDER)


def _trim(grey: Grey) -> Pixels:
    """Cut from each side the lines that wholly have the shade of the corner there."""
    left, top, _, _ = cv2.boundingRect((grey != grey[0, 0]).view(np.uint8))
    x, _, width, _ = cv2.boundingRect((grey != grey[0, -1]).view(np.uint8))
    _, y, _, height = cv2.boundingRect((grey != grey[-1, 0]).view(np.uint8))
    kept = grey[top : y + height, left : x + width]
    # Every sample needs the same features, so what is left is stretched back.
    return cv2.resize(kept, grey.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) if kept.size else grey


def _unsharp(grey: Grey) -> Pixels:
    detail = grey - _averaged(grey, _FINE_GAUSSIAN)
    return np.asarray(grey + detail * (2 * abs(detail) >= 0.05 * 255))


def _wave(grey: Grey) -> Pixels:
    y, x = np.indices((grey.shape[0] + 4, grey.shape[1]), np.float32)
    rows = y - 2 - 2 * np.sin(math.tau * x / 16)
    return cv2.remap(grey.astype(np.float32), x, rows, cv2.INTER_LINEAR, borderValue=(255,))


class ImageTransform(NamedTuple):
    """Is one transform. It maps a grey image to another, which may have another size."""

    imagemagick: str
    """These options of ImageMagick's `convert` give the same image."""
    function: Callable[[Grey], Pixels]

    def __call__(self, grey: Grey) -> Grey:
        return np.asarray(np.rint(self.function(grey)).clip(0, 255), np.uint8)


ORIGINAL = "original"
# The transforms are in the paper's order, so each one's index is its number there.
TRANSFORMS = {
    ORIGINAL: ImageTransform("", lambda grey: grey),
    "convolve": ImageTransform(
        "-convolve 1,2,1,2,4,2,1,2,1", lambda grey: _averaged(grey, np.outer([1, 2, 1], [1, 2, 1]))
    ),
    "despeckle": ImageTransform("-despeckle", _despeckle),
    "edge": ImageTransform("-edge 1", lambda grey: 9.0 * grey - _filtered(grey, np.ones((3, 3)))),
    "enhance": ImageTransform("-enhance", _enhance),
    "equalize": ImageTransform("-equalize", _equalize),
    "gamma": ImageTransform("-gamma 1.6", lambda grey: 255 * (grey / 255) ** (1 / 1.6)),
    "gaussian": ImageTransform("-gaussian-blur 2x1", lambda grey: _averaged(grey, _GAUSSIAN)),
    "lat": ImageTransform("-lat 5x5+2%", _local_threshold),
    "linear-stretch": ImageTransform("-linear-stretch 2%x2%", _linear_stretch),
    "median": ImageTransform("-median 3", lambda grey: cv2.medianBlur(grey, 3)),
    "modulate": ImageTransform("-modulate 130", lambda grey: 1.3 * grey),
    "negate": ImageTransform("-negate", lambda grey: 255 - grey),
    "radial-blur": ImageTransform("-radial-blur 10", _radial_blur),
    "raise": ImageTransform("-raise 3", _raise),
    "selective-blur": ImageTransform("-selective-blur 2x1+10%", _selective_blur),
    "shade": ImageTransform("-shade 120x45", _shade),
    "sharpen": ImageTransform("-sharpen 2x1", lambda grey: _averaged(grey, _SHARPEN_KERNEL)),
    "shave": ImageTransform("-shave 2x2", lambda grey: grey[2:-2, 2:-2]),
    "sigmoidal": ImageTransform("-sigmoidal-contrast 5x50%", _sigmoidal),
    "transform": ImageTransform("-filter point -affine 1,0,0.25,1,-3,0 -transform -crop 32x24+0+0", _shear),
    "trim": ImageTransform("-trim +repage -sample 32x24!", _trim),
    "unsharp": ImageTransform("-unsharp 2x1+1+0.05", _unsharp),
    "wave": ImageTransform("-wave 2x16", _wave),
}
