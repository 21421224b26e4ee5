"""A bounded queue that drops its oldest item when it is full."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from typing import Generic, TypeVar

from whowhere_services.runtime import metrics

Item = TypeVar("Item")


class DropOldestQueue(Generic[Item]):
    """A queue with one reader, who iterates over it. A writer never waits."""

    def __init__(self, size: int, kind: str, reason: str) -> None:
        """`kind` and `reason` are the labels under which the metrics count what is dropped."""
        self._items: deque[Item] = deque(maxlen=size)
        self._changed = asyncio.Event()
        self._closed = False
        self._resumes_at = 0.0
        self._drops = metrics.DROPS.labels(kind, reason)

    def put(self, item: Item) -> None:
        """Add an item, and drop the oldest one if there is no room."""
        if len(self._items) == self._items.maxlen:
            self._drops.inc()
        self._items.append(item)
        self._changed.set()

    def clear(self) -> None:
        """Drop every item that is waiting."""
        self._drops.inc(len(self._items))
        self._items.clear()

    def pause_until(self, monotonic_s: float) -> None:
        """Give the reader no item before this time."""
        self._resumes_at = monotonic_s

    def close(self) -> None:
        """End the reader's loop, once it has had the items that are left."""
        self._closed = True
        self._changed.set()

    async def __aiter__(self) -> AsyncIterator[Item]:
        while self._items or not self._closed:
            if self._items and self._resumes_at and (pause_s := self._resumes_at - time.monotonic()) > 0:
                self._resumes_at = 0.0
                await asyncio.sleep(pause_s)
            elif self._items:
                yield self._items.popleft()
            else:
                self._changed.clear()
                await self._changed.wait()
