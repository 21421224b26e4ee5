"""Augments labelled images by random crops and warps, mosaics and mixup. The boxes follow the pixels."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from whowhere.geometry import Floats
from whowhere.images import Pixels
from whowhere_services.detector.boxes import areas, intersection_areas

# This rounded outline in a unit box is warped in place of the box's corners. Rotating the corners would make
# the new box too wide for a body.
_OUTLINE = np.array(
    [(0.5, 0), (0.85, 0.1), (1, 0.5), (0.85, 0.9), (0.5, 1), (0.15, 0.9), (0, 0.5), (0.15, 0.1)]
)
# A person is ignored if no more than this share of their box is left inside the crop.
_MIN_VISIBLE_SHARE = 0.15
# A person is ignored if a pasted patch covers more than this share of their box.
_MAX_HIDDEN_SHARE = 0.75


class Example(NamedTuple):
    """Holds a training image and its boxes.

    `boxes` has the shape (n, 5). A row is x0, y0, x1, y1 in pixels, and then 1 for a person, or 0 for a
    region that the loss ignores.
    """

    pixels: Pixels
    boxes: Floats


class ZoomRange(NamedTuple):
    """Bounds a random zoom. At 1, an example is scaled to the area of the canvas."""

    low: float
    high: float


def random_crop(
    example: Example,
    size: tuple[int, int],
    scale: float,
    rng: np.random.Generator,
    *,
    smooth: bool,
    distort: bool = True,
) -> Example:
    """Scale the example, and return a random window of it, with this width and height. It may be mirrored.

    With `distort`, the window is also stretched, and sometimes rotated, tilted in perspective or aimed at a
    person. `smooth` interpolates between pixels. It must be false for depth, where a value between two
    surfaces would be wrong.
    """
    source, window = np.array(example.pixels.shape[1::-1]), np.array(size)
    people = example.boxes[example.boxes[:, 4] > 0, :4]
    stretch = np.exp(rng.normal(0, 0.08) * np.array([1, -1])) if distort else 1
    scales = scale * stretch * np.ones(2)
    corner = rng.random(2) * (source * scales - window)
    if distort and len(people) and rng.random() < 0.4:
        person = people[rng.integers(len(people))]
        extent = person[2:] - person[:2]
        if extent[1] > 1.8 * extent[0] and extent[1] > 0.25 * source[1] and rng.random() < 0.7:
            # Crop from the waist down, which is what a low camera sees of a person nearby.
            waist = rng.uniform(0.3, 0.6)
            scales *= min(rng.uniform(0.4, 0.95) * window[1] / ((1 - waist) * extent[1] * scales[1]), 3.0)
            corner = (person[:2] + extent * (0.5, waist)) * scales - (rng.uniform(0.1, 0.9) * window[0], 0)
        else:
            corner = (person[:2] + extent / 2) * scales - rng.uniform(0.15, 0.85, 2) * window
            spare = source * scales - window
            corner = corner.clip(np.minimum(spare, 0), np.maximum(spare, 0))
    centred = np.diag([*scales, 1.0])
    centred[:2, 2] = -corner - window / 2
    angle = rng.normal(0, 0.15) if distort and rng.random() < 0.3 else 0.0
    # The tilt imitates a camera that looks down: heads are larger than feet, and bodies lean outwards.
    tilt = rng.uniform(-0.2, 0.6) / max(size) if distort and rng.random() < 0.3 else 0.0
    cos, sin, mirror = np.cos(angle), np.sin(angle), rng.choice([-1, 1])
    warp = np.array([(mirror * cos, -sin, 0), (mirror * sin, cos, 0), (0, tilt, 1)]) @ centred
    warp[:2] += window[:, None] / 2 * warp[2]
    # OpenCV's origin is the middle of the first pixel, and the boxes' origin is its corner.
    half = np.array([(1, 0, 0.5), (0, 1, 0.5), (0, 0, 1)])
    pixels = cv2.warpPerspective(
        example.pixels,
        np.linalg.inv(half) @ warp @ half,
        size,
        flags=cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST,
        borderValue=example.pixels[::8, ::8].mean(axis=(0, 1)).reshape(-1).tolist() if smooth else 0,
    )
    return Example(pixels, _warped(example.boxes, warp, size))


def _warped(boxes: Floats, warp: Floats, size: tuple[int, int]) -> Floats:
    """Apply a 3x3 homography to the boxes. Those that leave the image are dropped, or marked as ignored."""
    outlines = boxes[:, None, :2] + _OUTLINE * (boxes[:, None, 2:4] - boxes[:, None, :2])
    moved = outlines @ warp[:, :2].T + warp[:, 2]
    points = moved[..., :2] / moved[..., 2:].clip(0.1)
    whole = np.hstack([points.min(axis=1), points.max(axis=1)])
    visible = whole.clip(0, size * 2)
    is_person = boxes[:, 4] * (areas(visible) > _MIN_VISIBLE_SHARE * areas(whole))
    return np.column_stack([visible, is_person])[areas(visible) > 0]


def paste(under: Example, over: Example, left: int, top: int) -> Example:
    """Draw `over` onto `under`, whose arrays are changed. People who become hidden are marked as ignored."""
    height, width = over.pixels.shape[:2]
    under.pixels[top : top + height, left : left + width] = over.pixels
    hidden = intersection_areas(
        under.boxes[:, :4], np.array([(left, top, left + width, top + height)], float)
    )
    under.boxes[hidden[:, 0] > _MAX_HIDDEN_SHARE * areas(under.boxes[:, :4]), 4] = 0
    return Example(under.pixels, np.vstack([under.boxes, over.boxes + np.array([left, top, left, top, 0])]))


def mixup(first: Example, second: Example, share: float) -> Example:
    """Return the weighted mean of two images, with the boxes of both. `share` is the first one's weight."""
    pixels = cv2.addWeighted(first.pixels, share, second.pixels, 1 - share, 0)
    return Example(pixels, np.vstack([first.boxes, second.boxes]))


