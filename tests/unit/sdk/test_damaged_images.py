"""Tests that a damaged image is either decoded or refused with a clear error."""

import copy
import io
from contextlib import suppress

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.helpers import dressed
from support.strange_input import damaged, make_strange
from whowhere import Frame, InvalidInputError
from whowhere.images import Image
from whowhere.v1 import sensors_pb2

PIXELS = dressed((40, 170, 70), (70, 80, 100))


def encoded(kind):
    PIL.Image.fromarray(PIXELS).save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp", "bmp", "tiff"])
@given(data=st.data())
def test_a_damaged_image_file_is_decoded_or_refused(kind, data):
    with suppress(InvalidInputError):
        assert Image(sensors_pb2.Image(file=data.draw(damaged(encoded(kind))))).rgb().shape[2] == 3


@pytest.mark.parametrize(
    "frame",
    [
        Frame.depth(0, np.full((6, 8), 1500, "u2")),
        Frame.depth(0, np.ones((6, 8), "f4")),
        Frame.thermal(0, np.ones((6, 8), "u1")),
    ],
)
@given(data=st.data())
def test_a_strange_array_is_decoded_or_refused(frame, data):
    message = copy.deepcopy(frame.to_proto())
    make_strange(message.image.array, data.draw)
    with suppress(InvalidInputError):
        assert Frame.from_proto(message).pixels().size == 48
