"""`crop` cuts a box from an image."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhere import Box, Image, InvalidInputError, crop

# Each pixel holds its own row and column.
PIXELS = np.stack([*np.indices((20, 30)), np.zeros((20, 30))], axis=-1).astype(np.uint8)


@given(st.floats(-50, 29), st.floats(-50, 19), st.floats(1, 50), st.floats(1, 50))
def test_it_gives_exactly_the_pixels_that_the_box_touches(x0, y0, past_x, past_y):
    box = Box(x0, y0, max(x0, 0) + past_x, max(y0, 0) + past_y)
    part = crop(PIXELS, box)
    assert part[:, 0, 0].tolist() == [row for row in range(20) if row + 1 > box.y0 and row < box.y1]
    assert part[0, :, 1].tolist() == [
        column for column in range(30) if column + 1 > box.x0 and column < box.x1
    ]


def test_it_takes_an_encoded_image_and_a_json_box_and_copies():
    assert crop(Image.lossless(PIXELS[..., 0]), [1, 2, 3, 5]).tolist() == [[2, 2], [3, 3], [4, 4]]
    assert not np.shares_memory(crop(PIXELS, (0, 0, 30, 20)), PIXELS)


@pytest.mark.parametrize(
    "box", [(30, 0, 40, 9), (-9, -9, -1, -1), (5, 5, 2, 9), (0, 0, math.nan, 9), (1, 2, 3)]
)
def test_a_box_that_holds_no_pixel_is_refused(box):
    with pytest.raises(InvalidInputError, match="box"):
        crop(PIXELS, box)
