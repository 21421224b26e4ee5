"""Replay mode: readings run in stamp order. No wall clock is read, so the output never varies."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import closing
from itertools import chain

from whowhere import limits
from whowhere.readings import Calibration, Frame, Pose, Reading, Scan
from whowhere.results import Mode, People, Problem
from whowhere.v1 import gateway_pb2
from whowhere_services.gateway.backends import Backends
from whowhere_services.gateway.intake import Intake
from whowhere_services.gateway.pipeline import MOST_HELD, Outcome, Pipeline
from whowhere_services.gateway.timeline import Timeline

Moment = list[Scan | Frame]


class Sequencer:
    """From requests to moments: the scans and frames that share a stamp, with the rig as it then was."""

    def __init__(self, intake: Intake) -> None:
        self._intake, self._timeline = intake, Timeline()

    def push(self, request: gateway_pb2.StreamRequest) -> Iterator[Moment]:
        """The moments that are now due. A refused request gives an empty one."""
        reading, has_jumped = self._intake.admit(request)
        if reading is None:
            yield []
            return
        if has_jumped:
            yield from self.drain()
            self._intake.rig.forget_readings()
        # Poses and frames count from their arrival, so that a reading finds them on each side of its stamp.
        self._intake.rig.note(reading)
        yield from map(self._reached, self._timeline.add(reading))

    def drain(self) -> Iterator[Moment]:
        return map(self._reached, self._timeline.drain())

    def _reached(self, readings: Iterable[Reading]) -> Moment:
        moment: Moment = []
        for reading in readings:
            if isinstance(reading, Calibration):
                self._intake.rig.calibrate(reading)
            elif isinstance(reading, Pose):
                self._intake.used(reading)
            else:
                moment.append(reading)
        return moment


class ReplayStream:
    def __init__(self, robot: str, backends: Backends) -> None:
        self._ready: list[People | Problem] = []
        self._intake = Intake(Mode.REPLAY, self._ready.append)
        self.pipeline = Pipeline(robot, self._intake, backends)

    async def outcomes(
        self, requests: AsyncIterator[gateway_pb2.StreamRequest]
    ) -> AsyncGenerator[Outcome, None]:
        sequencer = Sequencer(self._intake)
        with closing(self.pipeline):
            async for request in requests:
                if request.HasField("batch"):
                    limits.at_most(limits.BATCH_READINGS, len(request.batch.requests), "readings in a batch")
                    moments = chain.from_iterable(map(sequencer.push, request.batch.requests))
                    if ready := await self._run(moments):
                        yield ready
                else:
                    for outcome in await self._run(sequencer.push(request)):
                        yield outcome
            for moment in sequencer.drain():
                for outcome in await self._run([moment]):
                    yield outcome

    async def _run(self, moments: Iterable[Moment]) -> list[People | Problem]:
        pipeline = self.pipeline
        for moment in moments:
            if self._intake.rig.cameras or len(pipeline.held) >= MOST_HELD:
                self._ready.extend(await pipeline.release())
            if self._intake.rig.cameras:
                await self._process(moment)
            else:
                # With no camera, nothing that comes next depends on a scan's answer.
                for scan in (reading for reading in moment if isinstance(reading, Scan)):
                    pipeline.hold(scan)
        self._ready.extend(await pipeline.release())
        ready = self._ready.copy()
        self._ready.clear()
        return ready

    async def _process(self, moment: Moment) -> None:
        # Results wait for the whole moment, so that they have what its frames showed.
        found = [tracks for reading in moment if (tracks := await self.pipeline.process(reading))]
        for tracks in found:
            latest = self.pipeline.following.latest
            is_refined = self._intake.rig.lasers and latest and latest.stamp_ns == tracks.stamp_ns
            self._ready.append(self.pipeline.result(latest if latest and is_refined else tracks))
