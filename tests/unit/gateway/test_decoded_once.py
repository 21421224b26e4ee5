"""Tests that sharing a frame's pixels saves a decoding, and changes no pixel."""

import numpy as np
import pytest

from whowhere import Frame
from whowhere_services.gateway.cameras.decoded_once import DecodedOnce


@pytest.mark.parametrize(("enough", "is_shared"), [(None, True), (1000, True), (768, False), (100, False)])
def test_the_pixels_are_those_of_the_plain_frame(enough, is_shared):
    frame = Frame.color(0, np.random.default_rng(0).integers(0, 255, (48, 64, 3), "u1"))
    decoded = DecodedOnce.of(frame)
    assert (decoded.pixels() is decoded.pixels(enough)) == is_shared
    assert np.array_equal(decoded.pixels(enough), frame.pixels(enough))
