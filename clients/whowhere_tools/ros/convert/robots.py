"""Tells apart the robots of a bag or a ROS domain that has several, so that their sensors are never mixed."""

from collections.abc import Collection, Mapping, Sequence

from whowhere.errors import InvalidInputError
from whowhere.readings import CAMERAS, SensorKind
from whowhere_tools.ros.convert import topics
from whowhere_tools.ros.convert.codecs import RosMessage
from whowhere_tools.ros.convert.tf import BASE_NAMES, FrameTree

_ROOT = "/"


def foreign_topics(
    found: Sequence[topics.Topic], tf: Mapping[str, Collection[RosMessage]], choices: topics.Choices
) -> set[str]:
    """Return the sensor and tf topics that belong to other robots than the one that is to be used.

    `tf` holds some early messages of each tf topic. The robot is that of the topics which the user chose, or
    else that of the leading sensor.
    """
    robots = _namespaces(found, tf)
    if len(robots) < 2:
        return set()
    owners = {topic.name: _owner(robots, topic.name, topic.frame) for topic in found}
    named = {name.lstrip("/") for kind in choices for name in topics.chosen(choices, kind)}
    own = {owner for name, owner in owners.items() if name.lstrip("/") in named and owner}
    if len(own) > 1:
        raise InvalidInputError(
            f"the chosen topics belong to different robots: {', '.join(sorted(own))}; choose one robot's"
        )
    if not own and (lead := _lead(found, choices)) and (owner := owners[lead.name]):
        own = {owner}
    foreign = {name for name, owner in owners.items() if owner and owner not in own}
    for name in tf:
        owner = _owner(robots, name, "")
        # The global tf topics may hold this robot's frames too, under a prefix.
        is_shared = owner == _ROOT and not any(_owner(robots, other, "") in own for other in tf)
        if owner and owner not in own and not is_shared:
            foreign.add(name)
    return foreign


def _namespaces(found: Sequence[topics.Topic], tf: Mapping[str, Collection[RosMessage]]) -> set[str]:
    """A namespace is a robot's if tf has a base frame for it, or if it has both a laser and odometry."""
    trees: dict[str, FrameTree] = {}
    for name, heard in tf.items():
        for each in heard:
            trees.setdefault(topics.namespace(name), FrameTree()).learn(each)
    robots = set()
    for namespace, tree in trees.items():
        for base in tree.robot_bases():
            prefix = base.removesuffix(BASE_NAMES[0]).removesuffix(BASE_NAMES[1]).strip("/_")
            robots.add(f"/{prefix}/" if prefix and namespace == _ROOT else namespace)
    lasers, odometries = (
        {topics.namespace(topic.name) for topic in found if topic.kind is kind}
        for kind in (SensorKind.LASER, SensorKind.ODOMETRY)
    )
    return robots | (lasers & odometries)


def _owner(robots: Collection[str], topic: str, frame: str) -> str:
    """Return the namespace of a topic's robot, or an empty text if it may be any robot's."""
    names = f"/{topic.lstrip('/')}", f"/{frame}"
    return max((robot for robot in robots for name in names if name.startswith(robot)), key=len, default="")


def _lead(found: Sequence[topics.Topic], choices: topics.Choices) -> topics.Topic | None:
    for kind in (SensorKind.LASER, *CAMERAS):
        if lead := topics.choose(found, kind, next(iter(topics.chosen(choices, kind)), None)):
            return lead
    return None
