"""DDS types for ROS messages. Cyclone is told their layout, but hands over their bytes undecoded."""

from __future__ import annotations

from functools import cache
from typing import Any

from cyclonedds.idl import IdlStruct, make_idl_struct, types
from rosbags.interfaces import Nodetype

from whowhere_tools.ros import output_messages

_PLAIN = {"string": str, "bool": bool, "byte": types.byte, "char": types.uint8}


class Sample(IdlStruct):
    """Cyclone's own codec makes a Python number of each byte of an image."""

    def serialize(self, *_: Any, **__: Any) -> bytes:
        return bytes(vars(self)["cdr"])

    @classmethod
    def deserialize(cls, data: bytes, *_: Any, **__: Any) -> Sample:
        sample = cls()
        vars(sample)["cdr"] = data
        return sample

    @classmethod
    def deserialize_key(cls, *_: Any, **__: Any) -> Sample:
        """Asked for when a publisher leaves. ROS messages have no key."""
        return cls()


def _dds_name(ros_type: str) -> str:
    package, _, name = ros_type.split("/")
    return f"{package}::msg::dds_::{name}_"


@cache
def sample_type(ros_type: str) -> type[Sample]:
    fields = {
        name: _field(description) for name, description in output_messages.types().fielddefs[ros_type][1]
    }
    made: Any = make_idl_struct(
        ros_type.replace("/", "_"), _dds_name(ros_type), fields, dataclassify=False, bases=(Sample,)
    )
    return made  # type: ignore[no-any-return]


def _field(description: Any) -> Any:
    node, details = description
    if node == Nodetype.NAME:
        return sample_type(details)
    if node == Nodetype.BASE:
        return _PLAIN.get(details[0]) or getattr(types, details[0])
    element, length = details
    return types.array(_field(element), length) if node == Nodetype.ARRAY else types.sequence(_field(element))
