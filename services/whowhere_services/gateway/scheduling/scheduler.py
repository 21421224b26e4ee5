"""What the live scheduler and the replay scheduler have in common."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from typing import NamedTuple, Protocol

from whowhere.results import People, Problem
from whowhere.v1 import gateway_pb2
from whowhere_services.gateway.session import RobotSession


class Receipt(NamedTuple):
    """Tells a live robot that its request with this number has arrived, so that it can measure its link."""

    number: int


class Batch(NamedTuple):
    """The outcomes of a replay's batch of requests, which are sent back in one message."""

    outcomes: Sequence[People | Problem]


Outcome = People | Problem | Receipt | Batch
"""Anything that a stream sends back to its robot."""

SessionFactory = Callable[[Callable[[Problem], None]], RobotSession]
"""Makes a robot's session, given the function to which the session should report its problems."""


class Scheduler(Protocol):
    """Feeds one stream's readings to its session, each at the right time."""

    session: RobotSession

    def run(self, requests: AsyncIterator[gateway_pb2.StreamRequest]) -> AsyncGenerator[Outcome, None]:
        """Yield the outcomes of the requests. The session is closed when this ends."""
