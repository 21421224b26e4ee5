"""Replay mode: one reading at a time, in stamp order. No wall clock is read, so the output never varies."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import closing

from whowhere.readings import Calibration, Frame, Pose, Reading, Scan
from whowhere.results import Mode, People, Problem
from whowhere.v1 import gateway_pb2
from whowhere_services.gateway.backends import Backends
from whowhere_services.gateway.intake import Intake
from whowhere_services.gateway.pipeline import Pipeline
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
        self._problems: deque[Problem] = deque()
        self._intake = Intake(Mode.REPLAY, self._problems.append)
        self.pipeline = Pipeline(robot, self._intake, backends)

    async def outcomes(
        self, requests: AsyncIterator[gateway_pb2.StreamRequest]
    ) -> AsyncGenerator[People | Problem | int, None]:
        with closing(self.pipeline) as pipeline:
            async for moment in self._moments(requests):
                # Results wait for the whole moment, so that they have what its frames showed.
                found = [tracks for reading in moment if (tracks := await pipeline.process(reading))]
                while self._problems:
                    yield self._problems.popleft()
                for tracks in found:
                    latest = pipeline.following.latest
                    is_refined = self._intake.rig.lasers and latest and latest.stamp_ns == tracks.stamp_ns
                    yield pipeline.result(latest if latest and is_refined else tracks)

    async def _moments(self, requests: AsyncIterator[gateway_pb2.StreamRequest]) -> AsyncIterator[Moment]:
        sequencer = Sequencer(self._intake)
        async for request in requests:
            for moment in sequencer.push(request):
                yield moment
        for moment in sequencer.drain():
            yield moment
