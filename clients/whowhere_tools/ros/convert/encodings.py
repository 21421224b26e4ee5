"""The pixels of ROS image messages, raw and compressed."""

import struct

import cv2
import numpy as np

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.images import Image, Pixels
from whowhere.readings import SensorKind
from whowhere_tools.ros.convert.codecs import Message
from whowhere_tools.ros.convert.messages import encoding

_BAYER = {
    "rggb": cv2.COLOR_BayerRGGB2RGB,
    "bggr": cv2.COLOR_BayerBGGR2RGB,
    "gbrg": cv2.COLOR_BayerGBRG2RGB,
    "grbg": cv2.COLOR_BayerGRBG2RGB,
}
_ORDERS = {"rgb": None, "bgr": cv2.COLOR_BGR2RGB, "rgba": cv2.COLOR_RGBA2RGB, "bgra": cv2.COLOR_BGRA2RGB}
# Element type, channels, and OpenCV's conversion to RGB.
_RAW: dict[str, tuple[str, int, int | None]] = {
    **{
        f"{order}{8 * size}": (f"u{size}", len(order), code)
        for order, code in _ORDERS.items()
        for size in (1, 2)
    },
    **{
        f"bayer_{order}{8 * size}": (f"u{size}", 1, code) for order, code in _BAYER.items() for size in (1, 2)
    },
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    "nv12": ("u1", 1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": ("u1", 1, cv2.COLOR_YUV2RGB_NV21),
    "8uc3": ("u1", 3, cv2.COLOR_BGR2RGB),
    "8uc4": ("u1", 4, cv2.COLOR_BGRA2RGB),
    **dict.fromkeys(("mono8", "8uc1"), ("u1", 1, None)),
    **dict.fromkeys(("mono16", "16uc1"), ("u2", 1, None)),
    "32fc1": ("f4", 1, None),
    "64fc1": ("f8", 1, None),
}
# compressed_depth_image_transport puts a format code and two quantisation constants before its picture.
_DEPTH_HEADER = struct.Struct("<iff")
_RVL_SIZE = struct.Struct("<II")


def image(message: Message, kind: SensorKind) -> Image:
    """A compressed picture passes through undecoded wherever it can."""
    name = encoding(message)
    if hasattr(message, "encoding"):
        pixels = _raw(message, name)
    elif "compressedDepth" in message.format:
        return _compressed_depth(message, name)
    else:
        file = Image.from_file_bytes(message.data.tobytes())
        if not (name.startswith("bayer") and name in _RAW) or (pixels := file.pixels()).ndim == 3:
            return file
        pixels = _converted(pixels, name)
    if kind is SensorKind.COLOR:
        return Image.jpeg((pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels)
    if pixels.ndim == 3 and (pixels == pixels[..., :1]).all():
        pixels = pixels[..., 0]
    return Image.lossless(pixels.astype(np.float32) if pixels.dtype == np.float64 else pixels)


def _raw(message: Message, name: str) -> Pixels:
    if name not in _RAW:
        raise InvalidInputError(f"the encoding {message.encoding!r} is none of {', '.join(_RAW)}")
    element, channels, _ = _RAW[name]
    dtype = np.dtype((">" if message.is_bigendian else "<") + element)
    # A plane of colour, half as high, follows the plane of brightness.
    height = message.height * 3 // 2 if name.startswith("nv") else message.height
    # Drivers often get `step` wrong, so it counts only where it agrees with the data.
    row_bytes = message.width * channels * dtype.itemsize
    step = message.step if len(message.data) == height * message.step else row_bytes
    if not 0 < row_bytes <= step or not 0 < len(message.data) == height * step:
        raise InvalidInputError(
            f"{len(message.data)} bytes are not {message.width}x{message.height} of {message.encoding}"
        )
    rows = np.ascontiguousarray(message.data.reshape(height, step)[:, :row_bytes]).view(dtype)
    shape = (height, message.width, channels) if channels > 1 else (height, message.width)
    return _converted(rows.astype(element, copy=False).reshape(shape), name)


def _converted(pixels: Pixels, name: str) -> Pixels:
    code = _RAW[name][2]
    try:
        return pixels if code is None else cv2.cvtColor(pixels, code)
    except cv2.error:
        raise InvalidInputError(f"{name} cannot be {pixels.shape[1]}x{pixels.shape[0]} pixels") from None


def _compressed_depth(message: Message, name: str) -> Image:
    data = message.data.tobytes()
    if len(data) < _DEPTH_HEADER.size + _RVL_SIZE.size:
        raise InvalidInputError(f"{len(data)} bytes are no compressedDepth picture")
    body = data[_DEPTH_HEADER.size :]
    packed = Image.lossless(_rvl(body)) if "rvl" in message.format else Image.from_file_bytes(body)
    if name != "32fc1":
        return packed
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    inverse = packed.pixels().astype(np.float32)
    with np.errstate(all="ignore"):
        return Image.lossless(np.where(inverse > 0, scale / (inverse - offset), np.float32("nan")))


def _rvl(data: bytes) -> Pixels:
    """Wilson's RVL: by turns a count of zeros, a count of other pixels, and their zigzag steps."""
    width, height = _RVL_SIZE.unpack_from(data)
    limits.at_most(limits.IMAGE_PIXELS, width * height, "pixels in an image")
    numbers = _rvl_numbers(data[_RVL_SIZE.size :])
    runs: list[int] = []
    is_step, position, left = np.ones(len(numbers), bool), 0, width * height
    while left > 0 and position + 2 <= len(numbers):
        zeros, others = numbers[position : position + 2].tolist()
        is_step[position : position + 2] = False
        runs += zeros, others
        position, left = position + 2 + others, left - zeros - others
    if left or position > len(numbers) or not runs:
        raise InvalidInputError(f"the RVL data does not make {width}x{height} pixels")
    steps = numbers[:position][is_step[:position]]
    pixels = np.zeros(width * height, np.uint16)
    pixels[np.repeat(np.arange(len(runs)) % 2 == 1, runs)] = np.cumsum((steps >> 1) ^ -(steps & 1))
    return pixels.reshape(height, width)


def _rvl_numbers(data: bytes) -> Pixels:
    """Nibbles fill little-endian words from the top. Each has 3 bits, lowest first, and a flag for more."""
    octets = np.frombuffer(data, "<u4", len(data) // 4).byteswap().view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    numbers, longer = nibbles[ends].astype(np.int64), np.flatnonzero(lengths > 1)
    for back in range(1, 11):
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
        longer = longer[lengths[longer] > back + 1]
    return numbers
