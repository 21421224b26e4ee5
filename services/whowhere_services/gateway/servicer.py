"""Implements the gateway's three calls: a robot's `Stream`, an observer's `Watch`, and `Confirm`."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from functools import partial

from whowhere import limits
from whowhere.errors import InvalidInputError, ReplacedError
from whowhere.gateway import RIGHTS_HEADER
from whowhere.results import People, Problem
from whowhere.v1 import gateway_pb2, gateway_pb2_grpc, identity_pb2
from whowhere_services.common.stream_policy import LIVE, REPLAY, StreamPolicy
from whowhere_services.gateway import metrics
from whowhere_services.gateway.backends.interfaces import Backends
from whowhere_services.gateway.cameras.config import CameraConfig
from whowhere_services.gateway.open_streams import OpenStream, OpenStreams
from whowhere_services.gateway.outputs.event_writer import BATCH_SIZE, EventWriter
from whowhere_services.gateway.outputs.replicas import Replicas, first_caller
from whowhere_services.gateway.outputs.stages import RecordingStage, ResultStage, StatusStage, WatchingStage
from whowhere_services.gateway.outputs.watchers import Watchers
from whowhere_services.gateway.scheduling.live import LiveScheduler
from whowhere_services.gateway.scheduling.memory_budget import MemoryBudget
from whowhere_services.gateway.scheduling.replay import ReplayScheduler
from whowhere_services.gateway.scheduling.scheduler import Outcome, Receipt, Scheduler, SessionFactory
from whowhere_services.gateway.session import RobotSession
from whowhere_services.gateway.site.layout_cache import LayoutCache
from whowhere_services.runtime import audit
from whowhere_services.runtime.interceptor import Context

_MODES: dict[int, tuple[StreamPolicy, Callable[[SessionFactory, MemoryBudget], Scheduler]]] = {
    gateway_pb2.MODE_UNSPECIFIED: (LIVE, LiveScheduler),
    gateway_pb2.MODE_LIVE: (LIVE, LiveScheduler),
    gateway_pb2.MODE_REPLAY: (REPLAY, ReplayScheduler),
}


class GatewayServicer(gateway_pb2_grpc.GatewayServicer):
    """Gives each robot's stream a session, a scheduler and a list of stages for its results."""

    def __init__(
        self,
        backends: Backends,
        writer: EventWriter,
        replicas: Replicas,
        layouts: LayoutCache | None,
        *,
        cameras: CameraConfig,
        strangers_need_gallery: bool,
    ) -> None:
        self._backends = backends
        self._new_session = partial(
            RobotSession, cameras=cameras, strangers_need_gallery=strangers_need_gallery
        )
        self._writer, self._replicas, self._layouts = writer, replicas, layouts
        self._streams, self._watchers, self._budget = OpenStreams(), Watchers(), MemoryBudget()
        metrics.count_from(self._streams.newest_results)

    async def Stream(
        self, requests: AsyncIterator[gateway_pb2.StreamRequest], context: Context
    ) -> AsyncIterator[gateway_pb2.StreamResponse]:
        first = await anext(requests, gateway_pb2.StreamRequest())
        scheduler = self._scheduler_for(first)
        stream, policy = OpenStream(scheduler.session), scheduler.session.policy
        records = first.open.record or policy.always_records
        if records:
            stream.session.identity.start_teaching(stream.session.robot)
        waits_for_storage = records and policy.waits_for_storage
        await self._give_layout(stream.session)
        stages: list[ResultStage] = [StatusStage(self._writer)] if policy.reports_status else []
        if records:
            stages.append(RecordingStage(stream.session, self._writer, first.open.recorded_unix_ns))
        stages.append(WatchingStage(stream, self._streams, self._watchers))
        try:
            with self._streams.opened(stream):
                async with aclosing(scheduler.run(requests)) as outcomes:
                    async for outcome in outcomes:
                        if stream.is_replaced:
                            raise ReplacedError("a newer stream of this robot has taken over")
                        yield _respond(outcome, stages)
                        if waits_for_storage and len(self._writer) >= BATCH_SIZE:
                            await self._writer.flush()
        finally:
            for stage in stages:
                stage.close()
        if waits_for_storage:
            await self._writer.flush()

    async def Watch(
        self, request: gateway_pb2.WatchRequest, context: Context
    ) -> AsyncIterator[gateway_pb2.WatchResponse]:
        robot = request.robot and limits.checked_name(request.robot, "the robot's name")
        if self._replicas.is_own_call(context):
            return
        with self._watchers.watching(robot, request.with_scene) as own:
            async with self._replicas.merged_with_others(own, request, context) as responses:
                # This tells the caller that it will miss nothing from here on.
                rights = ",".join(sorted(right.value for right in audit.CALLER.get().rights))
                await context.send_initial_metadata([(RIGHTS_HEADER, rights)])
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
        if (stream := self._streams.find(robot_name, request.stream_id)) is None:
            return await self._replicas.confirm(request, context)
        by = identity_pb2.Confirmation(caller=first_caller(context), robot=robot_name)
        whom = limits.checked_name(request.label, "the label") if request.label else request.track
        # As a float32, 0.9 arrives a little under 0.9.
        learned = await stream.session.identity.confirm(
            whom, name, round(confidence, 6), by, with_face=request.with_face
        )
        return gateway_pb2.ConfirmResponse(learned=learned)

    async def _give_layout(self, session: RobotSession) -> None:
        """Give a session the site's maps and areas. A replay keeps those that the site has as it starts."""
        if not (layouts := self._layouts):
            return
        if session.policy.uses_wall_clock:
            session.site.layout = lambda: layouts.current
        else:
            await layouts.refresh()
            at_start = layouts.current
            session.site.layout = lambda: at_start

    def _scheduler_for(self, first: gateway_pb2.StreamRequest) -> Scheduler:
        """Check a stream's first request, and make the session and the scheduler that it asks for."""
        if not first.HasField("open") or first.open.mode not in _MODES:
            raise InvalidInputError(
                "a stream starts with `open`, which gives the robot's name and a known mode"
            )
        robot = limits.checked_name(first.open.robot, "the robot's name")
        if first.open.record and not self._backends.identity:
            raise InvalidInputError("nothing can be recorded: this gateway runs without an identity service")
        policy, new_scheduler = _MODES[first.open.mode]
        if (recorded_ns := first.open.recorded_unix_ns) and (
            policy is LIVE or not 0 < recorded_ns < time.time_ns()
        ):
            raise InvalidInputError(
                "only a replay has a time of recording, and it must lie between 1970 and now"
            )
        new_session = partial(self._new_session, robot, policy, self._backends)
        return new_scheduler(new_session, self._budget)


def _respond(outcome: Outcome, stages: Sequence[ResultStage]) -> gateway_pb2.StreamResponse:
    """Convert an outcome to its message, and pass each result in it through the stages."""
    if isinstance(outcome, People):
        message = outcome.to_proto()
        for stage in stages:
            stage.on_result(outcome, message)
        return gateway_pb2.StreamResponse(people=message)
    if isinstance(outcome, Problem):
        return gateway_pb2.StreamResponse(problem=outcome.to_proto())
    if isinstance(outcome, Receipt):
        return gateway_pb2.StreamResponse(receipt=outcome.number)
    responses = [_respond(each, stages) for each in outcome.outcomes]
    return gateway_pb2.StreamResponse(batch=gateway_pb2.StreamResponses(responses=responses))
