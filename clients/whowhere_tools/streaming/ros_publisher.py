"""Publishes a live stream's results as ROS 2 topics, for `whowhere ros`."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain

from whowhere.errors import InvalidInputError
from whowhere.gateway import GatewayClient
from whowhere.results import People
from whowhere_tools.operations.connect import Endpoint
from whowhere_tools.output.terminal import say
from whowhere_tools.ros import following, output_messages
from whowhere_tools.ros.dds.node import Inbox, Node, Publication
from whowhere_tools.streaming.ros_confirmations import Confirmations
from whowhere_tools.streaming.ros_person_topics import PersonTopics

FOLLOW = Publication("/whowhere/follow", "std_msgs/msg/String", is_latched=False)


def topic_prefix(namespace: str) -> str:
    """Return a ROS namespace in the form "/robot1", or "" for the root. Refuse an invalid name."""
    prefix = f"/{namespace.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[A-Za-z]\w*)*", prefix, re.ASCII):
        raise InvalidInputError(f"--namespace {namespace} is no ROS name, such as /robot1")
    return prefix


class RosPublisher:
    """Advertises the output topics under a prefix, publishes each result on them, and takes requests."""

    def __init__(self, node: Node, prefix: str, horizon_s: float, follow: str) -> None:
        """`horizon_s` is as for `Reporter`, and `follow` is the name or label to follow at first, if any."""
        self._node, self._prefix = node, prefix
        self._reporter = output_messages.Reporter(horizon_s)
        self._person_topics = PersonTopics(node, prefix)
        self._followed = following.FollowedPerson()
        self._followed.choose(follow)
        self._choices = Inbox(node, FOLLOW.under(prefix))
        self._confirmations: Confirmations | None = None
        for topic, type_name in (output_messages.TOPICS | following.TOPICS).items():
            node.advertise(Publication(prefix + topic, type_name, is_latched=False))

    @contextmanager
    def confirming(self, gateway: Endpoint) -> Iterator[None]:
        """Within the block, let ROS nodes confirm names at this gateway."""
        # The client closes first, which cancels a call that the worker is still waiting for.
        with ThreadPoolExecutor(1) as worker, gateway.open(GatewayClient) as client:
            self._confirmations = Confirmations(self._node, self._prefix, client, worker)
            try:
                yield
            finally:
                self._confirmations = None

    def publish(self, result: People | None) -> None:
        """Publish a result. None means that no result came in time, which is published as being blind."""
        while choice := self._choices.take():
            try:
                self._followed.choose(choice.data)
            except InvalidInputError as error:
                say(f"Nobody is followed: {error}")
        messages = (
            self._reporter.messages(result)
            if result
            else [(output_messages.BLIND, output_messages.blindness(True))]
        )
        for topic, message in chain(self._followed.messages(result), messages):
            self._node.publish(self._prefix + topic, message)
        self._person_topics.publish(result)
        if self._confirmations:
            self._confirmations.poll(result)
