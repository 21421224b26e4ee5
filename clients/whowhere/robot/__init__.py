"""Provides the client for a robot's own program. It never blocks a control loop, and reconnects by itself.

`link.py` keeps the stream open, `outgoing.py` queues the readings, `pacing.py` decides when each may be sent,
and `incoming.py` holds the results.
"""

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


class _RobotBase:
    """Has the methods that never wait, which `Robot` and `AsyncRobot` share. Any thread may call them."""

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
        """Start connecting to the gateway in the background.

        A result expires `expiry_s` seconds after its reading was given to `send`. The link counts as lost
        once the gateway has been silent for `timeout_s` seconds. `on_state` is called with each new `state`,
        on the SDK's thread.
        """
        if not (expiry_s > 0 and timeout_s >= 2):
            raise InvalidInputError("expiry_s must be above 0, and timeout_s at least 2")
        self.name = limits.checked_name(name, "the robot's name")
        # Read the credentials now, so that a wrong file raises an error here and not on the SDK's thread.
        Credentials.find(credentials)
        self._connect = partial(GatewayClient, address, credentials=credentials)
        self._link = Link(self.name, self._connect, expiry_s, timeout_s, on_state)

    @property
    def state(self) -> Connection:
        return self._link.state

    @property
    def error(self) -> WhowhereError | None:
        """This says why the robot is not connected, if there is a reason."""
        return self._link.error

    @property
    def dropped(self) -> dict[str, int]:
        """This counts the readings that were never sent, by the sensor's name."""
        return self._link.outgoing.dropped

    def send(self, *readings: Reading) -> None:
        """Queue readings for sending. A newer scan or frame replaces one of its sensor that is still waiting.

        Each sensor's newest calibration is kept, and is sent again on every new connection.
        """
        for reading in readings:
            self._link.outgoing.add(reading)

    def send_color(self, stamp_ns: int, rgb: Pixels, sensor: str = "color") -> None:
        """Queue a copy of a colour image, in a form that `Frame.color` takes.

        The SDK's thread compresses the image, and only if it is going to be sent.
        """
        self._link.outgoing.add_pixels(SensorKind.COLOR, sensor, stamp_ns, rgb)

    def send_depth(self, stamp_ns: int, depth: Pixels, sensor: str = "depth") -> None:
        """Queue a copy of a depth image, in a form that `Frame.depth` takes."""
        self._link.outgoing.add_pixels(SensorKind.DEPTH, sensor, stamp_ns, depth)

    def send_thermal(self, stamp_ns: int, heat: Pixels, sensor: str = "thermal") -> None:
        """Queue a copy of a thermal image, in a form that `Frame.thermal` takes."""
        self._link.outgoing.add_pixels(SensorKind.THERMAL, sensor, stamp_ns, heat)

    def people(self) -> People | None:
        """Return the newest result, or None if there is none or it has expired."""
        return self._link.incoming.newest()

    def _confirm(
        self, result: People, track: int | str, name: str, confidence: float, with_face: bool
    ) -> int:
        with self._connect() as gateway:
            return gateway.confirm(self.name, result.stream_id, track, name, confidence, with_face=with_face)


class Robot(_RobotBase):
    """Streams a robot's readings to the gateway, and holds the results.

    Close it, or use it in a `with` block. Iterating over it yields each result and problem in turn.
    """

    def receive(self, timeout_s: float | None = None) -> People | Problem | None:
        """Wait for the next result or problem. Return None if `timeout_s` seconds pass first.

        Once the robot is closed and nothing is left to read, this raises `error`, or EOFError if that is
        None.
        """
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        wakeup = threading.Event()
        with self._link.incoming.waking(wakeup.set):
            while (outcome := self._link.incoming.take()) is None:
                if not wakeup.wait(deadline and deadline - time.monotonic()):
                    break
                wakeup.clear()
        return outcome

    def __iter__(self) -> Iterator[People | Problem]:
        with suppress(EOFError):
            while outcome := self.receive():
                yield outcome

    def confirm(
        self, result: People, track: int | str, name: str, confidence: float = 1.0, *, with_face: bool = False
    ) -> int:
        """Tell the gateway who a track of this result is, as `GatewayClient.confirm` does."""
        return self._confirm(result, track, name, confidence, with_face)

    def close(self) -> None:
        """End the stream, and drop the readings that have not been sent."""
        self._link.close()

    def __enter__(self) -> Robot:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncRobot(_RobotBase):
    """Does for asyncio what `Robot` does. Close it, or use it in an `async with` block."""

    async def receive(self, timeout_s: float | None = None) -> People | Problem | None:
        """Wait for the next result or problem, as `Robot.receive` does."""
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        wakeup = asyncio.Event()
        with self._link.incoming.waking(partial(asyncio.get_running_loop().call_soon_threadsafe, wakeup.set)):
            while (outcome := self._link.incoming.take()) is None:
                try:
                    await asyncio.wait_for(wakeup.wait(), deadline and deadline - time.monotonic())
                except asyncio.TimeoutError:
                    break
                wakeup.clear()
        return outcome

    async def __aiter__(self) -> AsyncIterator[People | Problem]:
        with suppress(EOFError):
            while outcome := await self.receive():
                yield outcome

    async def confirm(
        self, result: People, track: int | str, name: str, confidence: float = 1.0, *, with_face: bool = False
    ) -> int:
        """Tell the gateway who a track of this result is, as `GatewayClient.confirm` does."""
        return await asyncio.to_thread(self._confirm, result, track, name, confidence, with_face)

    async def close(self) -> None:
        """End the stream, and drop the readings that have not been sent."""
        await asyncio.to_thread(self._link.close)

    async def __aenter__(self) -> AsyncRobot:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
