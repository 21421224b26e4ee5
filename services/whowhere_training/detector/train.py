"""Implements `whowhere train detector`."""

from collections.abc import Collection, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import safetensors.numpy

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.readings import SensorKind
from whowhere_services.detector.models import DETR
from whowhere_services.detector.networks.architecture import network
from whowhere_services.runtime.models.fetch import weights_of
from whowhere_services.runtime.models.onnx_graph import Weights
from whowhere_tools.output.file_kinds import DETECTOR_NETWORK, DETECTOR_WEIGHTS
from whowhere_tools.output.files import OutputFile
from whowhere_tools.output.terminal import say, with_progress
from whowhere_training.datasets.detection import read_set
from whowhere_training.datasets.labelled_images import LabelledImages
from whowhere_training.detector.scenes import scene

# Training is refused with fewer frames.
_MIN_FRAMES = 20
# The mean loss is printed after every this many rounds.
_REPORT_ROUNDS = 100
# In the set with the most colour images, one frame in this many is left out, to calibrate the scores on.
_HELD_OUT_PERIOD = 12


def _checked_sets(folders: Sequence[Path], without: Collection[str]) -> dict[str, list[LabelledImages]]:
    """Read each folder's split `train`, less the recordings in `without`. Refuse sets that cannot teach."""
    sets = {str(folder.resolve()): read_set(folder, "train") for folder in folders}
    recordings = {frame.recording for frames in sets.values() for frame in frames}
    if unknown := sorted(set(without) - recordings):
        raise InvalidInputError(f"--without {unknown[0]}: no set has that recording in its split `train`")
    sets = {name: [each for each in frames if each.recording not in without] for name, frames in sets.items()}
    frames = [frame for each in sets.values() for frame in each]
    if len(frames) < _MIN_FRAMES:
        raise InvalidInputError(
            f"the sets have {len(frames)} frames to train on, and {_MIN_FRAMES} are the least"
        )
    if not any(frame.present for frame in frames):
        raise InvalidInputError("nobody is present in any frame of the sets")
    for name, each in sets.items():
        if any(frame.boxes is None and SensorKind.COLOR not in frame.images for frame in each):
            raise InvalidInputError(f"{name} needs a box for each person, or colour pictures to find them in")
    return sets


def train(
    folders: Sequence[Path],
    without: Collection[str],
    out: Path,
    rounds: int,
    slim: int,
    scenes: int,
    seed: int,
) -> None:
    """Train a network on the labelled folders, and write it to `out`, with its weights file beside it.

    The head is trained for `rounds` rounds, on the folders and on `scenes` simulated scenes. If `slim` is
    above 0, the network is then pruned and distilled for that many rounds.
    """
    if out.suffix != ".onnx":
        raise InvalidInputError(f"--out {out} must be a file that ends in .onnx")
    network_file = OutputFile(out, DETECTOR_NETWORK)
    weights_file = OutputFile(out.with_suffix(".safetensors"), DETECTOR_WEIGHTS)
    network_file.check()
    weights_file.check()
    if not find_spec("torch"):
        raise UnavailableError("training needs torch: install whowhere with the `train` extra")
    sets = _checked_sets(folders, without)

    from whowhere_training.detector import batches, calibration, distillation, fitting, teacher

    detr = weights_of(DETR)
    labeller = teacher.Teacher(detr)
    sets = {
        name: list(map(labeller.boxed, with_progress(each, "boxing", len(each))))
        for name, each in sets.items()
    }
    largest = max(sets, key=lambda name: sum(SensorKind.COLOR in frame.images for frame in sets[name]))
    held_out = [frame for frame in sets[largest][::_HELD_OUT_PERIOD] if SensorKind.COLOR in frame.images]
    sets[largest] = [frame for frame in sets[largest] if frame not in held_out]
    sets[batches.SIMULATED] = list(map(scene, with_progress(range(scenes), "simulating", scenes)))

    def fitted(training: fitting.HeadTraining | distillation.Distillation, title: str, count: int) -> Weights:
        losses = []
        for done, pair in enumerate(with_progress(training.rounds(count), title, count), 1):
            losses.append(pair)
            if done % _REPORT_ROUNDS == 0 or done == count:
                color, others = np.mean(losses[-_REPORT_ROUNDS:], axis=0)
                say(f"round {done} of {count}: loss {color:.3f} on colour, {others:.3f} on depth and heat")
        trained = training.trained()
        if not (calibrated := calibration.calibrated(detr, trained, held_out)):
            say(
                "The held-out frames gave too few boxes to calibrate on, so the scores are not probabilities."
            )
        return calibrated or trained

    weights = fitted(fitting.HeadTraining(sets, detr, seed), "training", rounds)
    if slim:
        weights = fitted(distillation.Distillation(sets, detr, weights, seed), "slimming", slim)
    weights_file.write(safetensors.numpy.save(dict(weights)))
    network_file.write(network(detr, weights).SerializeToString())
    say(f"Wrote {out}. Use it with --set detector.network={out}")
