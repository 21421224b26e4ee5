"""Tests how images are encoded and decoded, and the limits on their size."""

import io

import numpy as np
import PIL.Image
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from support.helpers import dressed
from whowhere import Image, InvalidInputError, LimitError, limits
from whowhere.images import FILE_FORMATS, decoded_rgb

CROP = dressed((200, 30, 30), (30, 30, 200))


def saved(picture, form, **options):
    file = io.BytesIO()
    picture.save(file, form, **options)
    return file.getvalue()


@given(arrays(st.sampled_from(["u1", "<u2", ">u2", "<f4", ">f4"]), array_shapes(min_dims=2, max_dims=2)))
def test_arrays_arrive_bit_for_bit(pixels):
    arrived = Image.lossless(pixels[::-1]).pixels()[::-1]
    assert arrived.tobytes() == pixels.astype(arrived.dtype).tobytes()
    assert arrived.dtype == pixels.dtype.newbyteorder("<")


def test_a_16_bit_png_keeps_16_bits_and_is_no_colour_image():
    depth = np.array([[0, 300, 65535]], "u2")
    image = Image.from_file_bytes(saved(PIL.Image.fromarray(depth), "PNG"))
    assert image.pixels().tolist() == depth.tolist()
    with pytest.raises(InvalidInputError, match="8 bits"):
        image.rgb()


@pytest.mark.parametrize(("mode", "form"), [("RGBA", "PNG"), ("P", "PNG"), ("CMYK", "JPEG"), ("RGB", "WEBP")])
def test_other_kinds_of_picture_give_the_same_colours(mode, form):
    rgb = Image.from_file_bytes(saved(PIL.Image.fromarray(CROP).convert(mode), form)).rgb()
    assert rgb[20:44].mean(axis=(0, 1)) == pytest.approx(CROP[20:44].mean(axis=(0, 1)), abs=4)


def test_a_phone_photo_is_turned_upright():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    data = saved(PIL.Image.fromarray(np.rot90(CROP)), "PNG", exif=exif)
    assert np.array_equal(Image.from_file_bytes(data).rgb(), CROP)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("form", FILE_FORMATS)
def test_a_damaged_file_decodes_or_is_refused(form):
    whole, rng, refused = saved(PIL.Image.fromarray(CROP), form), np.random.default_rng(0), 0
    for _ in range(300):
        data = bytearray(whole[: rng.choice([len(whole), rng.integers(1, len(whole))])])
        data[rng.integers(min(len(data), 200))] = rng.integers(256)
        try:
            assert Image.from_file_bytes(bytes(data)).rgb().shape[2] == 3
        except InvalidInputError:
            refused += 1
    assert refused > 100


def test_too_many_pixels_are_refused_from_the_header():
    header = saved(PIL.Image.new("1", (8000, 5000)), "PNG")[:100]
    with pytest.raises(LimitError, match=str(limits.IMAGE_PIXELS)):
        Image.from_file_bytes(header).pixels()


def test_an_array_must_hold_just_what_it_declares():
    image = Image.lossless(CROP)
    for size in (0, CROP.size - 1, 100 * CROP.size):
        image.message.array.zstd = zstandard.compress(bytes(size))
        with pytest.raises(InvalidInputError, match="40x96"):
            image.pixels()


def test_one_call_has_a_limit_on_images():
    with pytest.raises(LimitError, match="1001 images"):
        next(decoded_rgb([Image.lossless(CROP).message] * 1001, "crop"))


@pytest.mark.parametrize(
    "pixels", [np.zeros((4, 4)), np.zeros(4, "u1"), np.zeros((4, 4, 4), "u1"), np.zeros((0, 4), "u1")]
)
@pytest.mark.parametrize("encode", [Image.lossless, Image.jpeg])
def test_an_array_that_is_no_image_is_refused(encode, pixels):
    with pytest.raises(InvalidInputError):
        encode(pixels)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("turn", [1, 3, 6, 8])
def test_the_size_in_the_header_is_that_of_the_pixels(form, turn):
    file, exif = io.BytesIO(), PIL.Image.Exif()
    exif[0x0112] = turn
    PIL.Image.new("RGB", (8, 4)).save(file, form, exif=exif)
    image = Image.from_file_bytes(file.getvalue())
    assert image.size() == image.pixels().shape[1::-1] == ((4, 8) if turn > 4 else (8, 4))
