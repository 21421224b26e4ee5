"""Chooses which of a robot's topics is which sensor."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from whowhere import limits
from whowhere.errors import InvalidInputError, LimitError
from whowhere.readings import CAMERAS, SensorKind
from whowhere.results import Problem
from whowhere_tools.ros.convert import camera_names, lidars, messages, realsense, transports
from whowhere_tools.ros.convert.codecs import TF_TYPES, RosMessage
from whowhere_tools.ros.convert.lidars import POINT_CLOUD as POINT_CLOUD

LASER_SCAN = "sensor_msgs/msg/LaserScan"
RAW_IMAGE = "sensor_msgs/msg/Image"
ODOMETRY = "nav_msgs/msg/Odometry"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
SCANS = (LASER_SCAN, "sensor_msgs/msg/MultiEchoLaserScan", POINT_CLOUD)
IMAGES = (RAW_IMAGE, "sensor_msgs/msg/CompressedImage")
TYPES = (*SCANS, *IMAGES, ODOMETRY, CAMERA_INFO)

LEAVE_OUT = "none"
# This is what the user chose for each kind: one or more topics, "none", or nothing.
Choices = Mapping[SensorKind, str | Sequence[str] | None]

_OPTIONS = {
    SensorKind.LASER: "--scan",
    SensorKind.COLOR: "--color",
    SensorKind.DEPTH: "--depth",
    SensorKind.THERMAL: "--thermal",
    SensorKind.ODOMETRY: "--odom",
}
# Topics with the same frame_id are one sensor. The first pattern that matches exactly one of them decides.
_PREFERRED_NAMES = {
    SensorKind.LASER: ("^/?scan$", "/scan$", "/first$", "[/_]points$"),
    SensorKind.COLOR: ("image_raw$", "image_raw/compressed$", "image_rect_color$", "(?<!/compressed)$"),
    SensorKind.DEPTH: ("(?<!/compressed)(?<!/compressedDepth)$", "image_raw$", "/compressedDepth$"),
    SensorKind.THERMAL: ("(?<!/compressed)$", "image_raw$"),
    SensorKind.ODOMETRY: ("/odom$", "filtered$"),
}
_MEASUREMENT_ENCODINGS = ("16uc1", "32fc1", "64fc1", "mono16")
_GREY_ENCODINGS = ("mono8", "8uc1")


class Topic(NamedTuple):
    """Describes a topic by one of its messages. Only images have an `encoding`."""

    name: str
    type: str
    frame_id: str
    encoding: str = ""
    is_redundant: bool = False
    """It is a form of a camera's images that cannot be read, and another form can."""

    @property
    def kind(self) -> SensorKind | None:
        """Return the kind of sensor that its type, name and encoding suggest, or None if they do not say."""
        if self.type == POINT_CLOUD and not lidars.may_be_lidar(self.name, self.frame_id):
            return None
        if self.type not in IMAGES:
            return {ODOMETRY: SensorKind.ODOMETRY, CAMERA_INFO: None}.get(self.type, SensorKind.LASER)
        if re.search("therm|lepton|boson|lwir|mlx906|amg88|grid_?eye", self.name, re.IGNORECASE):
            return SensorKind.THERMAL
        if self.encoding not in _MEASUREMENT_ENCODINGS:
            return SensorKind.COLOR
        # Depth cameras and many thermal cameras use the same encodings, so only the name can tell them apart.
        return SensorKind.DEPTH if "depth" in self.name.lower() else None

    @property
    def rank(self) -> int:
        """Return how well it suits its kind. Among topics of one kind, those of the highest rank win."""
        if self.kind is SensorKind.COLOR:
            is_depth_or_infrared = bool(re.search("/depth/|/ir/|infra", self.name, re.IGNORECASE))
            return -is_depth_or_infrared - (self.encoding in _GREY_ENCODINGS)
        if self.kind is SensorKind.DEPTH:
            return bool(re.search("aligned_depth_to_color|depth_registered", self.name))
        if self.kind is SensorKind.THERMAL:
            return 2 * (self.encoding in _MEASUREMENT_ENCODINGS) + (self.encoding in _GREY_ENCODINGS)
        return self.name in ("odom", "/odom") or self.type == LASER_SCAN


def frame_id_of(received: RosMessage) -> str:
    """Return the coordinate frame that a sensor's message is in."""
    return realsense.frame_id_of(received.topic) or messages.plain_frame_id(received.message.header.frame_id)


