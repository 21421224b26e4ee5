"""Decodes ROS messages from their bytes, for bags and for a live robot alike."""

from functools import cache
from typing import Any, NamedTuple

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from whowhere.errors import InvalidInputError

# rosbags builds its message classes at run time, so they have no static type.
Message = Any

# The second is the name in old ROS 1 bags.
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
# REP 155 names a person's frame with this, and their identifier.
PERSON_FRAME_PREFIX = "person_"


class RosMessage(NamedTuple):
    """Holds a decoded message. `arrived_ns` is on the clock of the computer that recorded or received it."""

    topic: str
    arrived_ns: int
    message: Message


@cache
def ros2_types() -> Typestore:
    """Return ROS 2's message types, as Humble defines them.

    A bag's own definitions are not used: old bags have none, and the sensors' types are the same in every
    release.
    """
    return get_typestore(Stores.ROS2_HUMBLE)


@cache
def ros1_types() -> Typestore:
    """Return ROS 1's message types, as Noetic defines them, with those of tf."""
    store = get_typestore(Stores.ROS1_NOETIC)
    for name in TF_TYPES:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


def decoded(data: bytes, type_name: str, encoding: str = "cdr") -> Message:
    """Return the message in these bytes, or raise `InvalidInputError`. `encoding` is "cdr" or "ros1"."""
    if encoding not in ("cdr", "ros1"):
        raise InvalidInputError(f"its messages are in {encoding}, not in CDR or ROS 1's form")
    try:
        if encoding == "cdr":
            return ros2_types().deserialize_cdr(data, type_name)
        # `Typestore.deserialize_ros1` refuses bytes after the last field. Some vendors' recorders add fields
        # there, so the type's own decoder is called.
        definition = ros1_types().get_msgdef(type_name)
        return definition.deserialize_ros1(data, 0, definition.cls, ros1_types())[0]
    except Exception:
        raise InvalidInputError("the message is damaged") from None
