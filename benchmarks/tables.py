"""Formats the benchmark's results as Markdown tables, and puts them into the manual."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from timing import Cost


class SkippedError(Exception):
    """Says why a section cannot run on this machine."""


class Table(NamedTuple):
    """Holds one table. In the manual, it follows the line `<!-- benchmark: NAME -->`."""

    name: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]

    def markdown(self) -> str:
        lines = self.columns, ["---"] * len(self.columns), *self.rows
        return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


class Growth(NamedTuple):
    """Holds the cost of one kind of work on a usual input, and on one that is ten times as large."""

    work: str
    sizes: str
    costs: Sequence[Cost]


def number(value: float) -> str:
    """Return a number with three significant digits, and no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def duration(seconds: float) -> str:
    return f"{number(seconds)} s" if seconds >= 0.9995 else f"{number(1000 * seconds)} ms"


def growth_table(name: str, growths: Iterable[Growth]) -> Table:
    """Return the table of work at two sizes. If it has commands, it gets a column for their memory."""
    columns = ["work", "sizes", "CPU", "CPU at ten times", "growth", "elapsed", "elapsed at ten times", "MB"]
    rows = []
    for work, sizes, (usual, large) in growths:
        cpu = duration(usual.cpu_s), duration(large.cpu_s), f"{large.cpu_s / usual.cpu_s:.1f}"
        rows.append([work, sizes, *cpu, duration(usual.elapsed_s), duration(large.elapsed_s)])
        rows[-1].append("" if usual.peak_mb is None else f"{usual.peak_mb:.0f}, {large.peak_mb:.0f}")
    if any(row[-1] for row in rows):
        return Table(name, columns, rows)
    return Table(name, columns[:-1], [row[:-1] for row in rows])


def put_into(page: Path, table: Table) -> None:
    """Replace the table of this name in a page, and leave the rest of the page as it is."""
    marker = f"<!-- benchmark: {table.name} -->\n"
    old_table = re.compile(rf"{re.escape(marker)}(\n?(\|.*\n)+)?")
    text, count = old_table.subn(lambda _: f"{marker}\n{table.markdown()}", page.read_text())
    if count != 1:
        raise ValueError(f"{page} must have the line {marker.strip()} once")
    page.write_text(text)
