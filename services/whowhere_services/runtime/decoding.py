"""Runs work on images outside the event loop, without letting large images take all the memory."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

LARGE_PIXELS = 4_000_000
"""Images of more than this many pixels are decoded one at a time."""

# Decoding the largest allowed image takes over 300 MB for a moment, so large ones share a single thread.
_ONE_AT_A_TIME = ThreadPoolExecutor(1, "large-images")
# More threads than cores would finish no sooner, and would take the cores from the work on scans.
_ONE_FOR_EACH_CORE = ThreadPoolExecutor(os.cpu_count(), "images")


async def in_thread(pixel_count: int, work: Callable[[], Result]) -> Result:
    """Run `work` on another thread. `pixel_count` is the size of the image that it decodes."""
    threads = _ONE_AT_A_TIME if pixel_count > LARGE_PIXELS else _ONE_FOR_EACH_CORE
    return await asyncio.get_running_loop().run_in_executor(threads, work)
