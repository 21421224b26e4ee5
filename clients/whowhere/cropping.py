"""Cuts a person out of an image, to take a box from the detector to the identity service."""

import math
from collections.abc import Sequence

from whowhere.errors import InvalidInputError
from whowhere.geometry import Box
from whowhere.images import Image, Pixels


def crop(image: Image | Pixels, box: Box | Sequence[float]) -> Pixels:
    """Return a copy of the pixels that a box touches. Any part of the box outside the image is left out.

    `box` is x0, y0, x1 and y1 in pixels. An `Image` is decoded at each call, so to cut several boxes from
    one, give its `pixels()`.
    """
    pixels = image.pixels() if isinstance(image, Image) else image
    if len(box) != 4 or not all(map(math.isfinite, box)):
        raise InvalidInputError(f"a box is four finite numbers, x0, y0, x1 and y1, not {tuple(box)}")
    height, width = pixels.shape[:2]
    inside = Box(*box).intersection(Box(0, 0, width, height))
    if not inside.area:
        raise InvalidInputError(f"the box {tuple(box)} covers no pixel of an image of {width}x{height}")
    rows = slice(math.floor(inside.y0), math.ceil(inside.y1))
    return pixels[rows, math.floor(inside.x0) : math.ceil(inside.x1)].copy()
