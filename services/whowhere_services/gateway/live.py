"""Live mode: each sensor has a lane of its own, in which the newest reading wins."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import closing

from whowhere import limits
from whowhere.readings import CAMERAS, Calibration, Frame, Pose, Scan, SensorKind
from whowhere.results import Mode
from whowhere.v1 import gateway_pb2
from whowhere_services.gateway import gauges
from whowhere_services.gateway.backends import LIVE_TIMEOUT_S, Backends
from whowhere_services.gateway.following import Blind
from whowhere_services.gateway.intake import Intake
from whowhere_services.gateway.mailbox import Mailbox
from whowhere_services.gateway.pipeline import Outcome, Pipeline
from whowhere_services.gateway.sensors import SILENT_AFTER_NS

_UNSENT_OUTCOMES = 32
_LATEST_STAMP_NS = 2**63 - 1
# A robot that floods a lane gets no more of the services than a sensor at 100 Hz.
_LEAST_TURN_S = 0.01
# A depth frame follows its colour frame by about this much.
_DEPTH_WAIT_S, _DEPTH_WAITS = 0.01, 4

Lane = Mailbox[tuple[Scan | Frame, float]]
"""Of readings, each with the time of its arrival."""


class LiveStream:
    def __init__(self, robot: str, backends: Backends) -> None:
        self._outbox = Mailbox[Outcome](_UNSENT_OUTCOMES, "result", "slow_robot")
        self._intake = Intake(Mode.LIVE, self._outbox.put)
        self.pipeline = Pipeline(robot, self._intake, backends)
        self._lasers = [Lane(1, "laser", "superseded") for _ in range(limits.LASERS)]
        self._cameras = {kind: Lane(1, str(kind), "superseded") for kind in CAMERAS}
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
        work = [
            asyncio.create_task(job) for job in (self._receive(requests, lanes), *map(self._serve, lanes))
        ]
        timers = [asyncio.create_task(job) for job in (self._watch_for_silence(), self._check_names())]
        with closing(self._outbox), closing(self.pipeline):
            try:
                await asyncio.gather(*work)
            finally:
                for task in (*work, *timers):
                    task.cancel()

    async def _receive(self, requests: AsyncIterator[gateway_pb2.StreamRequest], lanes: list[Lane]) -> None:
        rig = self._intake.rig
        async for request in requests:
            if request.receipt:
                self._outbox.put(request.receipt)
            reading, has_jumped = self._intake.admit(request)
            if has_jumped:
                rig.forget_readings()
            if isinstance(reading, Calibration):
                rig.calibrate(reading)
            elif reading:
                rig.note(reading)
                if self._last_frame:
                    skew_s = abs(reading.stamp_ns - self._last_stamp_ns) / 1e9
                    gauges.SKEW_SECONDS[reading.kind].observe(skew_s)
                if isinstance(reading, Pose):
                    self._intake.used(reading)
                elif isinstance(reading, Scan):
                    self._lasers[list(rig.lasers).index(reading.sensor)].put((reading, time.monotonic()))
                else:
                    self._cameras[reading.kind].put((reading, time.monotonic()))
        for lane in lanes:
            lane.close()

    async def _serve(self, lane: Lane) -> None:
        async for reading, arrived_at in lane:
            started_at = time.monotonic()
            if isinstance(reading, Frame) and reading.kind is SensorKind.COLOR:
                await self._wait_for_depth(reading)
            if tracks := await self.pipeline.process(reading):
                self._last_stamp_ns, self._last_frame = tracks.stamp_ns, tracks.frame
                self._last_result_at = time.monotonic_ns()
                self._outbox.put(self.pipeline.result(tracks))
                gauges.RESULT_SECONDS.observe(time.monotonic() - arrived_at)
            lane.rest_until(started_at + _LEAST_TURN_S)

    async def _wait_for_depth(self, frame: Frame) -> None:
        for _ in range(_DEPTH_WAITS):
            if self._intake.rig.frames.awaits_depth(frame):
                await asyncio.sleep(_DEPTH_WAIT_S)

    async def _watch_for_silence(self) -> None:
        """Say "blind" twice a second while there are no results, at a guess of the robot's time."""
        while True:
            await asyncio.sleep(0.5)
            self.pipeline.following.tracker.give_up_after(LIVE_TIMEOUT_S)
            quiet_ns = time.monotonic_ns() - self._last_result_at
            if quiet_ns > SILENT_AFTER_NS:
                stamp_ns = min(self._last_stamp_ns + quiet_ns, _LATEST_STAMP_NS) if self._last_frame else 0
                self._outbox.put(self.pipeline.result(Blind(stamp_ns, self._last_frame, ())))

    async def _check_names(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self.pipeline.identifying.check_names()
