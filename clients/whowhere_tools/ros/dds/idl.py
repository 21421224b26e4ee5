"""Builds the DDS types of ROS messages. Cyclone is told their layout, but passes their bytes undecoded."""

from __future__ import annotations

from functools import cache
from typing import Any

from cyclonedds.idl import IdlStruct, make_idl_struct, types
from rosbags.interfaces import Nodetype

from whowhere_tools.ros import output_messages

# Every other primitive type has the same name in ROS and in Cyclone.
_PRIMITIVES = {"string": str, "bool": bool, "byte": types.byte, "char": types.uint8}


class Sample(IdlStruct):
    """Carries one message as CDR bytes.

    It bypasses Cyclone's own codec, which is slow because it makes a Python number of each byte of an image.
    """

    def serialize(self, *_: Any, **__: Any) -> bytes:
        return bytes(vars(self)["cdr"])

    @classmethod
    def deserialize(cls, data: bytes, *_: Any, **__: Any) -> Sample:
        sample = cls()
        vars(sample)["cdr"] = data
        return sample

    @classmethod
    def deserialize_key(cls, *_: Any, **__: Any) -> Sample:
        """Return an empty sample. Cyclone calls this when a publisher leaves. ROS messages have no key."""
        return cls()


def _dds_name(ros_type: str) -> str:
    package, _, name = ros_type.split("/")
    return f"{package}::msg::dds_::{name}_"


@cache
def sample_type(ros_type: str) -> type[Sample]:
    """Return the DDS type of a ROS type such as "sensor_msgs/msg/Image"."""
    fields = {
        name: _field_type(description) for name, description in output_messages.types().fielddefs[ros_type][1]
    }
    dds_type: Any = make_idl_struct(
        ros_type.replace("/", "_"), _dds_name(ros_type), fields, dataclassify=False, bases=(Sample,)
    )
    return dds_type  # type: ignore[no-any-return]


def _field_type(description: Any) -> Any:
    """Return Cyclone's type for a field that rosbags describes."""
    node, details = description
    if node == Nodetype.NAME:
        return sample_type(details)
    if node == Nodetype.BASE:
        return _PRIMITIVES.get(details[0]) or getattr(types, details[0])
    element, length = details
    return (
        types.array(_field_type(element), length)
        if node == Nodetype.ARRAY
        else types.sequence(_field_type(element))
    )
