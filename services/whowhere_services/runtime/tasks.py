"""Runs work in the background for as long as a service runs."""

import asyncio
import traceback
from collections.abc import Coroutine
from typing import Any

import structlog

_log = structlog.get_logger()


class BackgroundTasks:
    """Runs coroutines until the `with` block ends. One that fails is logged, and sets `have_failed`."""

    def __init__(self, *coroutines: Coroutine[Any, Any, None]) -> None:
        self.have_failed = False
        self._tasks: list[asyncio.Task[None]] = []
        self.start(*coroutines)

    def start(self, *coroutines: Coroutine[Any, Any, None]) -> None:
        for coroutine in coroutines:
            task = asyncio.create_task(coroutine)
            task.add_done_callback(self._ended)
            self._tasks.append(task)

    def __enter__(self) -> "BackgroundTasks":
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.have_failed = True
            # Outside a service, structlog would print each frame's variables, which can hold personal data.
            _log.error("a background task failed", exception="".join(traceback.format_exception(error)))
