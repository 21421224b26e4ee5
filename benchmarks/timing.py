"""Measures what work costs. Every section of the benchmark times its work with these functions."""

import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from support.helpers import WHOWHERE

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


def _cpu_by_pid(pids: Iterable[int]) -> dict[int, float]:
    seconds = {}
    for pid in pids:
        # PostgreSQL's workers come and go.
        with suppress(OSError):
            seconds[pid] = cpu_s(pid)
    return seconds


def cost_of(work: Callable[[], object], repeats: int = 1, *, warm_up: bool = False) -> Cost:
    """Return the mean CPU time and the median elapsed time of `work`.

    The CPU time includes that of every service and database that this process has started. With `warm_up`,
    the work is first done once more, without being timed.
    """
    if warm_up:
        work()
    pids = [os.getpid(), *(each.pid for each in psutil.Process().children(recursive=True))]
    before, elapsed_s = _cpu_by_pid(pids), []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        elapsed_s.append(time.perf_counter() - start)
    spent_s = sum(seconds - before[pid] for pid, seconds in _cpu_by_pid(before).items())
    return Cost(spent_s / repeats, statistics.median(elapsed_s))


def cost_of_each(step: Callable[..., object], items: Iterable[object], warm_up: int = 1) -> Cost:
    """Call `step` with each item in turn, and return the cost of one. The first `warm_up` are not timed."""
    items = list(items)
    for item in items[:warm_up]:
        step(item)
    remaining = iter(items[warm_up:])
    return cost_of(lambda: step(next(remaining)), len(items) - warm_up)


def cost_of_command(*words: object, folder: Path | None = None) -> Cost:
    """Run `whowhere` with these arguments, and return its cost, with its start-up and its services."""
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
        if process.returncode:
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
