"""The gateway's gRPC face: robots' streams, and those who watch them."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial

from pydantic import Field

from whowhere import limits
from whowhere.errors import InvalidInputError, ReplacedError
from whowhere.results import Problem
from whowhere.transport import DEFAULT_ADDRESSES
from whowhere.v1 import gateway_pb2, gateway_pb2_grpc
from whowhere_services.gateway import live, replay
from whowhere_services.gateway.backends import Backends
from whowhere_services.gateway.mailbox import Mailbox
from whowhere_services.runtime.calls import Context
from whowhere_services.runtime.server import Service
from whowhere_services.runtime.settings import LISTEN_HELP, Address, ServiceSettings

_UNWATCHED_RESULTS = 64
_MODES = {
    gateway_pb2.MODE_UNSPECIFIED: live.run,
    gateway_pb2.MODE_LIVE: live.run,
    gateway_pb2.MODE_REPLAY: replay.run,
}


class Settings(ServiceSettings):
    """Turns robots' readings into people."""

    listen: Address = Field(DEFAULT_ADDRESSES["gateway"], description=LISTEN_HELP)
    tracker: Address = Field(DEFAULT_ADDRESSES["tracker"], description="The tracker's HOST:PORT.")
    detector: Address | None = Field(
        DEFAULT_ADDRESSES["detector"], description="The detector's HOST:PORT. With none, robots need a laser."
    )
    identity: Address | None = Field(
        DEFAULT_ADDRESSES["identity"],
        description="The identity service's HOST:PORT. With none, nobody is named.",
    )


class GatewayServicer(gateway_pb2_grpc.GatewayServicer):
    def __init__(self, backends: Backends) -> None:
        self._backends = backends
        self._streams: dict[str, Context] = {}
        self._watchers: dict[Mailbox[gateway_pb2.People], str] = {}

    async def Stream(
        self, requests: AsyncIterator[gateway_pb2.StreamRequest], context: Context
    ) -> AsyncIterator[gateway_pb2.StreamResponse]:
        first = await anext(requests, gateway_pb2.StreamRequest())
        if not first.HasField("open") or first.open.mode not in _MODES:
            raise InvalidInputError(
                "a stream starts with `open`, which gives the robot's name and a known mode"
            )
        robot = limits.checked_name(first.open.robot, "the robot's name")
        limits.at_most(limits.ROBOTS, len(self._streams.keys() | {robot}), "robots on one gateway")
        # The newer stream wins: after a lost link, the robot reconnects before its old stream has timed out.
        self._streams[robot] = context
        try:
            async with aclosing(_MODES[first.open.mode](robot, requests, self._backends)) as outcomes:
                async for outcome in outcomes:
                    if self._streams.get(robot) is not context:
                        raise ReplacedError("a newer stream of this robot has taken over")
                    if isinstance(outcome, int):
                        yield gateway_pb2.StreamResponse(receipt=outcome)
                    elif isinstance(outcome, Problem):
                        yield gateway_pb2.StreamResponse(problem=outcome.to_proto())
                    else:
                        people = outcome.to_proto()
                        self._show_watchers(people)
                        yield gateway_pb2.StreamResponse(people=people)
        finally:
            if self._streams.get(robot) is context:
                del self._streams[robot]

    async def Watch(
        self, request: gateway_pb2.WatchRequest, context: Context
    ) -> AsyncIterator[gateway_pb2.WatchResponse]:
        mailbox = Mailbox[gateway_pb2.People](_UNWATCHED_RESULTS, "result", "slow_watcher")
        self._watchers[mailbox] = request.robot and limits.checked_name(request.robot, "the robot's name")
        try:
            # Tells the caller that it will miss nothing from here on.
            await context.send_initial_metadata(())
            async for people in mailbox:
                yield gateway_pb2.WatchResponse(people=people)
        finally:
            del self._watchers[mailbox]

    async def Confirm(
        self, request: gateway_pb2.ConfirmRequest, context: Context
    ) -> gateway_pb2.ConfirmResponse:
        raise NotImplementedError

    def _show_watchers(self, people: gateway_pb2.People) -> None:
        for mailbox, robot in self._watchers.items():
            if robot in ("", people.robot):
                mailbox.put(people)


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Service]:
    async with aclosing(Backends(settings.tracker, settings.detector, settings.identity)) as backends:
        add_to = partial(gateway_pb2_grpc.add_GatewayServicer_to_server, GatewayServicer(backends))
        # Without the other two there are still tracks, and each result says what is missing.
        yield Service("whowhere.v1.Gateway", add_to, backends.tracker.check)
