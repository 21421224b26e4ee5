"""Each of ROS's image encodings gives the right pixels."""

import io
import struct
from contextlib import suppress

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from support.bags import START, BagWriter, read, writing
from support.helpers import dressed, legs_scan
from whowhere import Frame, InvalidInputError, SensorKind
from whowhere_tools.ros.convert import encodings

SCAN = legs_scan(START, [])
CROP = dressed((200, 30, 30), (30, 30, 200))
# This is pure red in BT.601, as cameras send it.
Y, U, V = 81, 90, 240


class Unwritten(BagWriter):
    """Keeps the last message in `message`, and writes nothing."""

    def write(self, topic, ns, message):
        self.message = message


MAKER = Unwritten(None, is_ros1=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bag"


@pytest.mark.parametrize(
    ("encoding", "order"),
    [("rgb8", [0, 1, 2]), ("bgr8", [2, 1, 0]), ("bgra8", [2, 1, 0, 0]), ("rgba8", [0, 1, 2, 0])],
)
def test_raw_colour_keeps_its_colours(path, encoding, order):
    with writing(path) as bag:
        bag.image("/image", START, CROP[..., order], encoding, padding=3)
    assert read(path, Frame)[0].pixels()[30].mean(axis=0) == pytest.approx(CROP[30].mean(axis=0), abs=4)


@pytest.mark.parametrize(
    ("topic", "encoding", "dtype", "kind"),
    [
        ("/depth/image", "16UC1", ">u2", SensorKind.DEPTH),
        ("/depth/image", "32FC1", "<f4", SensorKind.DEPTH),
        ("/Depth_0/image/data", "mono16", "<u2", SensorKind.DEPTH),
        ("/thermal/image", "mono16", "<u2", SensorKind.THERMAL),
    ],
)
def test_depth_and_heat_arrive_bit_for_bit(path, topic, encoding, dtype, kind):
    pixels = np.array([[0, 300, 65000]], dtype)
    with writing(path) as bag:
        bag.scan(SCAN)
        bag.image(topic, START, pixels, encoding, padding=2)
    (frame,) = read(path, Frame)
    assert (frame.kind, frame.pixels().tolist()) == (kind, pixels.tolist())


@pytest.mark.parametrize(("encoding", "expected"), [("16UC1", [0, 3950, 1950]), ("32FC1", [np.nan, 2.5, 5])])
def test_compressed_depth_is_unpacked(path, encoding, expected):
    png = io.BytesIO()
    PIL.Image.fromarray(np.array([[0, 3950, 1950]], "u2")).save(png, "PNG")
    with writing(path) as bag:
        bag.scan(SCAN)
        data = struct.pack("<iff", 0, 10_000, -50) + png.getvalue()
        bag.compressed("/depth/compressedDepth", START, data, f"{encoding}; compressedDepth png")
    assert read(path, Frame)[0].pixels()[0] == pytest.approx(expected, nan_ok=True)


def mosaic(order):
    red = {"r": 250, "g": 0, "b": 0}
    return np.tile(np.reshape([red[letter] for letter in order], (2, 2)), (8, 8)).astype("u1")


def two_planes(first, second):
    return np.r_[np.full((16, 16), Y), np.tile([first, second], (8, 8))].astype("u1")


@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        *((name, np.tile([(U, Y), (V, Y)], (16, 8, 1)).astype("u1")) for name in ("yuv422", "uyvy")),
        *((name, np.tile([(Y, U), (Y, V)], (16, 8, 1)).astype("u1")) for name in ("yuv422_yuy2", "YUYV")),
        ("nv12", two_planes(U, V)),
        ("nv21", two_planes(V, U)),
        *((f"bayer_{order}8", mosaic(order)) for order in ("rggb", "bggr", "gbrg", "grbg")),
        ("bayer_grbg16", (mosaic("grbg").astype("u2") << 8).astype(">u2")),
        ("bgr16", np.full((16, 16, 3), (0, 0, 64_000), "u2")),
    ],
)
def test_red_is_red_in_yuv_bayer_and_16_bits(path, encoding, pixels):
    with writing(path) as bag:
        bag.image("/image", START, pixels, encoding, height=16)
    (frame,) = read(path, Frame)
    assert frame.image.size() == (16, 16)
    assert frame.pixels()[8, 8].tolist() == pytest.approx((250, 0, 0), abs=8)


def test_a_compressed_bayer_picture_gets_its_colours(path):
    with writing(path) as bag:
        png = cv2.imencode(".png", mosaic("gbrg"))[1]
        bag.compressed("/image/compressed", START, png, "bayer_gbrg8; png compressed ")
    assert read(path, Frame)[0].pixels()[8, 8].tolist() == pytest.approx((250, 0, 0), abs=8)


@pytest.mark.parametrize(("name", "kind"), [("depth", SensorKind.DEPTH), ("thermal", SensorKind.THERMAL)])
def test_a_16_bit_png_that_does_not_say_so_keeps_its_bits(path, name, kind):
    with writing(path) as bag:
        bag.compressed(
            f"/{name}/compressed", START, cv2.imencode(".png", np.array([[3, 60_000]], "u2"))[1], "png"
        )
    (frame,) = read(path, Frame)
    assert (frame.kind, frame.pixels().tolist()) == (kind, [[3, 60_000]])


def rvl(pixels):
    """Encode a depth image as RVL one pixel at a time, as the format is defined."""
    numbers, previous, rest = [], 0, pixels.ravel().tolist()
    while rest:
        zeros = next((k for k, value in enumerate(rest) if value), len(rest))
        others = next((k for k, value in enumerate(rest[zeros:]) if not value), len(rest) - zeros)
        numbers += zeros, others
        for value in rest[zeros : zeros + others]:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        rest = rest[zeros + others :]
    digits = ""
    for number in numbers:
        *lower, highest = reversed(f"{number:o}")
        digits += "".join(f"{int(digit) + 8:x}" for digit in lower) + highest
    words = [int(digits[k : k + 8].ljust(8, "0"), 16) for k in range(0, len(digits), 8)]
    return struct.pack(f"<iffII{len(words)}I", 0, 0, 0, *pixels.shape[::-1], *words)


def depth_of(data, form):
    MAKER.compressed("", START, data, form)
    return encodings.image(MAKER.message, SensorKind.DEPTH).pixels()


@given(arrays.arrays("u2", arrays.array_shapes(min_dims=2, max_dims=2, max_side=12), fill=st.just(0)))
def test_rvl_depth_arrives_bit_for_bit(pixels):
    assert depth_of(rvl(pixels), "16UC1; compressedDepth rvl").tolist() == pixels.tolist()


@given(st.binary(max_size=40), st.sampled_from(["16UC1", "32FC1"]), st.sampled_from(["rvl", "png"]))
def test_damaged_depth_decodes_or_is_refused(data, encoding, packing):
    with suppress(InvalidInputError):
        header = struct.pack("<iffII", 0, 1, 0, 3, 2)
        assert depth_of(header + data, f"{encoding}; compressedDepth {packing}").shape == (2, 3)


@given(st.sampled_from(list(encodings._RAW_LAYOUTS)), st.integers(1, 6), st.integers(1, 6), st.integers(1, 8))
def test_a_raw_image_of_any_size_decodes_or_is_refused(encoding, height, width, depth):
    MAKER.image("", START, np.ones((height, width, depth), "u1"), encoding)
    with suppress(InvalidInputError):
        assert encodings.image(MAKER.message, SensorKind.COLOR).size()[0] == width
