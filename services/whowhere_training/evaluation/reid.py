"""Does the work of `whowhere evaluate identity`, which scores each method on labelled crops."""

import io
import json
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import numpy as np
import PIL.Image
from scipy.stats import ttest_ind_from_stats

from whowhere.errors import InvalidInputError
from whowhere_services.identity.models import BODY_PARTS
from whowhere_services.identity.recognition import Method, Recogniser
from whowhere_tools.operations import fetch_models
from whowhere_tools.output.file_kinds import PICTURE, marked_picture
from whowhere_tools.output.files import OutputFile
from whowhere_tools.output.terminal import say, with_progress
from whowhere_training.datasets.crops import group_by_person, read_crops
from whowhere_training.evaluation.reid_protocols import Labels, Outcome, Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# These accuracies, in percent, are from Cielniak and Duckett's Table 2, for nine people before a web camera.
_PUBLISHED = {
    "minimum-distance": "69.06 ± 1.64",
    "bayes": "80.01 ± 2.44",
    "feedforward": "81.28 ± 3.62",
    "elman": "84.50 ± 1.86",
    "esom": "92.16 ± 1.12",
}

Outcomes = Mapping[str, Mapping[str, Outcome]]
"""The outcomes are keyed by protocol, and then by method."""


def _methods(names: Sequence[str] | None) -> list[Method]:
    known: tuple[Method, ...] = get_args(Method)
    if unknown := set(names or ()) - set(known):
        raise InvalidInputError(f"{min(unknown)!r} is none of the methods: {', '.join(known)}")
    return [method for method in known if not names or method in names]


def evaluate(
    folder: Path,
    split: str | None,
    chosen: Sequence[str] | None,
    repeats: int,
    pictures: Path | None,
    as_json: bool,
    network: Path | None = None,
) -> None:
    """Print the scores of the chosen methods, or of all, and those of the user's `network`.

    `repeats` is the number of random splits.
    """
    methods, crops = _methods(chosen), list(read_crops(folder, split))
    people = group_by_person(crops, folder)
    if pictures:
        pictures.mkdir(parents=True, exist_ok=True)
        for name in ("confusion.png", "open-set.png"):
            OutputFile(pictures / name, PICTURE).check()
    if "body-parts" in methods:
        fetch_models.fetch(BODY_PARTS, say)
    recognisers: dict[str, Recogniser] = {method: Recogniser(method) for method in methods}
    if network:
        recognisers["network"] = Recogniser(network=network)
    numbers = np.repeat(np.arange(len(people)), [len(own) for own in people.values()])
    labels = Labels(numbers, np.unique([crop.camera for crop in crops], return_inverse=True)[1])
    say(f"{len(crops)} crops of {len(people)} people.")

    splits = {"later frames": labels.later_frames(), "another camera": labels.another_camera()}
    usable = {protocol: [each for each in pairs if each[1].any()] for protocol, pairs in splits.items()}
    outcomes: dict[str, dict[str, Outcome]] = {protocol: {} for protocol, pairs in usable.items() if pairs}
    scores: dict[str, list[float]] = {}
    for method, recogniser in with_progress(recognisers.items(), "Scoring", len(recognisers)):
        trial = Trial(
            method, recogniser.descriptor, recogniser.describe(crop.pixels for crop in crops), labels
        )
        scores[method] = [trial.random_split_accuracy(seed) for seed in range(repeats)]
        for protocol, by_method in outcomes.items():
            by_method[method] = trial.as_served(usable[protocol])

    print((_as_json if as_json else _as_text)(scores, outcomes))
    if pictures and outcomes:
        _draw(outcomes, list(people), pictures)


def _draw(outcomes: Outcomes, names: Sequence[str], folder: Path) -> None:
    from whowhere_training.evaluation import reid_plots

    hardest = list(outcomes)[-1]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        _save(reid_plots.confusion(hardest, outcomes[hardest], names), folder / "confusion.png")
    _save(reid_plots.open_set(outcomes), folder / "open-set.png")
    say(f"Drew confusion.png and open-set.png in {folder}.")


def _save(figure: "Figure", path: Path) -> None:
    plain = io.BytesIO()
    figure.savefig(plain, format="png")
    OutputFile(path, PICTURE).write(marked_picture(PIL.Image.open(plain), path))


def _summary(scores: Sequence[float]) -> tuple[float, float, int]:
    """Return the mean, the sample standard deviation and the count."""
    return float(np.mean(scores)), float(np.std(scores, ddof=1)), len(scores)


def _p_value(these: Sequence[float], those: Sequence[float]) -> float:
    """Return the p-value of Student's two-sided t-test. Scores that are all equal give 1."""
    return float(np.nan_to_num(ttest_ind_from_stats(*_summary(these), *_summary(those)).pvalue, nan=1))


def _as_json(scores: Mapping[str, Sequence[float]], outcomes: Outcomes) -> str:
    lines = []
    for method, own in scores.items():
        mean, deviation, _ = _summary(own)
        p_values = {other: _p_value(own, scores[other]) for other in scores if other != method}
        line = {"method": method, "random_split": {"mean": mean, "deviation": deviation, "p": p_values}}
        for protocol, by_method in outcomes.items():
            figures = by_method[method].figures().items()
            line[protocol.replace(" ", "_")] = {key: None if math.isnan(x) else x for key, x in figures}
        lines.append(json.dumps(line))
    return "\n".join(lines)


def _table(title: str, rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
    return "\n".join([title, *lines])


def _as_text(scores: Mapping[str, Sequence[float]], outcomes: Outcomes) -> str:
    accuracy, tests = [["method", "in the paper", "random split"]], [["method", *scores]]
    for method, own in scores.items():
        accuracy.append([method, _PUBLISHED.get(method, "-"), "{:.2f} ± {:.2f}".format(*_summary(own))])
        tests.append(
            [method, *("-" if own is each else f"{_p_value(own, each):.3f}" for each in scores.values())]
        )
    for protocol, by_method in outcomes.items():
        accuracy[0].append(protocol)
        for row, outcome in zip(accuracy[1:], by_method.values(), strict=True):
            row.append(f"{outcome.figures()['rank1']:.1f}")
    tables = [_table("Best candidate right, with everybody enrolled (%)", accuracy)]
    if len(scores) > 1:
        tables.append(_table("Student's t-test of the random splits (p)", tests))
    for protocol, by_method in outcomes.items():
        rows = [["method", "enrolled people named", "strangers named"]]
        for method, outcome in by_method.items():
            rows.append([method, *(f"{outcome.figures()[key]:.1f}" for key in ("named", "strangers_named"))])
        tables.append(_table(f"With half of the people enrolled: {protocol} (%)", rows))
    return "\n\n".join(tables)
