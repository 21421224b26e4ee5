"""What commands print: data on standard output, and messages and progress on standard error."""

import math
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeVar

from whowhere.results import Problem
from whowhere_services.common.printable import printable
from whowhere_tools.output.text_output import kind_of

Item = TypeVar("Item")


def say(message: str) -> None:
    """Print one line of a message."""
    print(printable(message), file=sys.stderr)


def show(line: str) -> None:
    """Print one line of data, on standard output."""
    print(printable(line), flush=True)


def with_progress(items: Iterable[Item], doing: str, total: int | None) -> Iterator[Item]:
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(
        console=Console(stderr=True),
        transient=True,
        # Redirected lines are drawn above the bar, on standard error: right only if both are the terminal.
        redirect_stdout=sys.stdout.isatty(),
    )
    with bar:
        task = bar.add_task(doing, total=total)
        for item in items:
            yield item
            bar.advance(task)


class ProblemLog:
    """Says each kind of problem once, or again after `again_s`; and at the end how often it came."""

    def __init__(self, again_s: float = math.inf) -> None:
        self._again_s = again_s
        self._counts: Counter[tuple[str, str]] = Counter()
        self._said_s: dict[tuple[str, str], float] = {}

    def report(self, problem: Problem) -> None:
        kind = kind_of(problem)
        self._counts[kind] += 1
        if kind not in self._said_s or time.monotonic() - self._said_s[kind] > self._again_s:
            self._said_s[kind] = time.monotonic()
            when = f" at {problem.stamp_ns} ns" if problem.stamp_ns else ""
            say(f"{problem.sensor}{when}: {problem.cause}")

    def close(self) -> None:
        for (sensor, cause), count in self._counts.items():
            if count > 1:
                say(f"{sensor}, {count} times in all: {cause}")
