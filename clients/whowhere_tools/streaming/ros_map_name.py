"""Lets a ROS robot say which of the site's maps it is on, as when it has taken a lift to another floor."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.readings import Pose, Reading
from whowhere.results import Problem
from whowhere_tools.ros.dds.node import Inbox, Node, Publication

MAP_NAME = Publication("/whowhere/map_name", "std_msgs/msg/String", is_latched=False)


class MapName:
    """Writes the name that was last published on `MAP_NAME` into the robot's poses."""

    def __init__(self, node: Node, prefix: str, first: str | None) -> None:
        """`first` holds until a node publishes a name."""
        self._name, topic = _checked(first or ""), MAP_NAME.under(prefix)
        self._topic = topic.topic
        # Only a latched subscription gets a name from before the bridge started, and it hears only latched
        # publishers. The other hears every new message, so it is read last.
        self._inboxes = Inbox(node, topic._replace(is_latched=True)), Inbox(node, topic)

    def added_to(self, items: Iterable[Reading | Problem]) -> Iterator[Reading | Problem]:
        """Yield the items with the name in each pose, and a problem for a text that cannot be a name."""
        for item in items:
            if isinstance(item, Pose):
                yield from self._take_names()
                yield replace(item, map_name=self._name)
            else:
                yield item

    def _take_names(self) -> Iterator[Problem]:
        for inbox in self._inboxes:
            while message := inbox.take():
                try:
                    self._name = _checked(message.data)
                except InvalidInputError as error:
                    # The robot has probably left its floor, whose walls and areas would now be wrong.
                    self._name = ""
                    yield Problem(self._topic, 0, f"no map is named now: {error}")


def _checked(name: str) -> str:
    return name and limits.checked_name(name, "the map's name")
