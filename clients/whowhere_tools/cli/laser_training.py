"""`train laser`."""

import time
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere_services.tracker.clips import Clip
from whowhere_services.tracker.training import examples, fitting
from whowhere_tools.cli.terminal import say, with_progress


def train(folder: Path, out: Path, held_out: Collection[str], clips: int, epochs: int, seed: int) -> None:
    started = time.monotonic()
    paths = {path.stem: path for path in sorted(folder.iterdir()) if path.suffix.lower() == ".npz"}
    if unknown := [name for name in held_out if name not in paths]:
        raise InvalidInputError(f"{folder} has no recording called {unknown[0]}")
    if not paths.keys() - held_out:
        raise InvalidInputError(f"{folder} has no .npz recording to learn from")
    if not out.parent.is_dir() or out.is_dir() or out.parent.samefile(folder):
        raise InvalidInputError("--out must be a file in a folder that exists, apart from the recordings")
    recordings = [Clip.load(path) for name, path in paths.items() if name not in held_out]

    rng = np.random.default_rng(seed)
    scenes = with_progress(islice(examples.clips(rng, recordings), clips), "making scenes", clips)
    gathered = examples.gather(rng, scenes)
    say(
        f"Learning from {len(gathered.on_person):,} windows, {gathered.on_person.mean():.0%} of them on people."
    )
    fitting.fit(rng, gathered, epochs, with_progress(range(epochs), "fitting", epochs)).save(out)
    say(f"Wrote {out} in {time.monotonic() - started:.0f} s.")
