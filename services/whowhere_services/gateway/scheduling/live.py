"""Live mode: each sensor has a lane of its own, in which the newest reading wins."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import closing

from whowhere import limits
from whowhere.faults import FaultCode
from whowhere.readings import CAMERAS, Calibration, Frame, Pose, Reading, Scan, SensorKind
from whowhere.results import Mode
from whowhere.v1 import gateway_pb2
from whowhere_services.common.checks import Finding
from whowhere_services.common.reading_validator import ReadingValidator, TimeBreak
from whowhere_services.common.sensor_health import SILENT_AFTER_NS
from whowhere_services.gateway import metrics as gateway_metrics
from whowhere_services.gateway.backends.channels import Backends
from whowhere_services.gateway.backends.identity import NAME_CHECK_PERIOD_S
from whowhere_services.gateway.backends.tracker import Blind
from whowhere_services.gateway.scheduling.memory_budget import Account, MemoryBudget
from whowhere_services.gateway.scheduling.queue import DropOldestQueue
from whowhere_services.gateway.session import Outcome, RobotSession

_UNSENT_OUTCOMES = 32
_LATEST_STAMP_NS = 2**63 - 1
# A robot that floods a lane gets no more of the services than a sensor at 100 Hz.
_LEAST_TURN_S = 0.01
# A depth frame follows its colour frame by about this much.
_DEPTH_WAIT_S, _DEPTH_WAITS = 0.01, 4
_OUT_OF_MEMORY = Finding(
    FaultCode.OVERLOADED, "the gateway has no memory for its frames; send smaller images, or add a gateway"
)

Lane = DropOldestQueue[tuple[Scan | Frame, float]]
"""Of readings, each with the time of its arrival."""


class LiveStream:
    def __init__(self, robot: str, backends: Backends, budget: MemoryBudget) -> None:
        self._outbox = DropOldestQueue[Outcome](_UNSENT_OUTCOMES, "result", "slow_robot")
        self._intake = ReadingValidator(Mode.LIVE, self._outbox.put)
        self.pipeline = RobotSession(robot, self._intake, backends)
        self._lasers = [Lane(1, "laser", "superseded") for _ in range(limits.LASERS)]
        self._cameras = {kind: Lane(1, str(kind), "superseded") for kind in CAMERAS}
        self._budget, self._account = budget, Account(self._drop_frames)
        self._last_stamp_ns, self._last_frame, self._last_result_at = 0, "", time.monotonic_ns()

    async def outcomes(
        self, requests: AsyncIterator[gateway_pb2.StreamRequest]
    ) -> AsyncGenerator[Outcome, None]:
        running = asyncio.create_task(self._run(requests))
        try:
            async for outcome in self._outbox:
                yield outcome
            await running
        finally:
            running.cancel()

    async def _run(self, requests: AsyncIterator[gateway_pb2.StreamRequest]) -> None:
        lanes = [*self._lasers, *self._cameras.values()]
        served = (self._receive(requests, lanes), *map(self._serve, lanes))
        work = {asyncio.create_task(job) for job in served}
        timers = {asyncio.create_task(job) for job in (self._watch_for_silence(), self._check_names())}
        with closing(self._outbox), closing(self.pipeline), self._budget.opened(self._account):
            try:
                while work:
                    # A timer ends only if it fails, and the stream must then fail too.
                    done, _ = await asyncio.wait(work | timers, return_when=asyncio.FIRST_COMPLETED)
                    work -= done
                    for task in done:
                        task.result()
            finally:
                for task in work | timers:
                    task.cancel()

    async def _receive(self, requests: AsyncIterator[gateway_pb2.StreamRequest], lanes: list[Lane]) -> None:
        async for request in requests:
            if request.receipt:
                self._outbox.put(request.receipt)
            clock_jumps = self._intake.clock_jumps
            readings = [each for each in self._intake.admit(request) if not isinstance(each, TimeBreak)]
            if clock_jumps != self._intake.clock_jumps:
                for lane in lanes:
                    lane.clear()
            for reading in readings:
                self._dispatch(reading)
        for lane in lanes:
            lane.close()

    def _dispatch(self, reading: Reading) -> None:
        if isinstance(reading, Calibration):
            self._intake.calibrate(reading)
            return
        if self._last_frame:
            gateway_metrics.SKEW_SECONDS[reading.kind].observe(
                abs(reading.stamp_ns - self._last_stamp_ns) / 1e9
            )
        if isinstance(reading, Pose):
            self._intake.take_pose(reading)
        elif isinstance(reading, Scan):
            self._lasers[list(self._intake.rig.lasers).index(reading.sensor)].put((reading, time.monotonic()))
        elif self._budget.charge(self._account, reading):
            self._cameras[reading.kind].put((reading, time.monotonic()))
        else:
            self._drop_frames()
            self._intake.unused(reading, "memory", _OUT_OF_MEMORY)

    def _drop_frames(self) -> None:
        self.pipeline.drop_frames()
        for lane in self._cameras.values():
            lane.clear()

    async def _serve(self, lane: Lane) -> None:
        async for reading, arrived_at in lane:
            started_at, clock_jumps = time.monotonic(), self._intake.clock_jumps
            if isinstance(reading, Frame) and reading.kind is SensorKind.COLOR:
                await self._wait_for_depth(reading)
            if clock_jumps == self._intake.clock_jumps and (tracks := await self.pipeline.process(reading)):
                self._last_stamp_ns, self._last_frame = tracks.stamp_ns, tracks.frame
                self._last_result_at = time.monotonic_ns()
                self._outbox.put(self.pipeline.result(tracks))
                gateway_metrics.RESULT_SECONDS.observe(time.monotonic() - arrived_at)
            # A lane that stays empty must not keep its last reading in memory.
            del reading
            lane.rest_until(started_at + _LEAST_TURN_S)

    async def _wait_for_depth(self, frame: Frame) -> None:
        for _ in range(_DEPTH_WAITS):
            if self._intake.rig.frames.awaits_depth(frame):
                await asyncio.sleep(_DEPTH_WAIT_S)

    async def _watch_for_silence(self) -> None:
        """Say "blind" twice a second while there are no results, at a guess of the robot's time."""
        while True:
            await asyncio.sleep(0.5)
            quiet_ns = time.monotonic_ns() - self._last_result_at
            if quiet_ns > SILENT_AFTER_NS:
                stamp_ns = min(self._last_stamp_ns + quiet_ns, _LATEST_STAMP_NS) if self._last_frame else 0
                self._outbox.put(self.pipeline.result(Blind(stamp_ns, self._last_frame, ())))

    async def _check_names(self) -> None:
        while True:
            await asyncio.sleep(NAME_CHECK_PERIOD_S / 2)
            await self.pipeline.identifying.check_names()
