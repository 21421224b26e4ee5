"""Runs work on images off the event loop, without letting large images take all the memory."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

LARGE_PIXELS = 4_000_000
# Decoding an image at the limit takes over 300 MB for a moment, so large ones take turns.
_ONE_AT_A_TIME = ThreadPoolExecutor(1, "large-images")


async def in_thread(pixel_count: int, work: Callable[[], Result]) -> Result:
    """Run work that decodes so many pixels."""
    threads = _ONE_AT_A_TIME if pixel_count > LARGE_PIXELS else None
    return await asyncio.get_running_loop().run_in_executor(threads, work)
