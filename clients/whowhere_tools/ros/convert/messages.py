"""Converts the fields of decoded ROS messages into the SDK's values."""

import math

import numpy as np

from whowhere.geometry import Transform
from whowhere.lens import Intrinsics
from whowhere.readings import Scan
from whowhere_tools.ros.convert.camera_info import CameraInfo, Region
from whowhere_tools.ros.convert.codecs import Message


def stamp_ns(message: Message) -> int:
    """Return the stamp in a message's header, which is on its publisher's clock."""
    stamp = message.header.stamp
    return int(stamp.sec * 10**9 + stamp.nanosec)


def plain_frame_id(text: str) -> str:
    """Return a frame_id without the leading slash that ROS 1 allows, and that means nothing."""
    return text.lstrip("/")


def encoding(message: Message) -> str:
    """Return an image's encoding in lower case.

    For a compressed image, that is the encoding before compression if the message shows it, and otherwise
    the file format.
    """
    if hasattr(message, "encoding"):
        return str(message.encoding).lower()
    start = message.data[:26].tobytes()
    # Bytes 24 and 25 of a PNG are its bit depth and colour type. 16 and 0 mean 16-bit grey.
    if start.startswith(b"\x89PNG") and start[24:] == b"\x10\x00":
        return "mono16"
    return str(message.format).split(";")[0].strip().lower()


def transform(position: Message, rotation: Message) -> Transform:
    """Return the transform of a `Point` or a `Vector3`, in metres, and a `Quaternion`."""
    return Transform(position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w)


def scan(message: Message, stamp_ns: int, sensor: str) -> Scan:
    """Convert a `LaserScan` or a `MultiEchoLaserScan`."""
    ranges = message.ranges
    if isinstance(ranges, list):
        # Each beam has several echoes, and the first is from the nearest object.
        ranges = np.array([beam.echoes[0] if len(beam.echoes) else math.inf for beam in ranges], np.float32)
    angles = message.angle_min, message.angle_max, message.angle_increment
    return Scan(
        stamp_ns, ranges, *angles, message.range_min, message.range_max, sensor, message.time_increment
    )


def intrinsics(message: Message, *, rectified: bool) -> Intrinsics | None:
    """Return the intrinsics that a `CameraInfo` gives for raw or rectified images, if it is calibrated."""
    # ROS 1 spells these fields in capitals.
    k, d, p = (getattr(message, name if hasattr(message, name) else name.upper()).tolist() for name in "kdp")
    roi = message.roi
    region = Region(roi.x_offset, roi.y_offset, roi.width, roi.height, roi.do_rectify)
    binning = message.binning_x, message.binning_y
    info = CameraInfo(message.width, message.height, k, d, p, message.distortion_model, binning, region)
    return info.intrinsics(rectified=rectified)
