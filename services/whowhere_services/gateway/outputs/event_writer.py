"""Hands events, sightings and robots' statuses to the identity service, and holds them while it is away."""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import structlog

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.results.history import RobotStatus
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere.v1 import identity_pb2
from whowhere_services.gateway import metrics as gateway_metrics
from whowhere_services.gateway.backends.interfaces import IdentityBackend
from whowhere_services.runtime import metrics

BATCH_SIZE = 1000
"""One call stores at most this many events, and as many sightings."""
_PERIOD_S = 0.5
# An event is sent at once, but calls are at least this far apart, so that a busy site's events share them.
_SHORTEST_PAUSE_S = 0.1
_RETRY_S = 0.1
# While the identity service is away, this many are held. Any more are lost, and counted.
_MOST_HELD = 50_000

Item = Event | Sighting | RobotStatus


class EventWriter:
    """Queues the events and sightings of all streams. Its length is the number that are not stored yet."""

    def __init__(self, identity: IdentityBackend | None) -> None:
        """With no identity service, events are only counted in the metrics."""
        self._identity = identity
        self._events: deque[Event | RobotStatus] = deque()
        self._has_news = asyncio.Event()
        # This is each robot's newest status that waits. A later one that only repeats it is not queued.
        self._statuses: dict[str, RobotStatus] = {}
        # Only a track's last sighting of a person is stored, so only that one waits.
        self._sightings: dict[tuple[str, int, str | None], Sighting] = {}
        self._overflowed = 0
        # The counters start at 0 now, so that Prometheus sees the first loss as an increase.
        for reason in ("invalid", "unavailable"):
            metrics.DROPS.labels("event", reason)
        self._sending = asyncio.Lock()
        self._counts = {kind: gateway_metrics.EVENTS.labels(kind.name.lower()) for kind in EventKind}

    def __len__(self) -> int:
        return len(self._events) + len(self._sightings)

    def add(self, items: Iterable[Item]) -> None:
        """Queue events and sightings. This never waits."""
        for item in items:
            if isinstance(item, Event):
                self._counts[item.kind].inc()
            if not self._identity:
                continue
            if len(self) >= _MOST_HELD:
                self._overflowed += 1
            elif isinstance(item, Sighting):
                self._sightings[item.stream_id, item.track, item.name] = item
            elif isinstance(item, Event) or self._note_status(item):
                self._events.append(item)
                self._has_news.set()

    def _note_status(self, status: RobotStatus) -> bool:
        """Say whether a status differs from the one that waits, and note it if so."""
        waiting = self._statuses.get(status.robot)
        if waiting and replace(waiting, unix_ns=status.unix_ns) == status:
            return False
        self._statuses[status.robot] = status
        return True

    async def flush(self) -> None:
        """Store everything that is queued. If that raises UnavailableError, the rest stays in the queue."""
        async with self._sending:
            while self:
                events = list(islice(self._events, BATCH_SIZE))
                sightings = dict(islice(self._sightings.items(), BATCH_SIZE))
                await self._store([*events, *sightings.values()])
                for item in events:
                    self._events.popleft()
                    if isinstance(item, RobotStatus) and self._statuses.get(item.robot) is item:
                        del self._statuses[item.robot]
                for key, sent in sightings.items():
                    if self._sightings[key] is sent:
                        del self._sightings[key]

    async def _store(self, items: Sequence[Item]) -> None:
        """Store a batch. One that is refused is halved recursively, so that only invalid items are lost."""
        request = identity_pb2.RecordRequest(
            events=[item.to_proto() for item in items if isinstance(item, Event)],
            sightings=[item.to_proto() for item in items if isinstance(item, Sighting)],
            robots=[item.to_proto() for item in items if isinstance(item, RobotStatus)],
        )
        assert self._identity, "nothing is queued without an identity service"
        try:
            await self._identity.record(request)
        except InvalidInputError:
            if len(items) == 1:
                _count_as_lost(1, "invalid")
                return
            await self._store(items[: len(items) // 2])
            await self._store(items[len(items) // 2 :])

    async def keep_flushing(self) -> None:
        """Store what is queued twice a second, and sooner if there is an event, for ever."""
        while True:
            await asyncio.sleep(_SHORTEST_PAUSE_S)
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), _PERIOD_S - _SHORTEST_PAUSE_S)
            self._has_news.clear()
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
