"""Replay mode: readings run in stamp order. No wall clock decides anything, so the output never varies."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain

from whowhere import limits
from whowhere.errors import LimitError
from whowhere.readings import Calibration, Frame, Pose, Reading, Scan
from whowhere.results import Mode, People, Problem
from whowhere.v1 import gateway_pb2
from whowhere_services.common.reading_validator import ReadingValidator, TimeBreak
from whowhere_services.common.reorder_buffer import ReorderBuffer
from whowhere_services.gateway.backends.channels import Backends
from whowhere_services.gateway.backends.tracker import Blind
from whowhere_services.gateway.scheduling.memory_budget import Account, MemoryBudget
from whowhere_services.gateway.session import Outcome, RobotSession

Moment = list[Scan | Frame]


class Sequencer:
    """From requests to moments: the scans and frames that share a stamp, with the rig as it then was."""

    def __init__(self, intake: ReadingValidator, hold: Callable[[Reading], None] = lambda _: None) -> None:
        """`hold` is called with each reading before it waits for its turn."""
        self._intake, self._hold, self.timeline = intake, hold, ReorderBuffer()

    def push(self, request: gateway_pb2.StreamRequest) -> Iterator[Moment]:
        """Yield the moments that are now due."""
        return self._sort(self._intake.admit(request))

    def drain(self) -> Iterator[Moment]:
        return self._sort(chain(self._intake.drain(), [TimeBreak()]))

    def _sort(self, admitted: Iterable[Reading | TimeBreak]) -> Iterator[Moment]:
        for item in admitted:
            if isinstance(item, TimeBreak):
                yield from map(self._reached, self.timeline.drain())
            else:
                self._hold(item)
                yield from map(self._reached, self.timeline.add(item))

    def _reached(self, readings: Iterable[Reading]) -> Moment:
        moment: Moment = []
        for reading in readings:
            if isinstance(reading, Calibration):
                self._intake.calibrate(reading)
            elif isinstance(reading, Pose):
                self._intake.take_pose(reading)
            else:
                moment.append(reading)
        return moment


class ReplayStream:
    def __init__(self, robot: str, backends: Backends, budget: MemoryBudget) -> None:
        self._ready: list[People | Problem] = []
        self._intake, self._budget = ReadingValidator(Mode.REPLAY, self._ready.append), budget
        self.pipeline = RobotSession(robot, self._intake, backends)
        self._sequencer = Sequencer(self._intake, self._charge)
        self._account = Account(self._give_up)
        self._has_given_up = False

    async def outcomes(
        self, requests: AsyncIterator[gateway_pb2.StreamRequest]
    ) -> AsyncGenerator[Outcome, None]:
        with closing(self.pipeline), self._budget.opened(self._account):
            async for request in requests:
                if request.HasField("batch"):
                    limits.at_most(limits.BATCH_READINGS, len(request.batch.requests), "readings in a batch")
                    moments = chain.from_iterable(map(self._sequencer.push, request.batch.requests))
                    if ready := await self._run(moments):
                        yield ready
                else:
                    for outcome in await self._run(self._sequencer.push(request)):
                        yield outcome
            for moment in chain(self._sequencer.drain(), [[]]):
                for outcome in await self._run([moment]):
                    yield outcome

    def _charge(self, reading: Reading) -> None:
        self._has_given_up |= not self._budget.charge(self._account, reading)
        self._check_memory()

    def _give_up(self) -> None:
        """A replay that lost readings would not be the same every time, so it ends instead."""
        self._has_given_up = True
        self._sequencer.timeline.clear()
        self.pipeline.drop_frames()

    def _check_memory(self) -> None:
        if self._has_given_up:
            raise LimitError(
                f"this gateway's waiting readings are past the limit of {self._budget.limit // 2**20} MiB; "
                "run fewer replays at once, or send smaller images"
            )

    async def _run(self, moments: Iterable[Moment]) -> list[People | Problem]:
        pipeline = self.pipeline
        for moment in moments:
            if self._intake.rig.cameras or pipeline.must_release:
                self._ready.extend(await pipeline.release())
            if self._intake.rig.cameras:
                await self._process(moment)
            else:
                # With no camera, what comes next seldom depends on a scan's answer.
                for scan in (reading for reading in moment if isinstance(reading, Scan)):
                    pipeline.hold(scan)
        await pipeline.identifying.check_names()
        self._ready.extend(await pipeline.release())
        self._check_memory()
        ready = self._ready.copy()
        self._ready.clear()
        return ready

    async def _process(self, moment: Moment) -> None:
        # Results wait for the whole moment, so that they have what its frames showed.
        found = [tracks for reading in moment if (tracks := await self.pipeline.process(reading))]
        await self.pipeline.identifying.check_names()
        for tracks in found:
            latest = self.pipeline.following.latest
            is_refined = (
                self._intake.rig.lasers
                and not isinstance(tracks, Blind)
                and latest
                and latest.stamp_ns == tracks.stamp_ns
            )
            self._ready.append(self.pipeline.result(latest if latest and is_refined else tracks))
