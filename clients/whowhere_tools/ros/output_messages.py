"""Converts a result into ROS 2 messages, which `whowhere ros` publishes and a replay can write to a bag."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from rosbags.typesys import get_types_from_msg
from rosbags.typesys.store import Typestore

from whowhere.geometry import Floats
from whowhere.readings import IMAGE_FRAME
from whowhere.results import Identity, Motion, People, Person
from whowhere_tools.output.text_output import COLORS, caption
from whowhere_tools.ros import obstacles, person_ids
from whowhere_tools.ros.convert.codecs import PERSON_FRAME_PREFIX, Message, ros2_types
from whowhere_tools.ros.headings import WALKING_M_S, Headings, speed
from whowhere_tools.ros.obstacles import WIDTH_M

BLIND = "/whowhere/blind"
TRACKED = "/humans/persons/tracked"
KNOWN = "/humans/persons/known"
DETECTIONS = "/whowhere/detections"
MARKERS = "/whowhere/markers"
POSES = "/whowhere/poses"
OBSTACLES = "/whowhere/obstacles"
PREDICTED_OBSTACLES = "/whowhere/predicted_obstacles"
STRANGERS = "/whowhere/strangers"
# Social costmap layers subscribe to this name.
PEOPLE = "/people"
TF = "/tf"
TOPICS = {
    BLIND: "std_msgs/msg/Bool",
    TRACKED: "hri_msgs/msg/IdsList",
    KNOWN: "hri_msgs/msg/IdsList",
    DETECTIONS: "vision_msgs/msg/Detection3DArray",
    MARKERS: "visualization_msgs/msg/MarkerArray",
    POSES: "geometry_msgs/msg/PoseArray",
    OBSTACLES: "sensor_msgs/msg/PointCloud2",
    PREDICTED_OBSTACLES: "sensor_msgs/msg/PointCloud2",
    STRANGERS: "hri_msgs/msg/IdsList",
    PEOPLE: "people_msgs/msg/People",
    TF: "tf2_msgs/msg/TFMessage",
}
# These message types are not part of ROS itself. Their fields are as they have been since Humble.
_EXTRA_TYPES = {
    "hri_msgs/msg/IdsList": ("std_msgs/Header header", "string[] ids"),
    "people_msgs/msg/Person": (
        "string name",
        "geometry_msgs/Point position",
        "geometry_msgs/Point velocity",
        "float64 reliability",
        "string[] tagnames",
        "string[] tags",
    ),
    "people_msgs/msg/People": ("std_msgs/Header header", "Person[] people"),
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

# Every person is given this height. It is not measured.
_HEIGHT_M = 1.7
# REP 155 puts a person's frame at their head.
_HEAD_HEIGHT_M = 1.6
# This is the size of a name's marker in metres. RViz takes x as the width of a space, and makes that about a
# metre if it is 0. z is the height of a letter.
_TEXT_SIZE_M = 0.1, 0, 0.25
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


def new(name: str, *values: Any) -> Message:
    """Return a message of a type such as "std_msgs/Bool", from its fields in order."""
    return types().types[name.replace("/", "/msg/")](*values)


def encoded(message: Message) -> bytes:
    """Return a message as CDR bytes."""
    return bytes(types().serialize_cdr(message, message.__msgtype__))


def blindness(is_blind: bool) -> Message:
    """Return the message of the topic `BLIND`."""
    return new("std_msgs/Bool", is_blind)


def header(result: People) -> Message:
    """Return a header with a result's stamp and frame."""
    seconds, nanoseconds = divmod(result.stamp_ns, 10**9)
    stamp = new("builtin_interfaces/Time", min(max(seconds, 0), 2**31 - 1), nanoseconds)
    return new("std_msgs/Header", stamp, result.frame)