def mosaic(
    draw: Callable[[], Example],
    size: tuple[int, int],
    zoom: ZoomRange,
    rng: np.random.Generator,
    smooth: bool = True,
) -> Example:
    """Return a crop of one example, or crops of four in a grid. Sometimes another covers a part of it.

    `draw` returns a random example, and `size` is the result's width and height.
    """
    width, height = size

    def crop(crop_width: int, crop_height: int, shrink: float) -> Example:
        example = draw()
        fit = np.sqrt(width * height / np.prod(example.pixels.shape[:2]))
        return random_crop(
            example,
            (crop_width, crop_height),
            fit * shrink * np.exp(rng.uniform(*np.log(zoom))),
            rng,
            smooth=smooth,
        )

    if rng.random() < 0.65:
        canvas = crop(width, height, 1.0)
    else:
        x, y = (rng.uniform(0.3, 0.7, 2) * size).astype(int).tolist()
        tiles = [
            (left, top, crop(right - left, bottom - top, 0.7))
            for left, right in ((0, x), (x, width))
            for top, bottom in ((0, y), (y, height))
        ]
        first_pixels = tiles[0][2].pixels
        canvas = Example(
            np.empty((height, width, *first_pixels.shape[2:]), first_pixels.dtype), np.empty((0, 5))
        )
        for left, top, tile in tiles:
            canvas = paste(canvas, tile, left, top)
    if rng.random() < 0.15:
        crop_width, crop_height = (rng.uniform((0.1, 0.25), (0.35, 0.7)) * size).astype(int).tolist()
        corner = int(rng.integers(width - crop_width)), int(rng.integers(height - crop_height))
        canvas = paste(canvas, crop(crop_width, crop_height, 0.8), *corner)
    return canvas
