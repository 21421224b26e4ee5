"""Hands events and sightings to the identity service, and holds them while it cannot store them."""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

import structlog

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere.v1 import identity_pb2
from whowhere_services.gateway import metrics as gateway_metrics
from whowhere_services.gateway.backends.channels import Backends
from whowhere_services.runtime import metrics

_PERIOD_S, _RETRY_S = 0.5, 0.1
BATCH = 1000
_MOST_HELD = 50_000


class EventWriter:
    def __init__(self, backends: Backends) -> None:
        self._backends = backends
        self._events: deque[Event] = deque()
        # Only a track's last sighting of a person is stored, so only that one waits.
        self._sightings: dict[tuple[str, int, str | None], Sighting] = {}
        self._overflowed = 0
        # Made now, so that the first loss shows as an increase.
        for reason in ("invalid", "unavailable"):
            metrics.DROPS.labels("event", reason)
        self._sending = asyncio.Lock()
        self._counts = {kind: gateway_metrics.EVENTS.labels(kind.name.lower()) for kind in EventKind}

    def __len__(self) -> int:
        return len(self._events) + len(self._sightings)

    def add(self, notes: Iterable[Event | Sighting]) -> None:
        for note in notes:
            if isinstance(note, Event):
                self._counts[note.kind].inc()
            if not self._backends.identity:
                continue
            if len(self) >= _MOST_HELD:
                self._overflowed += 1
            elif isinstance(note, Event):
                self._events.append(note)
            else:
                self._sightings[note.stream_id, note.track, note.name] = note

    async def flush(self) -> None:
        """What is not stored stays, and is sent again."""
        async with self._sending:
            while self:
                events = list(islice(self._events, BATCH))
                sightings = dict(islice(self._sightings.items(), BATCH))
                await self._store([*events, *sightings.values()])
                for _ in events:
                    self._events.popleft()
                for key, sent in sightings.items():
                    if self._sightings[key] is sent:
                        del self._sightings[key]

    async def _store(self, notes: Sequence[Event | Sighting]) -> None:
        """A batch that is refused is halved until only its bad notes are left, so they cost no others."""
        request = identity_pb2.RecordRequest(
            events=[note.to_proto() for note in notes if isinstance(note, Event)],
            sightings=[note.to_proto() for note in notes if isinstance(note, Sighting)],
        )
        try:
            await self._backends.record(request)
        except InvalidInputError:
            if len(notes) == 1:
                _count_as_lost(1, "invalid")
                return
            await self._store(notes[: len(notes) // 2])
            await self._store(notes[len(notes) // 2 :])

    async def keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD_S)
            self._report_overflow()
            with suppress(UnavailableError):
                await self.flush()

    async def finish(self, seconds: float) -> bool:
        """Try for this long to store what is held, as the gateway stops. Returns whether all was stored."""

        async def keep_trying() -> None:
            while self:
                try:
                    await self.flush()
                except UnavailableError:
                    await asyncio.sleep(_RETRY_S)

        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(keep_trying(), max(seconds, _PERIOD_S))
        self._report_overflow()
        if self:
            _count_as_lost(len(self), "unavailable")
        return not self

    def _report_overflow(self) -> None:
        if self._overflowed:
            _count_as_lost(self._overflowed, "unavailable")
            self._overflowed = 0


def _count_as_lost(count: int, reason: str) -> None:
    metrics.DROPS.labels("event", reason).inc(count)
    structlog.get_logger().error("events and sightings were lost", count=count, reason=reason)
