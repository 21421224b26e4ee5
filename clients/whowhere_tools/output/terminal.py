"""Prints data on standard output, and messages and progress on standard error."""

import math
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeVar

from whowhere.results import Problem
from whowhere_services.common.printable import printable
from whowhere_tools.output.text_output import problem_kind

Item = TypeVar("Item")


def say(message: str) -> None:
    """Print one line of a message, on standard error."""
    print(printable(message), file=sys.stderr)


def show(line: str) -> None:
    """Print one line of data, on standard output."""
    print(printable(line), flush=True)


def with_progress(items: Iterable[Item], doing: str, total: int | None) -> Iterator[Item]:
    """Yield the items, and show a progress bar labelled `doing` if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(
        console=Console(stderr=True),
        transient=True,
        # Rich would print standard output above the bar, on standard error. That is right only if
        # standard output is the terminal too.
        redirect_stdout=sys.stdout.isatty(),
    )
    with bar:
        task = bar.add_task(doing, total=total)
        for item in items:
            yield item
            bar.advance(task)


class ProblemLog:
    """Prints problems without flooding the terminal.

    Each kind of problem is printed once, and again if it recurs more than `repeat_after_s` later.
    """

    def __init__(self, repeat_after_s: float = math.inf) -> None:
        self._repeat_after_s = repeat_after_s
        self._counts: Counter[tuple[str, str]] = Counter()
        self._printed_at_s: dict[tuple[str, str], float] = {}

    def report(self, problem: Problem) -> None:
        """Count a problem, and print it unless its kind was printed recently."""
        kind = problem_kind(problem)
        self._counts[kind] += 1
        if (
            kind not in self._printed_at_s
            or time.monotonic() - self._printed_at_s[kind] > self._repeat_after_s
        ):
            self._printed_at_s[kind] = time.monotonic()
            when = f" at {problem.stamp_ns} ns" if problem.stamp_ns else ""
            say(f"{problem.sensor}{when}: {problem.cause}")

    def close(self) -> None:
        """Print how often each kind of problem came, if it came more than once."""
        for (sensor, cause), count in self._counts.items():
            if count > 1:
                say(f"{sensor}, {count} times in all: {cause}")
