"""A bounded queue in which the newest wins."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from typing import Generic, TypeVar

from whowhere_services.runtime import metrics

Item = TypeVar("Item")


class DropOldestQueue(Generic[Item]):
    """For one reader. Putting never waits: when it is full, the oldest item is dropped and counted."""

    def __init__(self, size: int, kind: str, reason: str) -> None:
        self._items: deque[Item] = deque(maxlen=size)
        self._changed = asyncio.Event()
        self._closed = False
        self._resumes_at = 0.0
        self._drops = metrics.DROPS.labels(kind, reason)

    def put(self, item: Item) -> None:
        if len(self._items) == self._items.maxlen:
            self._drops.inc()
        self._items.append(item)
        self._changed.set()

    def clear(self) -> None:
        """Drop all that waits."""
        self._drops.inc(len(self._items))
        self._items.clear()

    def rest_until(self, monotonic_s: float) -> None:
        """The reader gets nothing before then."""
        self._resumes_at = monotonic_s

    def close(self) -> None:
        """The reader gets what is left, and then its loop ends."""
        self._closed = True
        self._changed.set()

    async def __aiter__(self) -> AsyncIterator[Item]:
        while self._items or not self._closed:
            if self._items and self._resumes_at and (rest_s := self._resumes_at - time.monotonic()) > 0:
                self._resumes_at = 0.0
                await asyncio.sleep(rest_s)
            elif self._items:
                yield self._items.popleft()
            else:
                self._changed.clear()
                await self._changed.wait()
