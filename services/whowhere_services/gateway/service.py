"""The gateway's gRPC face: robots' streams, and those who watch them."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Literal

from pydantic import Field

from whowhere import limits
from whowhere.errors import InvalidInputError, ReplacedError
from whowhere.results import Problem
from whowhere.transport import DEFAULT_ADDRESSES
from whowhere.v1 import gateway_pb2, gateway_pb2_grpc, identity_pb2
from whowhere_services.gateway import metrics as gateway_metrics
from whowhere_services.gateway.backends.channels import Backends
from whowhere_services.gateway.open_streams import OpenStream, OpenStreams
from whowhere_services.gateway.outputs.event_writer import BATCH, EventWriter
from whowhere_services.gateway.outputs.events import EventGenerator
from whowhere_services.gateway.outputs.replicas import Replicas, first_caller
from whowhere_services.gateway.outputs.watchers import Watchers
from whowhere_services.gateway.scheduling.live import LiveStream
from whowhere_services.gateway.scheduling.memory_budget import MemoryBudget
from whowhere_services.gateway.scheduling.replay import ReplayStream
from whowhere_services.gateway.session import Outcome
from whowhere_services.runtime.interceptor import Context
from whowhere_services.runtime.server import Service
from whowhere_services.runtime.settings import LISTEN_HELP, Address, ServiceSettings
from whowhere_services.runtime.tasks import BackgroundTasks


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
    peers: Address | None = Field(
        None, description="HOST:PORT of all gateway replicas, to which Watch and Confirm are passed on."
    )
    camera_method: Literal["network", "background"] = Field(
        "network",
        description="How people are found with no laser. background is the paper's, for a fixed camera.",
    )


class GatewayServicer(gateway_pb2_grpc.GatewayServicer):
    def __init__(self, backends: Backends, recorder: EventWriter, peers: Replicas) -> None:
        self._backends, self._recorder, self._peers = backends, recorder, peers
        self._streams, self._watchers, self._budget = OpenStreams(), Watchers(), MemoryBudget()
        gateway_metrics.count_from(self._streams.newest_results)

    async def Stream(
        self, requests: AsyncIterator[gateway_pb2.StreamRequest], context: Context
    ) -> AsyncIterator[gateway_pb2.StreamResponse]:
        first = await anext(requests, gateway_pb2.StreamRequest())
        if not first.HasField("open") or first.open.mode not in gateway_pb2.Mode.values():
            raise InvalidInputError(
                "a stream starts with `open`, which gives the robot's name and a known mode"
            )
        name = limits.checked_name(first.open.robot, "the robot's name")
        is_replay = first.open.mode == gateway_pb2.MODE_REPLAY
        if first.open.record and not self._backends.identity:
            raise InvalidInputError("nothing can be recorded: this gateway runs without an identity service")
        stream = (ReplayStream if is_replay else LiveStream)(name, self._backends, self._budget)
        log = EventGenerator() if first.open.record or not is_replay else None
        robot = OpenStream(name, stream.pipeline, is_live=not is_replay)
        try:
            with self._streams.opened(robot):
                async with aclosing(stream.outcomes(requests)) as outcomes:
                    async for outcome in outcomes:
                        if robot.is_replaced:
                            raise ReplacedError("a newer stream of this robot has taken over")
                        yield self._response(robot, outcome, log)
                        if is_replay and log and len(self._recorder) >= BATCH:
                            await self._recorder.flush()
        finally:
            if log:
                self._recorder.add(log.close())
            if not self._streams.shown(name):
                self._watchers.forget(name)
        if is_replay and log:
            await self._recorder.flush()

    def _response(
        self, robot: OpenStream, outcome: Outcome, log: EventGenerator | None
    ) -> gateway_pb2.StreamResponse:
        if isinstance(outcome, list):
            responses = [self._response(robot, each, log) for each in outcome]
            return gateway_pb2.StreamResponse(batch=gateway_pb2.StreamResponses(responses=responses))
        if isinstance(outcome, int):
            return gateway_pb2.StreamResponse(receipt=outcome)
        if isinstance(outcome, Problem):
            return gateway_pb2.StreamResponse(problem=outcome.to_proto())
        robot.newest, people = outcome, outcome.to_proto()
        if log:
            self._recorder.add(log.note(outcome, robot.pipeline.following.naming.former_labels))
        if self._streams.shown(robot.robot) is robot:
            self._watchers.show(people, partial(robot.pipeline.scene, outcome))
        return gateway_pb2.StreamResponse(people=people)

    async def Watch(
        self, request: gateway_pb2.WatchRequest, context: Context
    ) -> AsyncIterator[gateway_pb2.WatchResponse]:
        robot = request.robot and limits.checked_name(request.robot, "the robot's name")
        if self._peers.is_own(context):
            return
        with self._watchers.watching(robot, request.with_scene) as own:
            async with self._peers.joined(own, request, context) as responses:
                # Tells the caller that it will miss nothing from here on.
                await context.send_initial_metadata(())
                async for response in responses:
                    yield response

    async def Confirm(
        self, request: gateway_pb2.ConfirmRequest, context: Context
    ) -> gateway_pb2.ConfirmResponse:
        name = limits.checked_name(request.name, "the person's name")
        confidence = request.confidence if request.HasField("confidence") else 1.0
        if not 0 < confidence <= 1:
            raise InvalidInputError("the confidence must lie above 0, and at most at 1")
        robot_name = limits.checked_name(request.robot, "the robot's name")
        if (robot := self._streams.find(robot_name, request.stream_id)) is None:
            return await self._peers.confirm(request, context)
        by = identity_pb2.Confirmation(caller=first_caller(context), robot=robot_name)
        # As a float32, 0.9 arrives a little under 0.9.
        learned = await robot.pipeline.identifying.confirm(request.track, name, round(confidence, 6), by)
        return gateway_pb2.ConfirmResponse(learned=learned)


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Service]:
    addresses = settings.tracker, settings.detector, settings.identity
    async with aclosing(Backends(*addresses, settings.camera_method == "background")) as backends:
        recorder, peers = EventWriter(backends), Replicas(settings.peers)
        add_to = partial(
            gateway_pb2_grpc.add_GatewayServicer_to_server, GatewayServicer(backends, recorder, peers)
        )
        with BackgroundTasks(
            recorder.keep_flushing(), backends.keep_checking(), peers.keep_looking()
        ) as tasks:
            # Without the other two there are still tracks, and each result says what is missing.
            yield Service("whowhere.v1.Gateway", add_to, backends.tracker.check, tasks)
        if not await recorder.finish(settings.drain_s):
            raise SystemExit(1)
