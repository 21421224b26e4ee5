"""Which of a bag's topics is which sensor."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from whowhere.errors import InvalidInputError
from whowhere.readings import CAMERAS, SensorKind

SCAN, ODOMETRY = "sensor_msgs/msg/LaserScan", "nav_msgs/msg/Odometry"
IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")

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
    SensorKind.LASER: ("^/?scan$",),
    SensorKind.COLOR: ("image_raw$", "image_raw/compressed$", "(?<!/compressed)$"),
    SensorKind.DEPTH: ("(?<!/compressedDepth)$",),
    SensorKind.THERMAL: ("(?<!/compressed)$",),
    SensorKind.ODOMETRY: ("^/?odom$", "filtered$"),
}


class Topic(NamedTuple):
    """As its first message shows it."""

    name: str
    type: str
    frame: str
    encoding: str = ""

    @property
    def kind(self) -> SensorKind | None:
        if self.type not in IMAGES:
            return {SCAN: SensorKind.LASER, ODOMETRY: SensorKind.ODOMETRY}[self.type]
        if re.search("therm|lepton|boson|lwir", self.name, re.IGNORECASE):
            return SensorKind.THERMAL
        if self.encoding not in ("16UC1", "32FC1", "mono16"):
            return SensorKind.COLOR
        # These are depth from a RealSense and heat from many thermal cameras, so only the name can tell.
        return SensorKind.DEPTH if "depth" in self.name.lower() else None

    @property
    def is_grey(self) -> bool:
        return self.encoding in ("mono8", "8UC1")


def chosen(choices: Choices, kind: SensorKind) -> Sequence[str]:
    names = choices.get(kind) or ()
    return [names] if isinstance(names, str) else names


def choose_sensors(topics: Sequence[Topic], choices: Choices) -> dict[Topic, SensorKind]:
    """Lasers first, and then colour: the first one leads."""
    return {
        topic: kind
        for kind in (SensorKind.LASER, *CAMERAS)
        for wanted in chosen(choices, kind) or [""]
        if (topic := choose(topics, kind, wanted))
    }


def choose(topics: Sequence[Topic], kind: SensorKind, wanted: str | None) -> Topic | None:
    option = _OPTIONS[kind]
    if wanted == LEAVE_OUT:
        return None
    if wanted:
        types = {SensorKind.LASER: (SCAN,), SensorKind.ODOMETRY: (ODOMETRY,)}.get(kind, IMAGES)
        fitting = {topic.name.lstrip("/"): topic for topic in topics if topic.type in types}
        if wanted.lstrip("/") not in fitting:
            raise InvalidInputError(
                f"{option} {wanted} is not in the bag; it could be {_listed(fitting.values())}"
            )
        return fitting[wanted.lstrip("/")]
    found = [topic for topic in topics if topic.kind is kind]
    found = [topic for topic in found if not topic.is_grey] or found
    if len(found) <= 1:
        return found[0] if found else None
    if len({topic.frame for topic in found}) == 1:
        for pattern in _PREFERRED[kind]:
            if len(preferred := [topic for topic in found if re.search(pattern, topic.name)]) == 1:
                return preferred[0]
    raise InvalidInputError(
        f"the bag has several {kind} topics: {_listed(found)}; "
        f"choose with {option} TOPIC{' (repeat it to use several)' * (kind is SensorKind.LASER)}, "
        f"or {option} {LEAVE_OUT}"
    )


def camera_info_for(image: Topic, frames: Mapping[str, str]) -> str | None:
    """Of the camera_info topics and their frames: the nearest in name, or else the one in its frame."""

    def namespace(name: str) -> str:
        # RealSense's own bags put it one level down.
        return re.sub("(info/)?[^/]*$", "", name)

    beside = [name for name in frames if image.name.startswith(namespace(name)) and namespace(name) != "/"]
    if beside:
        return max(beside, key=lambda name: len(namespace(name)))
    in_frame = [name for name, frame in frames.items() if frame == image.frame]
    return in_frame[0] if len(in_frame) == 1 else None


def _listed(topics: Iterable[Topic]) -> str:
    return ", ".join(sorted(topic.name for topic in topics)) or "nothing in this bag"
