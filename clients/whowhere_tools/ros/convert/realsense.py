"""Reads the frames, extrinsics and depth units in bags from RealSense's own recorder, which uses no tf."""

import re
from collections.abc import Iterator, Mapping

from whowhere.geometry import Transform
from whowhere_tools.ros.convert import messages
from whowhere_tools.ros.convert.codecs import RosMessage

_SENSOR_PATTERN = r"/device_\d+/sensor_\d+"


def is_needed(topic: str) -> bool:
    """Say whether a topic holds a stream's extrinsics or a sensor's depth unit."""
    return bool(re.fullmatch(_SENSOR_PATTERN + r"/(\w+/tf/\d+|option/Depth Units/value)", topic))


def frame_id_of(topic: str) -> str | None:
    """Return the name of a RealSense topic's stream. It serves as the frame_id, which is always "0" there."""
    match = re.match(_SENSOR_PATTERN + r"/\w+(?=/(image|info|tf)/)", topic)
    return match[0].lstrip("/") if match else None


def extrinsics(first_messages: Mapping[str, RosMessage]) -> Iterator[tuple[str, str, Transform]]:
    """Yield a tf edge for each stream: its device's reference frame, its own frame, and its pose.

    The recorded transform maps points from the reference stream into the stream, so the pose is its inverse.
    """
    for topic, _, message in first_messages.values():
        if (frame_id := frame_id_of(topic)) and is_needed(topic):
            device, group = frame_id.split("/")[0], topic.rpartition("/")[2]
            pose = messages.transform(message.translation, message.rotation).inverse()
            yield f"{device}/reference_{group}", frame_id, pose


def metres_per_count(topic: str, first_messages: Mapping[str, RosMessage]) -> float | None:
    """Return the unit of a topic's depth images, if the bag records it."""
    sensor = re.match(_SENSOR_PATTERN, topic)
    units = first_messages.get(f"{sensor[0]}/option/Depth Units/value") if sensor else None
    return float(units.message.data) if units else None
