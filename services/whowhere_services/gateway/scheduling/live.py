"""Schedules a live stream. Each sensor has its own task and queue, in which the newest reading wins.

A scan therefore never waits for a camera, and a sensor that is too fast loses readings and gains no delay.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from contextlib import closing
from typing import Any, NamedTuple

from whowhere.faults import FaultCode
from whowhere.readings import Calibration, Frame, Pose, Reading, Scan, SensorKind
from whowhere.v1 import gateway_pb2
from whowhere_services.common.checks import Finding
from whowhere_services.common.reading_validator import TimeBreak
from whowhere_services.common.sensor_health import SILENT_AFTER_NS
from whowhere_services.common.sensor_id import SensorId, sensor_id
from whowhere_services.gateway import metrics
from whowhere_services.gateway.backends.identity import NAME_REFRESH_PERIOD_S
from whowhere_services.gateway.scheduling.memory_budget import Account, MemoryBudget
from whowhere_services.gateway.scheduling.queue import DropOldestQueue
from whowhere_services.gateway.scheduling.scheduler import Outcome, Receipt, SessionFactory
from whowhere_services.gateway.track_update import TrackUpdate

_MOST_UNSENT_OUTCOMES = 32
_LARGEST_STAMP_NS = 2**63 - 1
# A sensor that floods the gateway gets no more of the services' time than one at 100 Hz.
_SHORTEST_PERIOD_S = 0.01
# A depth frame usually arrives a little after its colour frame, which waits for it in this many steps.
_DEPTH_WAIT_STEP_S = 0.01
_DEPTH_WAIT_STEPS = 4
_BLIND_RESULT_PERIOD_S = 0.5
_OUT_OF_MEMORY = Finding(
    FaultCode.OVERLOADED, "the gateway has no memory for its frames; send smaller images, or add a gateway"
)


class _Arrival(NamedTuple):
    reading: Scan | Frame
    monotonic_s: float


class LiveScheduler:
    """Implements `Scheduler` for a robot that is running now."""

    def __init__(self, new_session: SessionFactory, budget: MemoryBudget) -> None:
        self._outbox = DropOldestQueue[Outcome](_MOST_UNSENT_OUTCOMES, "result", "slow_robot")
        self.session = new_session(self._outbox.put)
        self._validator = self.session.validator
        self._budget, self._account = budget, Account(self._drop_frames)
        self._queues: dict[SensorId, DropOldestQueue[_Arrival]] = {}
        self._sensor_tasks: list[asyncio.Task[None]] = []
        self._ended_tasks = asyncio.Queue[asyncio.Task[None]]()
        self._last_stamp_ns, self._last_frame_id = 0, ""
        self._last_result_monotonic_ns = time.monotonic_ns()

    async def run(self, requests: AsyncIterator[gateway_pb2.StreamRequest]) -> AsyncGenerator[Outcome, None]:
        supervisor = asyncio.create_task(self._supervise(requests))
        try:
            async for outcome in self._outbox:
                yield outcome
            await supervisor
        finally:
            supervisor.cancel()

    async def _supervise(self, requests: AsyncIterator[gateway_pb2.StreamRequest]) -> None:
        """Run until every request has been answered. If any task fails, the stream fails with its error."""
        with closing(self._outbox), closing(self.session), self._budget.opened(self._account):
            receiver = self._start(self._receive(requests))
            timers = [
                self._start(each()) for each in (self._report_silence, self._refresh_names, self._teach)
            ]
            try:
                ended = None
                while ended is not receiver:
                    ended = await self._ended_tasks.get()
                    ended.result()
            finally:
                for task in (receiver, *timers, *self._sensor_tasks):
                    task.cancel()

    def _start(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(job)
        task.add_done_callback(self._ended_tasks.put_nowait)
        return task

    async def _receive(self, requests: AsyncIterator[gateway_pb2.StreamRequest]) -> None:
        async for request in requests:
            if request.receipt:
                self._outbox.put(Receipt(request.receipt))
            clock_jumps = self._validator.clock_jumps
            readings = [each for each in self._validator.admit(request) if not isinstance(each, TimeBreak)]
            if clock_jumps != self._validator.clock_jumps:
                for queue in self._queues.values():
                    queue.clear()
            for reading in readings:
                self._dispatch(reading)
        for queue in self._queues.values():
            queue.close()
        await asyncio.gather(*self._sensor_tasks)

    def _dispatch(self, reading: Reading) -> None:
        if isinstance(reading, Calibration):
            self._validator.apply_calibration(reading)
            return
        if self._last_frame_id:
            metrics.SKEW_SECONDS[reading.kind].observe(abs(reading.stamp_ns - self._last_stamp_ns) / 1e9)
        if isinstance(reading, Pose):
            self._validator.note_pose(reading)
        elif isinstance(reading, Scan) or self._budget.charge(self._account, reading):
            self._queue_of(reading).put(_Arrival(reading, time.monotonic()))
        else:
            self._drop_frames()
            self._validator.note_dropped(reading, "memory", _OUT_OF_MEMORY)

    def _queue_of(self, reading: Scan | Frame) -> DropOldestQueue[_Arrival]:
        if (sensor := sensor_id(reading)) not in self._queues:
            self._queues[sensor] = DropOldestQueue(1, str(reading.kind), "superseded")
            self._sensor_tasks.append(self._start(self._process_queue(self._queues[sensor])))
        return self._queues[sensor]

    def _drop_frames(self) -> None:
        self.session.drop_frames()
        for (kind, _), queue in self._queues.items():
            if kind is not SensorKind.LASER:
                queue.clear()

    async def _process_queue(self, queue: DropOldestQueue[_Arrival]) -> None:
        async for reading, arrived_s in queue:
            started_s = time.monotonic()
            for update in await self._process(reading):
                self._last_stamp_ns, self._last_frame_id = update.tracks.stamp_ns, update.tracks.frame
                self._last_result_monotonic_ns = time.monotonic_ns()
                self._outbox.put(self.session.result(update))
                metrics.RESULT_SECONDS.observe(time.monotonic() - arrived_s)
            # A sensor that has stopped must not keep its last reading in memory.
            del reading
            queue.pause_until(started_s + _SHORTEST_PERIOD_S)

    async def _process(self, reading: Scan | Frame) -> list[TrackUpdate]:
        if isinstance(reading, Scan):
            return await self.session.on_scan(reading)
        clock_jumps = self._validator.clock_jumps
        for _ in range(_DEPTH_WAIT_STEPS):
            if reading.kind is SensorKind.COLOR and self.session.synchronizer.awaits_depth(reading):
                await asyncio.sleep(_DEPTH_WAIT_STEP_S)
        return await self.session.on_image(reading) if clock_jumps == self._validator.clock_jumps else []

    async def _report_silence(self) -> None:
        """Send blind results while no sensor gives any, each stamped with a guess of the robot's time."""
        while True:
            await asyncio.sleep(_BLIND_RESULT_PERIOD_S)
            quiet_ns = time.monotonic_ns() - self._last_result_monotonic_ns
            if quiet_ns > SILENT_AFTER_NS:
                stamp_ns = (
                    min(self._last_stamp_ns + quiet_ns, _LARGEST_STAMP_NS) if self._last_frame_id else 0
                )
                self._outbox.put(self.session.result(TrackUpdate.blind(stamp_ns, self._last_frame_id)))

    async def _refresh_names(self) -> None:
        while True:
            await asyncio.sleep(NAME_REFRESH_PERIOD_S / 2)
            await self.session.identity.refresh_names()

    async def _teach(self) -> None:
        """This has a task of its own, so that a slow write to the gallery holds up nothing else."""
        while True:
            await asyncio.sleep(NAME_REFRESH_PERIOD_S)
            await self.session.identity.teach()
