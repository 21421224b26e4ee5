"""Implements `whowhere train laser`: it makes scenes, fits the network, calibrates it and saves it."""

import time
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere_tools.output.file_kinds import LASER_WEIGHTS
from whowhere_tools.output.files import OutputFile
from whowhere_tools.output.terminal import say, with_progress
from whowhere_training.datasets.laser_clips import Clip
from whowhere_training.laser import examples, fitting

_CLIPS_TO_CALIBRATE = 1000


def train(folder: Path, out: Path, held_out: Collection[str], clips: int, epochs: int, seed: int) -> None:
    """Train on the .npz recordings in a folder, except those whose names are in `held_out`."""
    started = time.monotonic()
    paths = {path.stem: path for path in sorted(folder.iterdir()) if path.suffix.lower() == ".npz"}
    if unknown := [name for name in held_out if name not in paths]:
        raise InvalidInputError(f"{folder} has no recording called {unknown[0]}")
    if not paths.keys() - held_out:
        raise InvalidInputError(f"{folder} has no .npz recording to learn from")
    output = OutputFile(out, LASER_WEIGHTS)
    output.check()
    if out.parent.samefile(folder):
        raise InvalidInputError("--out must lie apart from the recordings, or it would be taken for one")
    recordings = [Clip.load(path) for name, path in paths.items() if name not in held_out]

    rng = np.random.default_rng(seed)
    scenes = examples.clips(rng, recordings)
    gathered = examples.gather(rng, with_progress(islice(scenes, clips), "making scenes", clips))
    say(f"Learning from {len(gathered.on_person):,} windows, {gathered.on_person.mean():.0%} on people.")
    network = fitting.fit(rng, gathered, epochs, with_progress(range(epochs), "fitting", epochs))
    fresh = (
        sample
        for clip in islice(scenes, min(clips, _CLIPS_TO_CALIBRATE))
        for sample in examples.scan_samples(rng, clip)
    )
    with output.writing() as unfinished:
        fitting.calibrated(network, fresh).save(unfinished)
    say(f"Wrote {out} in {time.monotonic() - started:.0f} s.")
