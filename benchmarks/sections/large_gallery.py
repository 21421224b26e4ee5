"""Measures the identity service's memory with 10,000 people, each with an outfit of the largest size.

It writes a temporary gallery of 2 GB.
"""

from collections.abc import Iterator
from pathlib import Path

from galleries import add_variants, drawn_crops
from support.gallery import serving
from tables import Table, duration
from timing import cpu_s, memory_mb

_PEOPLE = 10_000


def measure(folder: Path) -> Iterator[Table]:
    with serving(folder / "gallery.db") as client:
        client.enroll("model", drawn_crops(80))
        add_variants(client, next(client.export_outfits()), range(_PEOPLE - 1))
    with serving(folder / "gallery.db") as client:

        def row(step: str) -> tuple[str, str, str]:
            return step, f"{memory_mb(client.process.pid):.0f}", duration(cpu_s(client.process.pid))

        rows = [row("starting")]
        for _ in range(500):
            client.identify(drawn_crops(1))
        rows.append(row("identifying 500 crops"))
        for number in range(5):
            client.enroll(f"new {number}", drawn_crops(20))
            client.identify(drawn_crops(1))
        rows.append(row("enrolling 5 people"))
    yield Table("large-gallery", (f"with {_PEOPLE:,} people, after", "MB", "the service's CPU so far"), rows)
