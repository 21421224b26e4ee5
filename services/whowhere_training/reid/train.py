"""Does the work of `whowhere train identity`, which rebuilds the default descriptor's weights."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from whowhere_tools.output.file_kinds import IDENTITY_METRIC, IDENTITY_NETWORK
from whowhere_tools.output.files import OutputFile
from whowhere_tools.output.terminal import say, with_progress
from whowhere_training.datasets.crops import group_by_person, read_crops


def train(folder: Path, split: str | None, steps: int, out: Path) -> None:
    """Train on the labelled crops in `folder`, and write network.npz and metric.npz to `out`."""
    # This imports PyTorch, which is optional and slow to load.
    from whowhere_training.reid.fit import fit

    people = group_by_person(list(read_crops(folder, split)), folder)
    out.mkdir(parents=True, exist_ok=True)
    files = OutputFile(out / "network.npz", IDENTITY_NETWORK), OutputFile(out / "metric.npz", IDENTITY_METRIC)
    for file in files:
        file.check()
    for file, arrays in zip(files, fit(list(people.values()), steps, _show_progress), strict=True):
        with file.writing() as unfinished:
            np.savez_compressed(unfinished, allow_pickle=False, **arrays)
    say(f"Wrote network.npz and metric.npz to {out}.")


def _show_progress(steps: range) -> Iterable[int]:
    return with_progress(steps, "Training", len(steps))
