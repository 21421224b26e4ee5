"""Times the RPCs and the commands on simulated inputs: a usual one, and one ten times as large."""

from collections.abc import Iterator
from pathlib import Path

import calls
import commands
import streams
from inputs import SEED
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation, introductions


def measure(folder: Path) -> Iterator[str]:
    readings = list(Simulation(SEED, 10).readings())
    crops = [crop for own in crops_by_person(*introductions(CAST, SEED), print).values() for crop in own]
    yield from ("| work | sizes | usual | ten times |", "| --- | --- | --- | --- |")
    for rows in (
        calls.measure(readings, crops, folder),
        commands.measure(readings, crops, folder),
        streams.measure(readings, folder),
    ):
        yield from (f"| {row.work} | {row.sizes} | {' | '.join(row.figures)} |" for row in rows)
