"""Bounds the memory that the readings of all streams take together."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from whowhere.readings import Reading
from whowhere_services.common.reorder_buffer import byte_count

# With the gateway itself, the messages that are arriving and one large image being decoded, this fits 1 GiB.
BUDGET_BYTES = 256 * 2**20


@dataclass(eq=False)
class Account:
    """The share of the budget that one stream uses."""

    release: Callable[[], None]
    """This makes the stream let go of its readings."""
    held: int = 0
    """The size of the stream's readings, in bytes."""


class MemoryBudget:
    """Counts the bytes of all streams' readings against one limit.

    A reading counts from its arrival until nothing refers to it, wherever it waits meanwhile.
    """

    def __init__(self, limit: int = BUDGET_BYTES) -> None:
        self.limit, self.held = limit, 0
        self._accounts: set[Account] = set()
        # A reading may be freed on any thread, and during a charge.
        self._lock = threading.RLock()

    @contextmanager
    def opened(self, account: Account) -> Iterator[None]:
        """Include a stream in the budget until the block ends."""
        self._accounts.add(account)
        try:
            yield
        finally:
            self._accounts.remove(account)
            account.release()

    def charge(self, account: Account, reading: Reading) -> bool:
        """Count a reading, and return whether there is room for it.

        To make room, the streams that hold more than an equal share let go, the largest first.
        """
        if not (size := byte_count(reading)):
            return True
        self._add(account, size)
        weakref.finalize(reading, self._add, account, -size).atexit = False
        if self.held > self.limit:
            share = self.limit / len(self._accounts)
            for other in sorted(self._accounts, key=lambda each: -each.held):
                if self.held > self.limit and other.held > share:
                    other.release()
            return self.held <= self.limit or account.held <= share / 2
        return True

    def _add(self, account: Account, size: int) -> None:
        with self._lock:
            account.held += size
            self.held += size
