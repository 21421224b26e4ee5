"""A result as ROS 2 messages. The bridge publishes them, and a replay writes them."""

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

BLIND, TRACKED, KNOWN = "/whowhere/blind", "/humans/persons/tracked", "/humans/persons/known"
DETECTIONS, MARKERS = "/whowhere/detections", "/whowhere/markers"
POSES, OBSTACLES = "/whowhere/poses", "/whowhere/obstacles"
TOPICS = {
    BLIND: "std_msgs/msg/Bool",
    TRACKED: "hri_msgs/msg/IdsList",
    KNOWN: "hri_msgs/msg/IdsList",
    DETECTIONS: "vision_msgs/msg/Detection3DArray",
    MARKERS: "visualization_msgs/msg/MarkerArray",
    POSES: "geometry_msgs/msg/PoseArray",
    OBSTACLES: "sensor_msgs/msg/PointCloud2",
}
# Those that are not part of ROS itself, as they are from Humble on.
_FIELDS = {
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

_HEIGHT_M, _WIDTH_M = 1.7, 0.5
# Slower than this, the direction of motion is noise.
_WALKING_M_S = 0.2
# A point for each 5 cm cell that a person's outline crosses, at a height that a costmap keeps.
_TURN = np.linspace(0, math.tau, 32, endpoint=False)
_RING = np.column_stack([np.cos(_TURN) * _WIDTH_M / 2, np.sin(_TURN) * _WIDTH_M / 2, np.full(32, 0.5)])
_ARROW, _CYLINDER, _TEXT = 0, 3, 9
_ADD, _DELETE_ALL = 0, 3
_FLOAT32 = 7


@cache
def types() -> Typestore:
    store = ros2_types()
    for name, fields in _FIELDS.items():
        store.register(get_types_from_msg("\n".join(fields), name))
    return store


def _new(name: str, *values: Any) -> Message:
    return types().types[name.replace("/", "/msg/")](*values)


def encoded(message: Message) -> bytes:
    return bytes(types().serialize_cdr(message, message.__msgtype__))


def blindness(is_blind: bool) -> Message:
    return _new("std_msgs/Bool", is_blind)


class Reporter:
    def messages(self, result: People) -> Iterator[tuple[str, Message]]:
        """A blind robot says only that, since an empty list would mean that nobody is there."""
        yield BLIND, blindness(result.blind)
        if result.blind:
            return
        seconds, rest = divmod(result.stamp_ns, 10**9)
        stamp = _new("builtin_interfaces/Time", min(max(seconds, 0), 2**31 - 1), rest)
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
    """REP 155 makes identifiers part of topic names, so they must keep to those letters."""
    if not person.name:
        return re.sub(r"\W", "", f"anonymous_{stream_id[:8]}_{person.track.number}", flags=re.ASCII)
    plain = "_".join(re.findall("[A-Za-z0-9]+", person.name))
    if plain == person.name and plain[0].isalpha() and not plain.startswith(("anonymous_", "person_")):
        return plain
    return "_".join(filter(None, ("person", plain, hashlib.sha256(person.name.encode()).hexdigest()[:8])))


def _speed(motion: Motion) -> float:
    return math.hypot(motion.vx, motion.vy)


def _pose(motion: Motion | None, height: float) -> Message:
    yaw = math.atan2(motion.vy, motion.vx) if motion and _speed(motion) > _WALKING_M_S else 0.0
    point = _new("geometry_msgs/Point", *((motion.x, motion.y) if motion else (0, 0)), height)
    turn = _new("geometry_msgs/Quaternion", 0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
    return _new("geometry_msgs/Pose", point, turn)


def _detection(header: Message, person: Person, motion: Motion) -> Message:
    covariance = np.zeros((6, 6))
    covariance[:2, :2] = motion.covariance[:2, :2]
    place = _new("geometry_msgs/PoseWithCovariance", _pose(motion, 0), covariance.ravel())
    scores = [("person", person.track.probability)]
    if person.name:
        scores.append((person.name, person.confidence))
    results = [
        _new("vision_msgs/ObjectHypothesisWithPose", _new("vision_msgs/ObjectHypothesis", *score), place)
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
    """It lasts a second, so that nobody stays on the screen when results stop."""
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
    centres = np.reshape([(motion.x, motion.y, 0) for motion in motions], (-1, 1, 3))
    data = (centres + _RING).astype("<f4").ravel().view(np.uint8)
    fields = [_new("sensor_msgs/PointField", axis, 4 * k, _FLOAT32, 1) for k, axis in enumerate("xyz")]
    return _new(
        "sensor_msgs/PointCloud2", header, 1, len(data) // 12, fields, False, 12, len(data), data, True
    )
