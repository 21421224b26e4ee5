"""ROS messages from their bytes, for bags and for a live robot alike."""

from functools import cache
from typing import Any, NamedTuple

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from whowhere.errors import InvalidInputError

# rosbags builds message classes at run time.
Message = Any

TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")


class RosMessage(NamedTuple):
    """`arrived_ns` is on the clock of the computer that recorded or received it."""

    topic: str
    arrived_ns: int
    message: Message


@cache
def ros2_types() -> Typestore:
    """The sensors' messages are the same in every release, and old bags carry no definitions."""
    return get_typestore(Stores.ROS2_HUMBLE)


@cache
def ros1_types() -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC)
    for name in TF:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


def decoded(data: bytes, type_name: str, encoding: str = "cdr") -> Message:
    if encoding not in ("cdr", "ros1"):
        raise InvalidInputError(f"its messages are in {encoding}, not in CDR or ROS 1's form")
    try:
        if encoding == "cdr":
            return ros2_types().deserialize_cdr(data, type_name)
        # Unlike `deserialize_ros1`, this lets a vendor's message have more fields at its end.
        definition = ros1_types().get_msgdef(type_name)
        return definition.deserialize_ros1(data, 0, definition.cls, ros1_types())[0]
    except Exception:
        raise InvalidInputError("the message is damaged") from None
