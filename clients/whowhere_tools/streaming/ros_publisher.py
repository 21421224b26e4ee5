"""Publishes a live stream's results as ROS 2 topics, for `whowhere ros`."""

import re

from whowhere.errors import InvalidInputError
from whowhere.results import People
from whowhere_tools.ros import output_messages
from whowhere_tools.ros.dds.node import Node, Publication


def topic_prefix(namespace: str) -> str:
    """Return a ROS namespace in the form "/robot1", or "" for the root. Refuse an invalid name."""
    prefix = f"/{namespace.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[A-Za-z]\w*)*", prefix, re.ASCII):
        raise InvalidInputError(f"--namespace {namespace} is no ROS name, such as /robot1")
    return prefix


class RosPublisher:
    """Advertises the output topics under a prefix, and publishes each result on them."""

    def __init__(self, node: Node, prefix: str) -> None:
        self._node, self._prefix = node, prefix
        self._reporter = output_messages.Reporter()
        for topic, type_name in output_messages.TOPICS.items():
            node.advertise(Publication(prefix + topic, type_name, is_latched=False))

    def publish(self, result: People | None) -> None:
        """Publish a result. None means that no result came in time, which is published as being blind."""
        messages = (
            self._reporter.messages(result)
            if result
            else [(output_messages.BLIND, output_messages.blindness(True))]
        )
        for topic, message in messages:
            self._node.publish(self._prefix + topic, message)
