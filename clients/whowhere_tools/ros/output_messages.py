"""Converts a result into ROS 2 messages, which `whowhere ros` publishes and a replay can write to a bag."""

import hashlib
import math
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from rosbags.typesys import get_types_from_msg
from rosbags.typesys.store import Typestore

from whowhere.readings import IMAGE_FRAME
from whowhere.results import Motion, People, Person
from whowhere_tools.output.text_output import COLORS, caption
from whowhere_tools.ros.convert.codecs import Message, ros2_types

BLIND = "/whowhere/blind"
TRACKED = "/humans/persons/tracked"
KNOWN = "/humans/persons/known"
DETECTIONS = "/whowhere/detections"
MARKERS = "/whowhere/markers"
POSES = "/whowhere/poses"
OBSTACLES = "/whowhere/obstacles"
TOPICS = {
    BLIND: "std_msgs/msg/Bool",
    TRACKED: "hri_msgs/msg/IdsList",
    KNOWN: "hri_msgs/msg/IdsList",
    DETECTIONS: "vision_msgs/msg/Detection3DArray",
    MARKERS: "visualization_msgs/msg/MarkerArray",
    POSES: "geometry_msgs/msg/PoseArray",
    OBSTACLES: "sensor_msgs/msg/PointCloud2",
}
# These message types are not part of ROS itself. Their fields are as they have been since Humble.
_EXTRA_TYPES = {
    "hri_msgs/msg/IdsList": ("std_msgs/Header header", "string[] ids"),
    "vision_msgs/msg/ObjectHypothesis": ("string class_id", "float64 score"),
    "vision_msgs/msg/ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis",
        "geometry_msgs/PoseWithCovariance pose",
    ),
    "vision_msgs/msg/BoundingBox3D": ("geometry_msgs/Pose center", "geometry_msgs/Vector3 size"),
    "vision_msgs/msg/Detection3D": (
        "std_msgs/Header header",
        "ObjectHypothesisWithPose[] results",
        "BoundingBox3D bbox",
        "string id",
    ),
    "vision_msgs/msg/Detection3DArray": ("std_msgs/Header header", "Detection3D[] detections"),
}

# Every person is given this size. It is not measured.
_HEIGHT_M = 1.7
_WIDTH_M = 0.5
# Below this speed, the direction of motion is noise.
_WALKING_M_S = 0.2
# A person's obstacle is a ring of points, (32, 3) in metres from their position on the floor. It has a point
# for each 5 cm cell of a costmap that it crosses, at a height that a costmap keeps.
_RING_ANGLES = np.linspace(0, math.tau, 32, endpoint=False)
_RING = np.column_stack(
    [np.cos(_RING_ANGLES) * _WIDTH_M / 2, np.sin(_RING_ANGLES) * _WIDTH_M / 2, np.full(32, 0.5)]
)
# These are the types and the actions of visualization_msgs/Marker.
_ARROW = 0
_CYLINDER = 3
_TEXT = 9
_ADD = 0
_DELETE_ALL = 3
# This is a data type of sensor_msgs/PointField. A point has three of those: x, y and z.
_FLOAT32 = 7
_POINT_BYTES = 12


@cache
def types() -> Typestore:
    """Return ROS 2's message types, with the others that are published here."""
    store = ros2_types()
    for name, fields in _EXTRA_TYPES.items():
        store.register(get_types_from_msg("\n".join(fields), name))
    return store


def _new(name: str, *values: Any) -> Message:
    """Return a message of a type such as "std_msgs/Bool", from its fields in order."""
    return types().types[name.replace("/", "/msg/")](*values)


def encoded(message: Message) -> bytes:
    """Return a message as CDR bytes."""
    return bytes(types().serialize_cdr(message, message.__msgtype__))


def blindness(is_blind: bool) -> Message:
    """Return the message of the topic `BLIND`."""
    return _new("std_msgs/Bool", is_blind)


class Reporter:
    """Converts results into the messages of `TOPICS`."""

    def messages(self, result: People) -> Iterator[tuple[str, Message]]:
        """Yield each topic with its message, in the result's frame and under its stamp.

        A blind robot gives only `BLIND`, because an empty list would mean that nobody is there. People who
        are tracked in pixels appear only in the two lists of identifiers.
        """
        yield BLIND, blindness(result.blind)
        if result.blind:
            return
        seconds, nanoseconds = divmod(result.stamp_ns, 10**9)
        stamp = _new("builtin_interfaces/Time", min(max(seconds, 0), 2**31 - 1), nanoseconds)
        header = _new("std_msgs/Header", stamp, result.frame)
        tracked = [_identifier(person, result.stream_id) for person in result.people]
        yield TRACKED, _new("hri_msgs/IdsList", header, tracked)
        # The bridge is not told when somebody is forgotten, so it must keep no name of an absent person.
        yield KNOWN, _new("hri_msgs/IdsList", header, tracked)
        if result.frame == IMAGE_FRAME:
            return
        placed = [(person, person.track.motion) for person in result.people if person.track.motion]
        detections = [_detection(header, *each) for each in placed]
        yield DETECTIONS, _new("vision_msgs/Detection3DArray", header, detections)
        markers = [marker for each in placed for marker in _markers(header, *each)]
        yield MARKERS, _new("visualization_msgs/MarkerArray", [_marker(header, action=_DELETE_ALL), *markers])
        yield POSES, _new("geometry_msgs/PoseArray", header, [_pose(motion, 0) for _, motion in placed])
        yield OBSTACLES, _cloud(header, [motion for _, motion in placed])


