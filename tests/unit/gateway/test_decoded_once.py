"""Tests that the steps which work on one frame share one decoding."""

import numpy as np

from whowhere import Frame
from whowhere_services.gateway.cameras.decoded_once import DecodedOnce


def test_every_step_gets_the_same_full_pixels():
    frame = Frame.color(0, np.random.default_rng(0).integers(0, 255, (48, 64, 3), "u1"))
    decoded = DecodedOnce.of(frame)
    assert decoded.pixels(100) is decoded.pixels()
    assert np.array_equal(decoded.pixels(), frame.pixels())
