"""Tells apart the robots of a bag or a ROS domain that has several, so that their sensors are never mixed."""

from collections.abc import Collection, Mapping, Sequence

from whowhere.errors import InvalidInputError
from whowhere.readings import CAMERAS, SensorKind
from whowhere_tools.ros.convert import topics
from whowhere_tools.ros.convert.codecs import RosMessage
from whowhere_tools.ros.convert.tf import BASE_NAMES, FrameTree

_ROOT_NAMESPACE = "/"


def foreign_topics(
    available: Sequence[topics.Topic], tf: Mapping[str, Collection[RosMessage]], choices: topics.Choices
) -> set[str]:
    """Return the sensor and tf topics that belong to other robots than the one that is to be used.

    `tf` holds some early messages of each tf topic. The robot is that of the topics which the user chose, or
    else that of the primary sensor.
    """
    robots = _robot_namespaces(available, tf)
    if len(robots) < 2:
        return set()
    owners = {topic.name: _owner(robots, topic.name, topic.frame_id) for topic in available}
    named = {name.lstrip("/") for kind in choices for name in topics.chosen(choices, kind)}
    own = {owner for name, owner in owners.items() if name.lstrip("/") in named and owner}
    if len(own) > 1:
        raise InvalidInputError(
            f"the chosen topics belong to different robots: {', '.join(sorted(own))}; choose one robot's"
        )
    if not own and (primary := _primary_sensor(available, choices)) and (owner := owners[primary.name]):
        own = {owner}
    foreign = {name for name, owner in owners.items() if owner and owner not in own}
    has_own_tf = any(_owner(robots, name, "") in own for name in tf)
    for name in tf:
        owner = _owner(robots, name, "")
        # A robot with no tf topic of its own has its frames on the global ones, under a prefix.
        is_shared = owner == _ROOT_NAMESPACE and not has_own_tf
        if owner and owner not in own and not is_shared:
            foreign.add(name)
    return foreign


def _robot_namespaces(
    available: Sequence[topics.Topic], tf: Mapping[str, Collection[RosMessage]]
) -> set[str]:
    """Return each namespace for which tf has a base frame, or which has both a laser and odometry."""
    trees: dict[str, FrameTree] = {}
    for name, tf_messages in tf.items():
        for message in tf_messages:
            trees.setdefault(topics.namespace(name), FrameTree()).preload(message)
    robots = set()
    for namespace, tree in trees.items():
        for base in tree.robot_bases():
            # On the global tf topics, a frame such as "robot1/base_link" stands for the namespace "/robot1/".
            prefix = base.removesuffix(BASE_NAMES[0]).removesuffix(BASE_NAMES[1]).strip("/_")
            robots.add(f"/{prefix}/" if prefix and namespace == _ROOT_NAMESPACE else namespace)

    def namespaces_with(kind: SensorKind) -> set[str]:
        return {topics.namespace(topic.name) for topic in available if topic.kind is kind}

    return robots | (namespaces_with(SensorKind.LASER) & namespaces_with(SensorKind.ODOMETRY))


def _owner(robots: Collection[str], topic: str, frame_id: str) -> str:
    """Return the namespace of a topic's robot, or an empty string if the topic may be any robot's."""
    names = f"/{topic.lstrip('/')}", f"/{frame_id}"
    return max((robot for robot in robots for name in names if name.startswith(robot)), key=len, default="")


def _primary_sensor(available: Sequence[topics.Topic], choices: topics.Choices) -> topics.Topic | None:
    for kind in (SensorKind.LASER, *CAMERAS):
        if primary := topics.choose(available, kind, next(iter(topics.chosen(choices, kind)), None)):
            return primary
    return None
