"""ROS messages, as rosbags decodes them, turned into the SDK's values."""

import math
import struct
from typing import Any

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere.images import Image, Pixels
from whowhere.lens import Intrinsics
from whowhere.readings import Frame, Scan, SensorKind

# rosbags builds message classes at run time.
Message = Any

# Element type, channels, and which channels are red, green and blue.
_ENCODINGS: dict[str, tuple[str, int, list[int] | int]] = {
    "rgb8": ("u1", 3, [0, 1, 2]),
    "rgba8": ("u1", 4, [0, 1, 2]),
    "bgr8": ("u1", 3, [2, 1, 0]),
    "bgra8": ("u1", 4, [2, 1, 0]),
    "8UC3": ("u1", 3, [2, 1, 0]),
    "mono8": ("u1", 1, 0),
    "8UC1": ("u1", 1, 0),
    "mono16": ("u2", 1, 0),
    "16UC1": ("u2", 1, 0),
    "32FC1": ("f4", 1, 0),
}
# compressed_depth_image_transport puts a format code and two quantisation constants before its PNG.
_DEPTH_HEADER = struct.Struct("<iff")


def stamp_ns(message: Message) -> int:
    return int(message.header.stamp.sec * 10**9 + message.header.stamp.nanosec)


def frame_name(text: str) -> str:
    """ROS 1 allows a leading slash, which means nothing."""
    return text.lstrip("/")


def encoding(message: Message) -> str:
    """Of a raw image, or of a compressed one before it was compressed, where it says so."""
    return str(message.encoding if hasattr(message, "encoding") else message.format.split(";")[0].strip())


def transform(position: Message, rotation: Message) -> Transform:
    return Transform(position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w)


def scan(message: Message, sensor: str) -> Scan:
    angles = message.angle_min, message.angle_max, message.angle_increment
    return Scan(stamp_ns(message), message.ranges, *angles, message.range_min, message.range_max, sensor)


def frame(message: Message, kind: SensorKind, sensor: str) -> Frame:
    if hasattr(message, "encoding"):
        pixels = _raw_pixels(message)
        image = Image.jpeg(pixels) if kind is SensorKind.COLOR else Image.lossless(pixels)
    elif "compressedDepth" in message.format:
        image = _compressed_depth(message)
    else:
        image = Image.from_file_bytes(message.data.tobytes())
    return Frame(stamp_ns(message), image, kind, sensor)


def intrinsics(message: Message, *, rectified: bool) -> Intrinsics | None:
    """None for an uncalibrated camera, which ROS marks with a zero in K."""
    # ROS 1 spells these fields in capitals.
    k, d, p = (getattr(message, name if hasattr(message, name) else name.upper()).tolist() for name in "kdp")
    if not k[0]:
        return None
    if rectified and p[0]:
        return Intrinsics(message.width, message.height, p[0], p[5], p[2], p[6])
    model = message.distortion_model
    if any(d) and model not in (
        "plumb_bob",
        "rational_polynomial",
        "Brown Conrady",
        "equidistant",
        "fisheye",
    ):
        raise InvalidInputError(f"the lens model {model!r} is not supported")
    distortion = tuple(np.trim_zeros(d, "b"))
    fisheye = model in ("equidistant", "fisheye")
    return Intrinsics(message.width, message.height, k[0], k[4], k[2], k[5], distortion, fisheye)


def _raw_pixels(message: Message) -> Pixels:
    if message.encoding not in _ENCODINGS:
        raise InvalidInputError(f"the encoding {message.encoding!r} is none of {', '.join(_ENCODINGS)}")
    element, channels, order = _ENCODINGS[message.encoding]
    dtype = np.dtype((">" if message.is_bigendian else "<") + element)
    shape = message.height, message.width, channels
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    if not 0 < row_bytes <= message.step or len(message.data) != message.height * message.step:
        raise InvalidInputError(
            f"{len(message.data)} bytes are not {message.width}x{message.height} of {message.encoding}"
        )
    rows = message.data.reshape(message.height, message.step)[:, :row_bytes]
    return np.ascontiguousarray(rows).view(dtype).reshape(shape).take(order, axis=2)


def _compressed_depth(message: Message) -> Image:
    data = message.data.tobytes()
    if "rvl" in message.format or len(data) < _DEPTH_HEADER.size:
        raise InvalidInputError("compressedDepth is read only as PNG")
    png = Image.from_file_bytes(data[_DEPTH_HEADER.size :])
    if encoding(message) != "32FC1":
        return png
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    inverse = png.pixels().astype(np.float32)
    return Image.lossless(
        np.divide(scale, inverse - offset, out=np.full_like(inverse, np.nan), where=inverse > 0)
    )
