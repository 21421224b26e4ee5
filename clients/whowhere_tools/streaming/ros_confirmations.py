"""Passes the names that ROS nodes confirm on to the gateway, for `whowhere ros --allow-confirm`."""

import re
from concurrent.futures import Executor, Future

from whowhere.errors import UnavailableError, WhowhereError
from whowhere.gateway import GatewayClient
from whowhere.results import People
from whowhere_tools.output.terminal import say
from whowhere_tools.ros import output_messages, person_ids
from whowhere_tools.ros.convert.codecs import Message
from whowhere_tools.ros.dds.node import Inbox, Node, Publication

CONFIRM = Publication("/whowhere/confirm", "diagnostic_msgs/msg/KeyValue", is_latched=False)
CONFIRMED = Publication("/whowhere/confirmed", "diagnostic_msgs/msg/DiagnosticStatus", is_latched=False)

# These are levels of diagnostic_msgs/DiagnosticStatus.
_OK = 0
_ERROR = 2


def track_or_label(who: str, result: People) -> int | str:
    """Return what the gateway calls a person, given their REP 155 identifier, track number or label."""
    for person in result.people:
        if person_ids.identifier(person, result.stream_id) == who:
            return person.track.number
    # An identifier from an earlier stream does not match, so it cannot name whoever has that number now.
    number = who.removeprefix(person_ids.anonymous_prefix(result.stream_id))
    return int(number) if re.fullmatch("[0-9]{1,18}", number) else who


class Confirmations:
    """Answers the requests on `CONFIRM` one at a time. The calls run on `worker`, so no result waits."""

    def __init__(self, node: Node, prefix: str, gateway: GatewayClient, worker: Executor) -> None:
        self._node, self._gateway, self._worker = node, gateway, worker
        self._requests = Inbox(node, CONFIRM.under(prefix))
        self._answers = CONFIRMED.under(prefix)
        node.advertise(self._answers)
        self._running: Future[Message] | None = None

    def poll(self, result: People | None) -> None:
        """Publish a finished answer, and start the next request. `result` is the newest, if there is one."""
        if self._running and self._running.done():
            self._node.publish(self._answers.topic, self._running.result())
            self._running = None
        if not self._running and (request := self._requests.take()):
            self._running = self._worker.submit(self._answer, request.key, request.value, result)

    def _answer(self, who: str, name: str, result: People | None) -> Message:
        try:
            if not result:
                raise UnavailableError("the gateway gives no results just now")
            track = track_or_label(who.strip(), result)
            learned = self._gateway.confirm(result.robot, result.stream_id, track, name)
        except WhowhereError as error:
            say(f"A name from {CONFIRM.topic} was not confirmed: {error}")
            return _status(_ERROR, who, str(error), {})
        return _status(_OK, who, "confirmed", {"name": name, "learned": str(learned)})


def _status(level: int, who: str, text: str, values: dict[str, str]) -> Message:
    pairs = [output_messages.new("diagnostic_msgs/KeyValue", *pair) for pair in values.items()]
    return output_messages.new("diagnostic_msgs/DiagnosticStatus", level, who, text, "", pairs)
