"""Which of a robot's topics is which sensor."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from whowhere.errors import InvalidInputError
from whowhere.readings import CAMERAS, SensorKind
from whowhere.results import Problem
from whowhere_tools.ros.convert import messages, realsense
from whowhere_tools.ros.convert.codecs import TF, RosMessage

SCANS = ("sensor_msgs/msg/LaserScan", "sensor_msgs/msg/MultiEchoLaserScan")
IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
ODOMETRY, CAMERA_INFO = "nav_msgs/msg/Odometry", "sensor_msgs/msg/CameraInfo"
TYPES = (*SCANS, *IMAGES, ODOMETRY, CAMERA_INFO)

LEAVE_OUT = "none"
# What the user chose for each kind: a topic, several for lasers, "none", or nothing.
Choices = Mapping[SensorKind, str | Sequence[str] | None]

_OPTIONS = {
    SensorKind.LASER: "--scan",
    SensorKind.COLOR: "--color",
    SensorKind.DEPTH: "--depth",
    SensorKind.THERMAL: "--thermal",
    SensorKind.ODOMETRY: "--odom",
}
# Among topics that share a frame, and so are one sensor, the first pattern that picks one wins.
_PREFERRED = {
    SensorKind.LASER: ("^/?scan$", "/scan$", "/first$"),
    SensorKind.COLOR: ("image_raw$", "image_raw/compressed$", "image_rect_color$", "(?<!/compressed)$"),
    SensorKind.DEPTH: ("(?<!/compressed)(?<!/compressedDepth)$", "image_raw$", "/compressedDepth$"),
    SensorKind.THERMAL: ("(?<!/compressed)$", "image_raw$"),
    SensorKind.ODOMETRY: ("/odom$", "filtered$"),
}
_MEASUREMENTS = ("16uc1", "32fc1", "64fc1", "mono16")
_GREYS = ("mono8", "8uc1")


class Topic(NamedTuple):
    """As its first message shows it."""

    name: str
    type: str
    frame: str
    encoding: str = ""

    @property
    def kind(self) -> SensorKind | None:
        if self.type not in IMAGES:
            return {ODOMETRY: SensorKind.ODOMETRY, CAMERA_INFO: None}.get(self.type, SensorKind.LASER)
        if re.search("therm|lepton|boson|lwir|mlx906|amg88|grid_?eye", self.name, re.IGNORECASE):
            return SensorKind.THERMAL
        if self.encoding not in _MEASUREMENTS:
            return SensorKind.COLOR
        # These are depth from a RealSense and heat from many thermal cameras, so only the name can tell.
        return SensorKind.DEPTH if "depth" in self.name.lower() else None

    @property
    def rank(self) -> int:
        """Of the topics of one kind, only those of the highest rank are considered."""
        if self.kind is SensorKind.COLOR:
            is_painted_depth = bool(re.search("/depth/|/ir/|infra", self.name, re.IGNORECASE))
            return -is_painted_depth - (self.encoding in _GREYS)
        if self.kind is SensorKind.DEPTH:
            return bool(re.search("aligned_depth_to_color|depth_registered", self.name))
        if self.kind is SensorKind.THERMAL:
            return 2 * (self.encoding in _MEASUREMENTS) + (self.encoding in _GREYS)
        return self.name in ("odom", "/odom") or self.type == SCANS[0]


def frame_of(heard: RosMessage) -> str:
    return realsense.frame_of(heard.topic) or messages.frame_name(heard.message.header.frame_id)


def described(first: Mapping[str, RosMessage]) -> list[Topic]:
    return [
        Topic(heard.topic, kind, frame_of(heard), messages.encoding(heard.message) if kind in IMAGES else "")
        for heard in first.values()
        if (kind := heard.message.__msgtype__) in TYPES
    ]


def chosen(choices: Choices, kind: SensorKind) -> Sequence[str]:
    names = choices.get(kind) or ()
    return [names] if isinstance(names, str) else names


def choose_sensors(topics: Sequence[Topic], choices: Choices) -> dict[Topic, SensorKind]:
    """Lasers come first, then colour, depth and thermal. The first of all leads."""
    sensors: dict[Topic, SensorKind] = {}
    named = {name.lstrip("/") for kind in choices for name in chosen(choices, kind)}
    free = [topic for topic in topics if topic.name.lstrip("/") not in named]
    for kind in (SensorKind.LASER, *CAMERAS):
        for wanted in chosen(choices, kind) or [""]:
            topic = choose(topics if wanted else free, kind, wanted)
            if topic and sensors.setdefault(topic, kind) is not kind:
                raise InvalidInputError(f"{topic.name} cannot be both {sensors[topic]} and {kind}")
    return sensors


def choose(topics: Sequence[Topic], kind: SensorKind, wanted: str | None) -> Topic | None:
    option = _OPTIONS[kind]
    if wanted == LEAVE_OUT:
        return None
    if wanted:
        types = {SensorKind.LASER: SCANS, SensorKind.ODOMETRY: (ODOMETRY,)}.get(kind, IMAGES)
        fitting = {topic.name.lstrip("/"): topic for topic in topics if topic.type in types}
        if wanted.lstrip("/") not in fitting:
            raise InvalidInputError(
                f"{option} {wanted} has no messages; it could be {_listed(fitting.values())}"
            )
        return fitting[wanted.lstrip("/")]
    found = [topic for topic in topics if topic.kind is kind]
    if kind is not SensorKind.LASER or len({topic.frame for topic in found}) == 1:
        found = [topic for topic in found if topic.rank == max(each.rank for each in found)]
    if len(found) <= 1:
        return found[0] if found else None
    if len({topic.frame for topic in found}) == 1:
        for pattern in _PREFERRED[kind]:
            if len(preferred := [topic for topic in found if re.search(pattern, topic.name)]) == 1:
                return preferred[0]
    several = " (repeat it to use several)" if kind is SensorKind.LASER else ""
    raise InvalidInputError(
        f"there are several {kind} topics: {_listed(found)}; "
        f"choose with {option} TOPIC{several}, or {option} {LEAVE_OUT}"
    )


def undecided(
    topics: Iterable[Topic], sensors: Mapping[Topic, SensorKind], choices: Choices
) -> Iterator[Problem]:
    """Images that are left out only because their names do not say what they are."""
    kinds = (SensorKind.DEPTH, SensorKind.THERMAL)
    options = [_OPTIONS[kind] for kind in kinds if kind not in sensors.values() and not chosen(choices, kind)]
    for topic in topics:
        if options and topic.type in IMAGES and not topic.kind and topic not in sensors:
            use = " or ".join(f"{option} {topic.name}" for option in options)
            yield Problem(
                topic.name, 0, f"{topic.encoding} may be depth or heat, so it is left out; give {use}"
            )


def tf_topics(types: Mapping[str, str], lead: str = "") -> list[str]:
    """Those in the leading sensor's namespace, if any, and else all. /tf_old and its like are never used."""
    names = [name for name in types if types[name] in TF and name.rpartition("/")[2] in ("tf", "tf_static")]
    own = [name for name in names if f"/{lead.lstrip('/')}".startswith(namespace(name))]
    return own if lead and own else names


def camera_info_for(image: Topic, topics: Collection[Topic]) -> str | None:
    """The one beside it, or else the one in its frame, or else for colour the one above it."""
    infos = [topic for topic in topics if topic.type == CAMERA_INFO]
    beside = [info for info in infos if namespace(info.name) == namespace(image.name) != "/"]
    in_frame = [info for info in infos if info.frame == image.frame]
    above = [info for info in infos if image.name.startswith(namespace(info.name))]
    both = [info for info in in_frame if info in beside]
    options = (both, beside, in_frame, above if image.kind is SensorKind.COLOR else [])
    return next((found[0].name for found in options if len(found) == 1), None)


def namespace(name: str) -> str:
    return re.sub("[^/]*(/compressed|/compressedDepth)?$", "", f"/{name.lstrip('/')}", count=1)


def _listed(topics: Iterable[Topic]) -> str:
    return ", ".join(sorted(topic.name for topic in topics)) or "nothing here"
