"""Measures what work costs. Every section of the benchmark times its work with these functions."""

import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from support.helpers import WHOWHERE, metric
from whowhere_tools.operations.local_services import LocalService

_LIBC = ctypes.CDLL(None)
_MEMORY_POLL_S = 0.05


class Cost(NamedTuple):
    """Holds what one piece of work cost."""

    cpu_s: float
    """This is the CPU time of every process that took part."""
    elapsed_s: float
    """This is the time for which the caller waited."""
    peak_mb: float | None = None
    """For a command, this is the most memory that its processes held together."""

    def each(self, count: int) -> "Cost":
        """Return the cost of one item, if the work handled `count` of them."""
        return Cost(self.cpu_s / count, self.elapsed_s / count, self.peak_mb)


def cpu_s(pid: int) -> float:
    """Return the CPU seconds that a process has used. psutil would give them only in steps of 10 ms."""
    clock = ctypes.c_int()
    if error := _LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def children_cpu_s() -> float:
    """Return the CPU seconds that the services and databases which this process has started have used."""
    seconds = 0.0
    for child in psutil.Process().children(recursive=True):
        # PostgreSQL's workers come and go. The time of one that has ended passes to its parent.
        with suppress(OSError, psutil.NoSuchProcess):
            times = child.cpu_times()
            seconds += cpu_s(child.pid) + times.children_user + times.children_system
    return seconds


def cost_of(work: Callable[[], object], repeats: int = 1, *, warm_up: bool = False) -> Cost:
    """Return the mean CPU time and the median elapsed time of `work`.

    The CPU time includes that of every service and database that this process has started. With `warm_up`,
    the work is first done once more, without being timed.
    """
    if warm_up:
        work()
    before_s, elapsed_s = children_cpu_s() + time.process_time(), []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        elapsed_s.append(time.perf_counter() - start)
    # Listing the children takes time too, so this process's clock is read after it above, and before it here.
    spent_s = time.process_time() + children_cpu_s() - before_s
    return Cost(spent_s / repeats, statistics.median(elapsed_s))


def cost_of_each(step: Callable[..., object], items: Iterable[object], warm_up: int = 1) -> Cost:
    """Call `step` with each item in turn, and return the cost of one. The first `warm_up` are not timed."""
    items = list(items)
    for item in items[:warm_up]:
        step(item)
    remaining = iter(items[warm_up:])
    return cost_of(lambda: step(next(remaining)), len(items) - warm_up)


def cost_of_command(*words: object, folder: Path | None = None, check: bool = True) -> Cost:
    """Run `whowhere` with these arguments, and return its cost, with its start-up and its services.

    With `check`, an exit status other than 0 raises an error.
    """
    line, peak_bytes, start = [WHOWHERE, *map(str, words)], 0, time.perf_counter()
    before = os.times()
    with (
        tempfile.TemporaryFile() as log,
        psutil.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=log) as process,
    ):
        try:
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
                    family = process, *process.children(recursive=True)
                    peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
                    process.wait(_MEMORY_POLL_S)
        finally:
            if process.returncode is None:
                process.terminate()
        elapsed_s, after = time.perf_counter() - start, os.times()
        if check and process.returncode:
            log.seek(0)
            raise RuntimeError(f"whowhere {words[0]} failed: {log.read().decode()[-2000:]}")
    spent_s = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(spent_s, elapsed_s, peak_bytes / 1e6)


@contextmanager
def running(*words: object, folder: Path | None = None) -> Iterator[psutil.Popen]:
    """Run `whowhere` with these arguments during the block, and then terminate it."""
    line = [WHOWHERE, *map(str, words)]
    with psutil.Popen(line, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def memory_mb(pid: int) -> float:
    """Return the memory that a process holds now: its resident set."""
    return psutil.Process(pid).memory_info().rss / 1e6


def detector_calls(services: Mapping[str, LocalService]) -> float:
    """Return how many calls the detector has answered since it started, or 0 if there is no detector."""
    return metric(services["detector"], "whowhere_call_seconds_count") if "detector" in services else 0
