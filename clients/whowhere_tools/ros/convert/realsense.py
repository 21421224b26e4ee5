"""What bags from RealSense's own recorder say in their own way: frames, extrinsics and depth units."""

import re
from collections.abc import Iterator, Mapping

from whowhere.geometry import Transform
from whowhere_tools.ros.convert import messages
from whowhere_tools.ros.convert.codecs import RosMessage

_SENSOR = r"/device_\d+/sensor_\d+"


def is_needed(topic: str) -> bool:
    return bool(re.fullmatch(_SENSOR + r"/(\w+/tf/\d+|option/Depth Units/value)", topic))


def frame_of(topic: str) -> str | None:
    """Its images all claim the frame "0", so each stream's name serves instead."""
    match = re.match(_SENSOR + r"/\w+(?=/(image|info|tf)/)", topic)
    return match[0].lstrip("/") if match else None


def edges(first: Mapping[str, RosMessage]) -> Iterator[tuple[str, str, Transform]]:
    """Each stream's message carries points from its device's reference stream to it."""
    for topic, _, message in first.values():
        if (frame := frame_of(topic)) and is_needed(topic):
            reference = f"{frame.split('/')[0]}/reference_{topic.rpartition('/')[2]}"
            yield reference, frame, messages.transform(message.translation, message.rotation).inverse()


def metres_per_count(topic: str, first: Mapping[str, RosMessage]) -> float | None:
    sensor = re.match(_SENSOR, topic)
    units = first.get(f"{sensor[0]}/option/Depth Units/value") if sensor else None
    return float(units.message.data) if units else None