def _identifier(person: Person, stream_id: str) -> str:
    """Return a person's REP 155 identifier. It becomes part of topic names, so it must be a valid ROS name.

    A name that has to be changed for that gets a hash, so that different names stay different.
    """
    if not person.name:
        return re.sub(r"\W", "", f"anonymous_{stream_id[:8]}_{person.track.number}", flags=re.ASCII)
    plain = "_".join(re.findall("[A-Za-z0-9]+", person.name))
    if plain == person.name and plain[0].isalpha() and not plain.startswith(("anonymous_", "person_")):
        return plain
    return "_".join(filter(None, ("person", plain, hashlib.sha256(person.name.encode()).hexdigest()[:8])))


def _speed(motion: Motion) -> float:
    return math.hypot(motion.vx, motion.vy)


def _pose(motion: Motion | None, height: float) -> Message:
    """Return a pose at a height in metres above a person's position, facing the way in which they walk."""
    yaw = math.atan2(motion.vy, motion.vx) if motion and _speed(motion) > _WALKING_M_S else 0.0
    point = _new("geometry_msgs/Point", *((motion.x, motion.y) if motion else (0, 0)), height)
    orientation = _new("geometry_msgs/Quaternion", 0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
    return _new("geometry_msgs/Pose", point, orientation)


def _detection(header: Message, person: Person, motion: Motion) -> Message:
    covariance = np.zeros((6, 6))
    covariance[:2, :2] = motion.covariance[:2, :2]
    pose = _new("geometry_msgs/PoseWithCovariance", _pose(motion, 0), covariance.ravel())
    scores = [("person", person.track.probability)]
    if person.name:
        scores.append((person.name, person.confidence))
    results = [
        _new("vision_msgs/ObjectHypothesisWithPose", _new("vision_msgs/ObjectHypothesis", *score), pose)
        for score in scores
    ]
    size = _new("geometry_msgs/Vector3", _WIDTH_M, _WIDTH_M, _HEIGHT_M)
    box = _new("vision_msgs/BoundingBox3D", _pose(motion, _HEIGHT_M / 2), size)
    return _new("vision_msgs/Detection3D", header, results, box, str(person.track.number))


def _markers(header: Message, person: Person, motion: Motion) -> Iterator[Message]:
    shapes = [
        ("bodies", _CYLINDER, _HEIGHT_M / 2, (_WIDTH_M, _WIDTH_M, _HEIGHT_M), ""),
        ("names", _TEXT, _HEIGHT_M + 0.2, (0, 0, 0.25), caption(person)),
    ]
    if _speed(motion) > _WALKING_M_S:
        shapes.append(("velocities", _ARROW, 0.1, (_speed(motion), 0.08, 0.08), ""))
    rgba = *(part / 255 for part in COLORS[person.identity]), 0.9 if person.track.seen else 0.4
    for group, shape, height, size, text in shapes:
        marker = _marker(header, _ADD)
        marker.ns, marker.id, marker.type, marker.text = group, person.track.number % 2**31, shape, text
        marker.pose, marker.scale = _pose(motion, height), _new("geometry_msgs/Vector3", *size)
        marker.color = _new("std_msgs/ColorRGBA", *rgba)
        yield marker


def _marker(header: Message, action: int) -> Message:
    """Return a blank marker. It lasts one second, so that nobody stays on the screen when results stop."""
    nothing = np.zeros(0, np.uint8)
    return types().types["visualization_msgs/msg/Marker"](
        header=header,
        ns="",
        id=0,
        type=0,
        action=action,
        pose=_pose(None, 0),
        scale=_new("geometry_msgs/Vector3", 1, 1, 1),
        color=_new("std_msgs/ColorRGBA", 1, 1, 1, 1),
        lifetime=_new("builtin_interfaces/Duration", 1, 0),
        frame_locked=False,
        points=[],
        colors=[],
        texture_resource="",
        texture=_new("sensor_msgs/CompressedImage", header, "", nothing),
        uv_coordinates=[],
        text="",
        mesh_resource="",
        mesh_file=_new("visualization_msgs/MeshFile", "", nothing),
        mesh_use_embedded_materials=False,
    )


def _cloud(header: Message, motions: list[Motion]) -> Message:
    """Return a point cloud with a ring around each person."""
    centres = np.reshape([(motion.x, motion.y, 0) for motion in motions], (-1, 1, 3))
    data = (centres + _RING).astype("<f4").ravel().view(np.uint8)
    fields = [_new("sensor_msgs/PointField", axis, 4 * k, _FLOAT32, 1) for k, axis in enumerate("xyz")]
    return types().types["sensor_msgs/msg/PointCloud2"](
        header=header,
        height=1,
        width=len(data) // _POINT_BYTES,
        fields=fields,
        is_bigendian=False,
        point_step=_POINT_BYTES,
        row_step=len(data),
        data=data,
        is_dense=True,
    )
