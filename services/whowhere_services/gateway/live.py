"""Live mode: each sensor has a lane of its own, in which the newest reading wins."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import closing

from whowhere.readings import CAMERAS, Calibration, Frame, Pose, Scan, SensorKind
from whowhere.results import Mode, People, Problem
from whowhere.v1 import gateway_pb2
from whowhere_services.gateway.backends import Backends
from whowhere_services.gateway.intake import Intake
from whowhere_services.gateway.mailbox import Mailbox
from whowhere_services.gateway.pipeline import Blind, Pipeline
from whowhere_services.gateway.sensors import SILENT_AFTER_NS

_UNSENT_OUTCOMES = 16
_LATEST_STAMP_NS = 2**63 - 1


class _LiveStream:
    def __init__(self, robot: str, backends: Backends) -> None:
        self.outbox = Mailbox[People | Problem | int](_UNSENT_OUTCOMES, "result", "slow_robot")
        self._intake = Intake(Mode.LIVE, self.outbox.put)
        self._pipeline = Pipeline(robot, self._intake, backends)
        self._lanes = {
            kind: Mailbox[Scan | Frame](1, str(kind), "superseded") for kind in (SensorKind.LASER, *CAMERAS)
        }
        self._last_stamp_ns, self._last_frame, self._last_result_at = 0, "", time.monotonic_ns()

    async def run(self, requests: AsyncIterator[gateway_pb2.StreamRequest]) -> None:
        work = [
            asyncio.create_task(job)
            for job in (self._receive(requests), *map(self._serve, self._lanes.values()))
        ]
        timer = asyncio.create_task(self._report_silence())
        with closing(self.outbox), closing(self._pipeline):
            try:
                await asyncio.gather(*work)
            finally:
                for task in (*work, timer):
                    task.cancel()

    async def _receive(self, requests: AsyncIterator[gateway_pb2.StreamRequest]) -> None:
        async for request in requests:
            if request.receipt:
                self.outbox.put(request.receipt)
            reading, has_jumped = self._intake.admit(request)
            if has_jumped:
                self._intake.rig.poses.clear()
            if isinstance(reading, Calibration):
                self._intake.rig.calibrate(reading)
            elif isinstance(reading, Pose):
                self._intake.rig.poses.add(reading)
                self._intake.used(reading)
            elif reading:
                self._lanes[reading.kind].put(reading)
        for lane in self._lanes.values():
            lane.close()

    async def _serve(self, lane: Mailbox[Scan | Frame]) -> None:
        async for reading in lane:
            if tracks := await self._pipeline.process(reading):
                self._last_stamp_ns, self._last_frame = tracks.stamp_ns, tracks.frame
                self._last_result_at = time.monotonic_ns()
                self.outbox.put(self._pipeline.result(tracks))

    async def _report_silence(self) -> None:
        """Say "blind" twice a second while there are no results, at a guess of the robot's time."""
        while True:
            await asyncio.sleep(0.5)
            quiet_ns = time.monotonic_ns() - self._last_result_at
            if quiet_ns > SILENT_AFTER_NS:
                stamp_ns = min(self._last_stamp_ns + quiet_ns, _LATEST_STAMP_NS) if self._last_frame else 0
                self.outbox.put(self._pipeline.result(Blind(stamp_ns, self._last_frame, ())))


async def run(
    robot: str, requests: AsyncIterator[gateway_pb2.StreamRequest], backends: Backends
) -> AsyncGenerator[People | Problem | int, None]:
    stream = _LiveStream(robot, backends)
    running = asyncio.create_task(stream.run(requests))
    try:
        async for outcome in stream.outbox:
            yield outcome
        await running
    finally:
        running.cancel()
