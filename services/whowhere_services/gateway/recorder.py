"""Hands events and sightings to the identity service, and holds them while it cannot store them."""

import asyncio
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere.v1 import identity_pb2
from whowhere_services.gateway import gauges
from whowhere_services.gateway.backends import Backends
from whowhere_services.runtime import metrics

_PERIOD_S = 0.5
BATCH = 1000
_MOST_HELD = 50_000


class Recorder:
    def __init__(self, backends: Backends) -> None:
        self._backends = backends
        self._events: deque[Event] = deque()
        # Only a track's last sighting of a person is stored, so only that one waits.
        self._sightings: dict[tuple[str, int, str | None], Sighting] = {}
        self._sending = asyncio.Lock()
        self._counts = {kind: gauges.EVENTS.labels(kind.name.lower()) for kind in EventKind}

    def __len__(self) -> int:
        return len(self._events) + len(self._sightings)

    def add(self, notes: Iterable[Event | Sighting]) -> None:
        for note in notes:
            if isinstance(note, Event):
                self._counts[note.kind].inc()
            if not self._backends.identity:
                continue
            if len(self) >= _MOST_HELD:
                metrics.DROPS.labels("event", "unavailable").inc()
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
                request = identity_pb2.RecordRequest(
                    events=[event.to_proto() for event in events],
                    sightings=[sighting.to_proto() for sighting in sightings.values()],
                )
                try:
                    await self._backends.record(request)
                except InvalidInputError:
                    metrics.DROPS.labels("event", "invalid").inc(len(events) + len(sightings))
                for _ in events:
                    self._events.popleft()
                for key, sent in sightings.items():
                    if self._sightings[key] is sent:
                        del self._sightings[key]

    async def keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD_S)
            with suppress(UnavailableError):
                await self.flush()
