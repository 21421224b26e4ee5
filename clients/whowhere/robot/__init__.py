"""The client for a robot's own program: it never blocks a control loop, and outlives a lost link."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial

from whowhere import limits
from whowhere.credentials import Credentials, CredentialsFile
from whowhere.errors import InvalidInputError, WhowhereError
from whowhere.gateway import GatewayClient
from whowhere.images import Pixels
from whowhere.readings import Reading, SensorKind
from whowhere.results import People, Problem
from whowhere.robot.link import Connection, Link

__all__ = ["AsyncRobot", "Connection", "Robot"]


class _AnyRobot:
    """What never waits, and so is the same with and without asyncio. Any thread may call it."""

    def __init__(
        self,
        name: str,
        address: str | None = None,
        *,
        credentials: CredentialsFile = None,
        expiry_s: float = 1.0,
        timeout_s: float = 2.5,
        on_state: Callable[[Connection], object] | None = None,
    ) -> None:
        """Start connecting.

        A result expires `expiry_s` after its reading was given to `send`. After `timeout_s` of silence the
        link counts as lost. `on_state` is called, on the SDK's thread, with each new `state`.
        """
        if not (expiry_s > 0 and timeout_s >= 2):
            raise InvalidInputError("expiry_s must be above 0, and timeout_s at least 2")
        self.name = limits.checked_name(name, "the robot's name")
        # A wrong file is an error here and now, not on the SDK's thread.
        Credentials.find(credentials)
        self._connect = partial(GatewayClient, address, credentials=credentials)
        self._link = Link(self.name, self._connect, expiry_s, timeout_s, on_state)

    @property
    def state(self) -> Connection:
        return self._link.state

    @property
    def error(self) -> WhowhereError | None:
        """Why it is not connected."""
        return self._link.error

    @property
    def dropped(self) -> dict[str, int]:
        """How many readings of each sensor were never sent."""
        return self._link.outgoing.dropped

    def send(self, *readings: Reading) -> None:
        """Each sensor's newest calibration is kept, and sent again on every new connection."""
        for reading in readings:
            self._link.outgoing.add(reading)

    def send_color(self, stamp_ns: int, rgb: Pixels, sensor: str = "color") -> None:
        """As `send(Frame.color(...))`, but the SDK's thread compresses it, and only if it is sent."""
        self._link.outgoing.add_pixels(SensorKind.COLOR, sensor, stamp_ns, rgb)

    def send_depth(self, stamp_ns: int, depth: Pixels, sensor: str = "depth") -> None:
        self._link.outgoing.add_pixels(SensorKind.DEPTH, sensor, stamp_ns, depth)

    def send_thermal(self, stamp_ns: int, heat: Pixels, sensor: str = "thermal") -> None:
        self._link.outgoing.add_pixels(SensorKind.THERMAL, sensor, stamp_ns, heat)

    def people(self) -> People | None:
        """The newest result, unless it has expired."""
        return self._link.incoming.newest()

    def _confirm(self, result: People, track: int, name: str, confidence: float) -> int:
        with self._connect() as gateway:
            return gateway.confirm(self.name, result.stream_id, track, name, confidence)


class Robot(_AnyRobot):
    """Close it, or use it in a `with` block."""

    def receive(self, timeout_s: float | None = None) -> People | Problem | None:
        """The next outcome, or None if the time runs out. Once closed, it raises `error` or EOFError."""
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        news = threading.Event()
        with self._link.incoming.waking(news.set):
            while (outcome := self._link.incoming.take()) is None:
                if not news.wait(deadline and deadline - time.monotonic()):
                    break
                news.clear()
        return outcome

    def __iter__(self) -> Iterator[People | Problem]:
        with suppress(EOFError):
            while outcome := self.receive():
                yield outcome

    def confirm(self, result: People, track: int, name: str, confidence: float = 1.0) -> int:
        """Say who a track of that result is. Returns how many of its crops were learned."""
        return self._confirm(result, track, name, confidence)

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Robot:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncRobot(_AnyRobot):
    """`Robot` for asyncio. Close it, or use it in an `async with` block."""

    async def receive(self) -> People | Problem:
        news = asyncio.Event()
        with self._link.incoming.waking(partial(asyncio.get_running_loop().call_soon_threadsafe, news.set)):
            while (outcome := self._link.incoming.take()) is None:
                await news.wait()
                news.clear()
        return outcome

    async def __aiter__(self) -> AsyncIterator[People | Problem]:
        with suppress(EOFError):
            while True:
                yield await self.receive()

    async def confirm(self, result: People, track: int, name: str, confidence: float = 1.0) -> int:
        return await asyncio.to_thread(self._confirm, result, track, name, confidence)

    async def close(self) -> None:
        await asyncio.to_thread(self._link.close)

    async def __aenter__(self) -> AsyncRobot:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
