"""ROS messages, as rosbags decodes them, turned into the SDK's values."""

import math

import numpy as np

from whowhere.geometry import Transform
from whowhere.lens import Intrinsics
from whowhere.readings import Scan
from whowhere_tools.ros.convert.camera_info import CameraInfo, Region
from whowhere_tools.ros.convert.codecs import Message


def stamp_ns(message: Message) -> int:
    stamp = message.header.stamp
    return int(stamp.sec * 10**9 + stamp.nanosec)


def frame_name(text: str) -> str:
    """ROS 1 allows a leading slash, which means nothing."""
    return text.lstrip("/")


def encoding(message: Message) -> str:
    """Of a raw image, or of a compressed one before it was compressed, where that shows. In lower case."""
    if hasattr(message, "encoding"):
        return str(message.encoding).lower()
    start = message.data[:26].tobytes()
    # Bytes 24 and 25 of a PNG are its bit depth and colour type.
    if start.startswith(b"\x89PNG") and start[24:] == b"\x10\x00":
        return "mono16"
    return str(message.format).split(";")[0].strip().lower()


def transform(position: Message, rotation: Message) -> Transform:
    return Transform(position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w)


def scan(message: Message, stamp_ns: int, sensor: str) -> Scan:
    ranges = message.ranges
    if isinstance(ranges, list):
        # Of a beam's echoes, the first is from the nearest thing.
        ranges = np.array([beam.echoes[0] if len(beam.echoes) else math.inf for beam in ranges], np.float32)
    angles = message.angle_min, message.angle_max, message.angle_increment
    return Scan(
        stamp_ns, ranges, *angles, message.range_min, message.range_max, sensor, message.time_increment
    )


def intrinsics(message: Message, *, rectified: bool) -> Intrinsics | None:
    # ROS 1 spells these fields in capitals.
    k, d, p = (getattr(message, name if hasattr(message, name) else name.upper()).tolist() for name in "kdp")
    roi = message.roi
    region = Region(roi.x_offset, roi.y_offset, roi.width, roi.height, roi.do_rectify)
    binning = message.binning_x, message.binning_y
    info = CameraInfo(message.width, message.height, k, d, p, message.distortion_model, binning, region)
    return info.intrinsics(rectified=rectified)
