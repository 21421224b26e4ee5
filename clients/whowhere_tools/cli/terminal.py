"""Messages and progress, on standard error."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

from whowhere.results import Problem

Item = TypeVar("Item")


def say(message: str) -> None:
    print(message, file=sys.stderr)


def with_progress(items: Iterable[Item], doing: str, total: int | None) -> Iterator[Item]:
    bar = Progress(
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        # Redirected lines are drawn above the bar, on standard error: right only if both are the terminal.
        redirect_stdout=sys.stdout.isatty(),
    )
    with bar:
        task = bar.add_task(doing, total=total)
        for item in items:
            yield item
            bar.advance(task)


class ProblemLog:
    """Says each kind of problem once, and at the end how often it came."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def report(self, problem: Problem) -> None:
        kind = problem.sensor, re.sub(r"-?\d+(\.\d+)?", "N", problem.cause)
        self._counts[kind] += 1
        if self._counts[kind] == 1:
            say(f"{problem.sensor} at {problem.stamp_ns} ns: {problem.cause}")

    def close(self) -> None:
        for (sensor, cause), count in self._counts.items():
            if count > 1:
                say(f"{sensor}, {count} times in all: {cause}")
