"""Schedules a replay. Readings are processed one by one in stamp order, so the output never varies."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import closing
from itertools import chain

from whowhere import limits
from whowhere.errors import LimitError
from whowhere.readings import Reading, Scan
from whowhere.results import People, Problem
from whowhere.v1 import gateway_pb2
from whowhere_services.common.sequencer import Moment, Sequencer
from whowhere_services.gateway.scheduling.memory_budget import Account, MemoryBudget
from whowhere_services.gateway.scheduling.scheduler import Batch, Outcome, SessionFactory
from whowhere_services.gateway.track_update import TrackUpdate


class ReplayScheduler:
    """Implements `Scheduler` for a recording. It drops no valid reading."""

    def __init__(self, new_session: SessionFactory, budget: MemoryBudget) -> None:
        self._unsent: list[People | Problem] = []
        self.session = new_session(self._unsent.append)
        self._sequencer = Sequencer(self.session.validator, self._charge)
        self._budget, self._account = budget, Account(self._give_up)
        self._is_out_of_memory = False

    async def run(self, requests: AsyncIterator[gateway_pb2.StreamRequest]) -> AsyncGenerator[Outcome, None]:
        with closing(self.session), self._budget.opened(self._account):
            async for request in requests:
                if request.HasField("batch"):
                    limits.at_most(limits.BATCH_READINGS, len(request.batch.requests), "readings in a batch")
                    moments = chain.from_iterable(map(self._sequencer.push, request.batch.requests))
                    if outcomes := await self._process(moments):
                        yield Batch(outcomes)
                else:
                    for outcome in await self._process(self._sequencer.push(request)):
                        yield outcome
            # The empty moment at the end sends any problem that came after the last reading.
            for moment in chain(self._sequencer.drain(), [[]]):
                for outcome in await self._process([moment]):
                    yield outcome

    async def _process(self, moments: Iterable[Moment]) -> list[People | Problem]:
        """Process the moments, and return every outcome that has not been sent yet."""
        session = self.session
        for moment in moments:
            if session.has_cameras:
                self._add_results(await session.flush_scans())
                await self._process_with_cameras(moment)
            else:
                # With no camera, nothing needs a scan's tracks at once, so scans can go in batches.
                for scan in (reading for reading in moment if isinstance(reading, Scan)):
                    self._add_results(await session.on_scan(scan, may_wait=True))
        await session.identity.refresh_names()
        self._add_results(await session.flush_scans())
        self._check_memory()
        outcomes = self._unsent.copy()
        self._unsent.clear()
        return outcomes

    async def _process_with_cameras(self, moment: Moment) -> None:
        """A scan's result waits for the frames with the same stamp, so that it has what they show."""
        session, updates = self.session, []
        for reading in moment:
            updates += await (
                session.on_scan(reading) if isinstance(reading, Scan) else session.on_image(reading)
            )
        await session.identity.teach()
        await session.identity.refresh_names()
        self._add_results(map(session.with_later_evidence, updates))

    def _add_results(self, updates: Iterable[TrackUpdate]) -> None:
        for update in updates:
            self._unsent.append(self.session.result(update))

    def _charge(self, reading: Reading) -> None:
        self._is_out_of_memory |= not self._budget.charge(self._account, reading)
        self._check_memory()

    def _give_up(self) -> None:
        """Free this replay's readings. It must then end, or its output would not be repeatable."""
        self._is_out_of_memory = True
        self._sequencer.clear()
        self.session.drop_frames()

    def _check_memory(self) -> None:
        if self._is_out_of_memory:
            raise LimitError(
                f"this gateway's waiting readings are past the limit of {self._budget.limit // 2**20} MiB; "
                "run fewer replays at once, or send smaller images"
            )