def pose(x: float, y: float, z: float, yaw: float) -> Message:
    """Return an upright pose, from a position in metres and a heading in radians."""
    orientation = new("geometry_msgs/Quaternion", 0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
    return new("geometry_msgs/Pose", new("geometry_msgs/Point", x, y, z), orientation)


class _Placed(NamedTuple):
    """Joins a person who has a position on the floor with their identifier and their heading in radians."""

    person: Person
    motion: Motion
    identifier: str
    yaw: float

    def pose(self, height_m: float) -> Message:
        return pose(self.motion.x, self.motion.y, height_m, self.yaw)


class Reporter:
    """Converts one robot's results, in turn, into the messages of `TOPICS`."""

    def __init__(self, horizon_s: float = 1.5) -> None:
        """Predicted obstacles reach `horizon_s` seconds ahead. The default is 2 m at a usual walking pace."""
        self._horizon_s = horizon_s
        self._headings = Headings()

    def messages(self, result: People) -> Iterator[tuple[str, Message]]:
        """Yield each topic with its message, in the result's frame and under its stamp.

        A blind robot gives only `BLIND`, because an empty list would mean that nobody is there. People who
        are tracked in pixels appear only in the lists of identifiers.
        """
        yield BLIND, blindness(result.blind)
        if result.blind:
            return
        stamped, yaws = header(result), self._headings.update(result)
        people = {person_ids.identifier(person, result.stream_id): person for person in result.people}
        yield TRACKED, new("hri_msgs/IdsList", stamped, list(people))
        # The bridge is not told when somebody is forgotten, so it must keep no name of an absent person.
        yield KNOWN, new("hri_msgs/IdsList", stamped, list(people))
        strangers = [key for key, person in people.items() if person.identity is Identity.STRANGER]
        yield STRANGERS, new("hri_msgs/IdsList", stamped, strangers)
        if result.frame == IMAGE_FRAME:
            return
        placed = [
            _Placed(person, person.track.motion, key, yaws[person.track.number])
            for key, person in people.items()
            if person.track.motion
        ]
        if placed:
            yield TF, new("tf2_msgs/TFMessage", [_frame(stamped, each) for each in placed])
        yield PEOPLE, new("people_msgs/People", stamped, [_person(each) for each in placed])
        yield POSES, new("geometry_msgs/PoseArray", stamped, [each.pose(0) for each in placed])
        motions = [each.motion for each in placed]
        yield OBSTACLES, _cloud(stamped, obstacles.outline(motions, 0))
        yield PREDICTED_OBSTACLES, _cloud(stamped, obstacles.outline(motions, self._horizon_s))
        detections = [_detection(stamped, each) for each in placed]
        yield DETECTIONS, new("vision_msgs/Detection3DArray", stamped, detections)
        markers = [marker for each in placed for marker in _markers(stamped, each)]
        yield MARKERS, new("visualization_msgs/MarkerArray", [_marker(stamped, action=_DELETE_ALL), *markers])


def _frame(header: Message, placed: _Placed) -> Message:
    head = new("geometry_msgs/Vector3", placed.motion.x, placed.motion.y, _HEAD_HEIGHT_M)
    transform = new("geometry_msgs/Transform", head, placed.pose(0).orientation)
    return new("geometry_msgs/TransformStamped", header, PERSON_FRAME_PREFIX + placed.identifier, transform)


def _person(placed: _Placed) -> Message:
    person, motion = placed.person, placed.motion
    tags = {
        "track": str(person.track.number),
        "identity": person.identity.name.lower(),
        "name": person.name or "",
        "confidence": f"{person.confidence:.3f}",
        "label": person.label,
        "seen": str(person.track.seen).lower(),
    }
    position = new("geometry_msgs/Point", motion.x, motion.y, 0)
    velocity = new("geometry_msgs/Point", motion.vx, motion.vy, 0)
    fields = placed.identifier, position, velocity, person.track.probability, list(tags), list(tags.values())
    return new("people_msgs/Person", *fields)


def _detection(header: Message, placed: _Placed) -> Message:
    person, covariance = placed.person, np.zeros((6, 6))
    covariance[:2, :2] = placed.motion.covariance[:2, :2]
    pose = new("geometry_msgs/PoseWithCovariance", placed.pose(0), covariance.ravel())
    scores = [("person", person.track.probability)]
    if person.name:
        scores.append((person.name, person.confidence))
    results = [
        new("vision_msgs/ObjectHypothesisWithPose", new("vision_msgs/ObjectHypothesis", *score), pose)
        for score in scores
    ]
    size = new("geometry_msgs/Vector3", WIDTH_M, WIDTH_M, _HEIGHT_M)
    box = new("vision_msgs/BoundingBox3D", placed.pose(_HEIGHT_M / 2), size)
    return new("vision_msgs/Detection3D", header, results, box, str(person.track.number))


def _markers(header: Message, placed: _Placed) -> Iterator[Message]:
    person, motion = placed.person, placed.motion
    shapes = [
        ("bodies", _CYLINDER, _HEIGHT_M / 2, (WIDTH_M, WIDTH_M, _HEIGHT_M), ""),
        ("names", _TEXT, _HEIGHT_M + 0.2, _TEXT_SIZE_M, caption(person)),
    ]
    if speed(motion) > WALKING_M_S:
        shapes.append(("velocities", _ARROW, 0.1, (speed(motion), 0.08, 0.08), ""))
    rgba = *(part / 255 for part in COLORS[person.identity]), 0.9 if person.track.seen else 0.4
    for group, shape, height, size, text in shapes:
        marker = _marker(header, _ADD)
        marker.ns, marker.id, marker.type, marker.text = group, person.track.number % 2**31, shape, text
        marker.pose, marker.scale = placed.pose(height), new("geometry_msgs/Vector3", *size)
        marker.color = new("std_msgs/ColorRGBA", *rgba)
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
        pose=pose(0, 0, 0, 0),
        scale=new("geometry_msgs/Vector3", 1, 1, 1),
        color=new("std_msgs/ColorRGBA", 1, 1, 1, 1),
        lifetime=new("builtin_interfaces/Duration", 1, 0),
        frame_locked=False,
        points=[],
        colors=[],
        texture_resource="",
        texture=new("sensor_msgs/CompressedImage", header, "", nothing),
        uv_coordinates=[],
        text="",
        mesh_resource="",
        mesh_file=new("visualization_msgs/MeshFile", "", nothing),
        mesh_use_embedded_materials=False,
    )


def _cloud(header: Message, points: Floats) -> Message:
    """Return a point cloud of (N, 3) points in metres."""
    data = points.astype("<f4").ravel().view(np.uint8)
    fields = [new("sensor_msgs/PointField", axis, 4 * k, _FLOAT32, 1) for k, axis in enumerate("xyz")]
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
