"""Converts ROS image messages, raw and compressed, into the SDK's images."""

import struct
from typing import NamedTuple

import cv2
import numpy as np

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.images import Image, Pixels
from whowhere.readings import SensorKind
from whowhere_tools.ros.convert.codecs import Message
from whowhere_tools.ros.convert.messages import encoding


class _Layout(NamedTuple):
    """Describes the pixels of one raw encoding."""

    dtype: str
    channels: int
    to_rgb: int | None = None
    """The code for `cv2.cvtColor`, or None if the pixels need no conversion."""


_BAYER_PATTERNS = {
    "rggb": cv2.COLOR_BayerRGGB2RGB,
    "bggr": cv2.COLOR_BayerBGGR2RGB,
    "gbrg": cv2.COLOR_BayerGBRG2RGB,
    "grbg": cv2.COLOR_BayerGRBG2RGB,
}
_CHANNEL_ORDERS = {
    "rgb": None,
    "bgr": cv2.COLOR_BGR2RGB,
    "rgba": cv2.COLOR_RGBA2RGB,
    "bgra": cv2.COLOR_BGRA2RGB,
}
_DTYPE_BY_BITS = {8: "u1", 16: "u2"}
_RAW_LAYOUTS = {
    **{
        f"{order}{bits}": _Layout(dtype, len(order), to_rgb)
        for order, to_rgb in _CHANNEL_ORDERS.items()
        for bits, dtype in _DTYPE_BY_BITS.items()
    },
    **{
        f"bayer_{pattern}{bits}": _Layout(dtype, 1, to_rgb)
        for pattern, to_rgb in _BAYER_PATTERNS.items()
        for bits, dtype in _DTYPE_BY_BITS.items()
    },
    **dict.fromkeys(("yuv422", "uyvy"), _Layout("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), _Layout("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    "nv12": _Layout("u1", 1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": _Layout("u1", 1, cv2.COLOR_YUV2RGB_NV21),
    "8uc3": _Layout("u1", 3, cv2.COLOR_BGR2RGB),
    "8uc4": _Layout("u1", 4, cv2.COLOR_BGRA2RGB),
    **dict.fromkeys(("mono8", "8uc1"), _Layout("u1", 1)),
    **dict.fromkeys(("mono16", "16uc1"), _Layout("u2", 1)),
    "32fc1": _Layout("f4", 1),
    "64fc1": _Layout("f8", 1),
}
# compressed_depth_image_transport puts a format code and two quantisation constants before its image.
_DEPTH_HEADER = struct.Struct("<iff")
# RVL data starts with the image's width and height.
_RVL_SIZE = struct.Struct("<II")


def image(message: Message, kind: SensorKind) -> Image:
    """Convert an `Image` or a `CompressedImage` from a camera of this kind.

    A compressed image passes through undecoded wherever it can. Raw colour becomes JPEG, and raw depth and
    heat are compressed without loss.
    """
    name = encoding(message)
    if hasattr(message, "encoding"):
        pixels = _raw_pixels(message, name)
    elif "compressedDepth" in message.format:
        return _compressed_depth(message, name)
    else:
        file = Image.from_file_bytes(message.data.tobytes())
        is_bayer = name.startswith("bayer") and name in _RAW_LAYOUTS
        # A Bayer image that has three channels was demosaiced before it was compressed.
        if not is_bayer or (pixels := file.pixels()).ndim == 3:
            return file
        pixels = _to_rgb(pixels, name)
    if kind is SensorKind.COLOR:
        return Image.jpeg((pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels)
    # Some drivers publish one measurement in three equal channels.
    if pixels.ndim == 3 and (pixels == pixels[..., :1]).all():
        pixels = pixels[..., 0]
    return Image.lossless(pixels.astype(np.float32) if pixels.dtype == np.float64 else pixels)


def is_readable(message: Message) -> bool:
    """Say whether an image is in a form that `image` knows. Only its header is read."""
    if hasattr(message, "encoding"):
        return encoding(message) in _RAW_LAYOUTS
    try:
        return "compressedDepth" in message.format or all(
            Image.from_file_bytes(message.data.tobytes()).size()
        )
    except InvalidInputError:
        return False


def _raw_pixels(message: Message, name: str) -> Pixels:
    """Return a raw image as (height, width) if it has one channel, and as (height, width, 3) RGB if not."""
    if name not in _RAW_LAYOUTS:
        raise InvalidInputError(f"the encoding {message.encoding!r} is none of {', '.join(_RAW_LAYOUTS)}")
    element, channels, _ = _RAW_LAYOUTS[name]
    dtype = np.dtype((">" if message.is_bigendian else "<") + element)
    # In NV12 and NV21, a chroma plane of half the height follows the luma plane.
    height = message.height * 3 // 2 if name.startswith("nv") else message.height
    # Drivers often get `step` wrong, so it is used only if it agrees with the length of the data.
    row_bytes = message.width * channels * dtype.itemsize
    step = message.step if len(message.data) == height * message.step else row_bytes
    if not 0 < row_bytes <= step or not 0 < len(message.data) == height * step:
        raise InvalidInputError(
            f"{len(message.data)} bytes are not {message.width}x{message.height} of {message.encoding}"
        )
    rows = np.ascontiguousarray(message.data.reshape(height, step)[:, :row_bytes]).view(dtype)
    shape = (height, message.width, channels) if channels > 1 else (height, message.width)
    return _to_rgb(rows.astype(element, copy=False).reshape(shape), name)


def _to_rgb(pixels: Pixels, name: str) -> Pixels:
    code = _RAW_LAYOUTS[name].to_rgb
    try:
        return pixels if code is None else cv2.cvtColor(pixels, code)
    except cv2.error:
        raise InvalidInputError(f"{name} cannot be {pixels.shape[1]}x{pixels.shape[0]} pixels") from None


def _compressed_depth(message: Message, name: str) -> Image:
    """Unpack `compressedDepth`. It holds 16-bit depth as it is, and float depth as a quantised inverse."""
    data = message.data.tobytes()
    if len(data) < _DEPTH_HEADER.size + _RVL_SIZE.size:
        raise InvalidInputError(f"{len(data)} bytes are too few for a compressedDepth image")
    body = data[_DEPTH_HEADER.size :]
    packed = Image.lossless(_decode_rvl(body)) if "rvl" in message.format else Image.from_file_bytes(body)
    if name != "32fc1":
        return packed
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    inverse = packed.pixels().astype(np.float32)
    with np.errstate(all="ignore"):
        return Image.lossless(np.where(inverse > 0, scale / (inverse - offset), np.float32("nan")))


def _decode_rvl(data: bytes) -> Pixels:
    """Decode Wilson's RVL (run-length, variable-length) depth compression into (height, width) uint16.

    The numbers come in groups: a count of zero pixels, a count of nonzero pixels, and then for each of those
    its difference from the nonzero pixel before it. The differences are zigzag-encoded.
    """
    width, height = _RVL_SIZE.unpack_from(data)
    limits.at_most(limits.IMAGE_PIXELS, width * height, "pixels in an image")
    numbers = _rvl_numbers(data[_RVL_SIZE.size :])
    run_lengths: list[int] = []
    is_delta = np.ones(len(numbers), bool)
    position, pixels_left = 0, width * height
    while pixels_left > 0 and position + 2 <= len(numbers):
        zeros, nonzeros = numbers[position : position + 2].tolist()
        is_delta[position : position + 2] = False
        run_lengths += zeros, nonzeros
        position += 2 + nonzeros
        pixels_left -= zeros + nonzeros
    if pixels_left or position > len(numbers) or not run_lengths:
        raise InvalidInputError(f"the RVL data does not make {width}x{height} pixels")
    zigzag = numbers[:position][is_delta[:position]]
    deltas = (zigzag >> 1) ^ -(zigzag & 1)
    is_nonzero = np.repeat(np.arange(len(run_lengths)) % 2 == 1, run_lengths)
    pixels = np.zeros(width * height, np.uint16)
    pixels[is_nonzero] = np.cumsum(deltas)
    return pixels.reshape(height, width)


def _rvl_numbers(data: bytes) -> Pixels:
    """Decode RVL's variable-length integers into an array of shape (count,).

    Each nibble holds 3 bits of a number, the lowest bits first. Its top bit is set if another nibble follows.
    The nibbles fill little-endian 32-bit words, from the most significant end.
    """
    octets = np.frombuffer(data, "<u4", len(data) // 4).byteswap().view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    # All numbers are built at once, from their last nibble backwards. A 32-bit number has at most 11 nibbles.
    numbers = nibbles[ends].astype(np.int64)
    longer = np.flatnonzero(lengths > 1)
    for back in range(1, 11):
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
        longer = longer[lengths[longer] > back + 1]
    return numbers