def describe(first_messages: Mapping[str, RosMessage]) -> list[Topic]:
    """Return the topics that hold scans, images, odometry or calibrations, given one message of each."""
    topics = []
    for first in first_messages.values():
        type_name = first.message.__msgtype__
        if type_name in TYPES:
            encoding = messages.encoding(first.message) if type_name in IMAGES else ""
            is_redundant = type_name in IMAGES and _is_redundant(first, first_messages.values())
            topics.append(Topic(first.topic, type_name, frame_id_of(first), encoding, is_redundant))
    return topics


def _is_redundant(image: RosMessage, first_messages: Iterable[RosMessage]) -> bool:
    raw = transports.raw_topic(image.topic)
    forms = [
        each.message
        for each in first_messages
        if each.message.__msgtype__ in IMAGES and transports.raw_topic(each.topic) == raw
    ]
    if len(forms) < 2:
        return False
    # It is imported here, so that a robot with only lasers does not wait for OpenCV to load.
    from whowhere_tools.ros.convert.encodings import is_readable

    return not is_readable(image.message) and any(map(is_readable, forms))


def chosen(choices: Choices, kind: SensorKind) -> Sequence[str]:
    """Return the topics that the user named for one kind of sensor."""
    names = choices.get(kind) or ()
    return [names] if isinstance(names, str) else names


def choose_sensors(topics: Sequence[Topic], choices: Choices) -> dict[Topic, SensorKind]:
    """Return the topics to use: lasers, then colour, depth and thermal. The first is the primary sensor."""
    sensors: dict[Topic, SensorKind] = {}
    named = {name.lstrip("/") for kind in choices for name in chosen(choices, kind)}
    unclaimed = [topic for topic in topics if topic.name.lstrip("/") not in named and not topic.is_redundant]
    for kind in (SensorKind.LASER, *CAMERAS):
        if names := chosen(choices, kind):
            _check_camera_count(kind, {name.lstrip("/") for name in names} - {LEAVE_OUT})
            found = [choose(topics, kind, name) for name in names]
        elif kind in (SensorKind.DEPTH, SensorKind.THERMAL):
            colors = [topic for topic in sensors if sensors[topic] is SensorKind.COLOR]
            found = [choose(group, kind, None) for group in _companion_groups(unclaimed, kind, colors)]
            _check_camera_count(kind, [topic.name for topic in found if topic])
        else:
            found = [choose(unclaimed, kind, None)]
        for topic in filter(None, found):
            if sensors.setdefault(topic, kind) is not kind:
                raise InvalidInputError(f"{topic.name} cannot be both {sensors[topic]} and {kind}")
    return sensors


def kinds_with_several(topics: Sequence[Topic]) -> set[SensorKind]:
    """Return the kinds for which equally good topics are in different frames, and so are several sensors."""
    several = set()
    for kind in (SensorKind.LASER, *CAMERAS):
        own = [topic for topic in topics if topic.kind is kind]
        if len({topic.frame_id for topic in own if topic.rank == max(each.rank for each in own)}) > 1:
            several.add(kind)
    return several


def color_topic_of(companion: Topic, colors: Sequence[Topic]) -> Topic | None:
    """Return the one colour topic that a depth or thermal topic belongs to, by its name or else its frame."""
    name = camera_names.camera_name(companion.name)
    by_name = [color for color in colors if camera_names.camera_name(color.name) == name]
    in_frame = [color for color in by_name or colors if color.frame_id == companion.frame_id != ""]
    return next((candidates[0] for candidates in (by_name, in_frame) if len(candidates) == 1), None)


def _companion_groups(
    unclaimed: Sequence[Topic], kind: SensorKind, colors: Sequence[Topic]
) -> list[list[Topic]]:
    """Return the depth or thermal topics to choose from, with one list for each sensor that is to be chosen.

    Those that belong to a colour camera which the user left out are left out too.
    """
    candidates = [topic for topic in unclaimed if topic.kind is kind]
    left_out = {camera_names.camera_name(each.name) for each in unclaimed if each.kind is SensorKind.COLOR}
    groups: dict[object, list[Topic]] = {color: [] for color in colors}
    for topic in candidates:
        name = camera_names.camera_name(topic.name)
        if (color := color_topic_of(topic, colors)) or name not in left_out:
            groups.setdefault(color or name, []).append(topic)
    if len(colors) > 1:
        return list(groups.values())
    own = [topic for group in groups.values() for topic in group]
    return [own if colors and own else candidates]


def _check_camera_count(kind: SensorKind, names: Collection[str]) -> None:
    if kind in CAMERAS and len(names) > limits.CAMERAS:
        raise LimitError(
            f"a robot has at most {limits.CAMERAS} cameras, and there are {len(names)} {kind} topics; "
            f"give {_OPTIONS[kind]} at most {limits.CAMERAS} times"
        )


