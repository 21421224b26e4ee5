"""Times the commands that need no neural network, whose time is nearly all start-up."""

from collections.abc import Iterator
from pathlib import Path

from galleries import add_variants, drawn_crops
from support.gallery import event, serving
from tables import Table, duration
from timing import cost_of_command

_PEOPLE = 50
_RUNS = 3
_COMMANDS = "--help", "people list", "maps list", "areas list", "history events", "history robots"


def measure(folder: Path) -> Iterator[Table]:
    with serving(folder / "gallery.db") as client:
        client.enroll("model", drawn_crops(10))
        add_variants(client, next(client.export_outfits()), range(_PEOPLE - 1))
        client.record([event("identified", "model") for _ in range(_PEOPLE)])
    rows = []
    for line in _COMMANDS:
        costs = [cost_of_command(*line.split(), folder=folder) for _ in range(_RUNS)]
        cost = sorted(costs, key=lambda each: each.elapsed_s)[_RUNS // 2]
        rows.append((f"`{line}`", duration(cost.elapsed_s), duration(cost.cpu_s), f"{cost.peak_mb:.0f}"))
    yield Table("startup", ("command", "elapsed", "CPU", "MB"), rows)