def choose(topics: Sequence[Topic], kind: SensorKind, wanted: str | None) -> Topic | None:
    """Return the topic that the user named in `wanted`, or else the best topic of this kind, if any.

    Raise `InvalidInputError` if the named topic does not exist, or if the choice is not clear.
    """
    option = _OPTIONS[kind]
    if wanted == LEAVE_OUT:
        return None
    if wanted:
        types = {SensorKind.LASER: SCANS, SensorKind.ODOMETRY: (ODOMETRY,)}.get(kind, IMAGES)
        fitting = {topic.name.lstrip("/"): topic for topic in topics if topic.type in types}
        if wanted.lstrip("/") not in fitting:
            others = (
                f"it could be {_listed(fitting.values())}" if fitting else "no other topic is of that kind"
            )
            raise InvalidInputError(f"{option} {wanted} has no messages; {others}")
        return fitting[wanted.lstrip("/")]
    candidates = [topic for topic in topics if topic.kind is kind]
    # A 3D lidar is used unasked only where there is no 2D scan.
    candidates = [topic for topic in candidates if topic.type != POINT_CLOUD] or candidates
    # Lasers in different frames are different sensors, and only the user can choose among those.
    if kind is not SensorKind.LASER or len({topic.frame_id for topic in candidates}) == 1:
        candidates = [topic for topic in candidates if topic.rank == max(each.rank for each in candidates)]
    if len(candidates) <= 1:
        return candidates[0] if candidates else None
    if len({topic.frame_id for topic in candidates}) == 1:
        for pattern in _PREFERRED_NAMES[kind]:
            if len(preferred := [topic for topic in candidates if re.search(pattern, topic.name)]) == 1:
                return preferred[0]
    several = " (most commands take it several times)" if kind is not SensorKind.ODOMETRY else ""
    what = "PointCloud2" if candidates[0].type == POINT_CLOUD else kind
    raise InvalidInputError(
        f"there are several {what} topics: {_listed(candidates)}; "
        f"choose with {option} TOPIC{several}, or {option} {LEAVE_OUT}"
    )


def ambiguous_images(
    topics: Iterable[Topic], sensors: Mapping[Topic, SensorKind], choices: Choices
) -> Iterator[Problem]:
    """Yield a problem for each image topic that is left out because it may be either depth or heat."""
    kinds = (SensorKind.DEPTH, SensorKind.THERMAL)
    options = [_OPTIONS[kind] for kind in kinds if kind not in sensors.values() and not chosen(choices, kind)]
    for topic in topics:
        if options and topic.type in IMAGES and not topic.kind and topic not in sensors:
            use = " or ".join(f"{option} {topic.name}" for option in options)
            yield Problem(
                topic.name, 0, f"{topic.encoding} may be depth or heat, so it is left out; give {use}"
            )


def tf_topics(types: Mapping[str, str], primary: str = "") -> list[str]:
    """Return the tf topics in or above the namespace of the topic `primary`. If there are none, return all.

    `types` holds each topic's message type. Topics with other names, such as /tf_old, are never used.
    """
    names = [
        name for name in types if types[name] in TF_TYPES and name.rpartition("/")[2] in ("tf", "tf_static")
    ]
    own = [name for name in names if f"/{primary.lstrip('/')}".startswith(namespace(name))]
    return own if primary and own else names


def camera_info_for(image: Topic, topics: Collection[Topic]) -> str | None:
    """Return the `CameraInfo` topic of an image topic, if one is the clear choice.

    The best is in the same namespace and has the same frame_id. Next is one in the same namespace, then one
    with the same frame_id, and last, for colour only, one in a namespace above.
    """
    infos = [topic for topic in topics if topic.type == CAMERA_INFO]
    beside = [info for info in infos if namespace(info.name) == namespace(image.name) != "/"]
    in_frame = [info for info in infos if info.frame_id == image.frame_id]
    above = [info for info in infos if image.name.startswith(namespace(info.name))]
    both = [info for info in in_frame if info in beside]
    options = (both, beside, in_frame, above if image.kind is SensorKind.COLOR else [])
    return next((candidates[0].name for candidates in options if len(candidates) == 1), None)


def namespace(name: str) -> str:
    """Return a topic's namespace, such as "/cam/" for "/cam/image_raw" and "/cam/image_raw/compressed"."""
    return re.sub("[^/]*(/compressed|/compressedDepth)?$", "", f"/{name.lstrip('/')}", count=1)


def _listed(topics: Iterable[Topic]) -> str:
    return ", ".join(sorted(topic.name for topic in topics))
