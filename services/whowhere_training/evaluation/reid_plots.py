"""Draws the confusion matrices and the open-set curves of `whowhere evaluate identity`."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from whowhere_training.evaluation.reid_protocols import Outcome

# With more people than this, the axes show no names.
_MAX_LABELS = 40
_LABEL_CHARACTERS = 14
_COLUMNS = 3


def confusion(protocol: str, outcomes: Mapping[str, Outcome], names: Sequence[str]) -> Figure:
    """Draw one confusion matrix for each method, with everybody enrolled."""
    columns, rows = min(len(outcomes), _COLUMNS), -(-len(outcomes) // _COLUMNS)
    figure = Figure((4.6 * columns + 1, 4.6 * rows + 0.4), layout="constrained")
    figure.suptitle(f"Who is taken for whom: {protocol}")
    for place, (method, outcome) in enumerate(outcomes.items(), 1):
        counts = np.zeros((len(names), len(names)))
        np.add.at(counts, (outcome.closed.truth, outcome.closed.best), 1)
        axes = figure.add_subplot(rows, columns, place, xlabel="best candidate", ylabel="truth")
        axes.set_title(f"{method}: {outcome.figures()['rank1']:.1f} %")
        image = axes.imshow(counts / counts.sum(axis=1, keepdims=True).clip(1), cmap="Blues", vmin=0, vmax=1)
        if len(names) <= _MAX_LABELS:
            labels = [name[:_LABEL_CHARACTERS] for name in names]
            axes.set_xticks(range(len(names)), labels, fontsize=7, parse_math=False, rotation=90)
            axes.set_yticks(range(len(names)), labels, fontsize=7, parse_math=False)
    figure.colorbar(
        image, ax=figure.axes, format=PercentFormatter(1), shrink=0.6, label="of a person's crops"
    )
    return figure


def open_set(outcomes: Mapping[str, Mapping[str, Outcome]]) -> Figure:
    """Plot the people named against the strangers named, for every threshold on the score."""
    figure = Figure((5.5 * len(outcomes) + 1.5, 4.6), layout="constrained")
    figure.suptitle("Half of the people enrolled. A dot is the service's own threshold.")
    for place, (protocol, by_method) in enumerate(outcomes.items(), 1):
        axes = figure.add_subplot(1, len(outcomes), place, title=protocol)
        for method, outcome in by_method.items():
            truth, best, score, _, is_enrolled = outcome.open
            order = np.argsort(-score)
            strangers = 100 * np.cumsum(~is_enrolled[order]) / max((~is_enrolled).sum(), 1)
            named = 100 * np.cumsum((truth == best)[order]) / is_enrolled.sum()
            (line,) = axes.plot(strangers, named, label=method)
            own = outcome.figures()
            axes.plot(own["strangers_named"], own["named"], "o", color=line.get_color(), clip_on=False)
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        axes.set(xlabel="strangers named, %", ylabel="enrolled people named rightly, %")
        axes.set(xlim=(0, 100), ylim=(0, 101))
        axes.set_xticks(ticks := [0, 1, 2, 5, 10, 20, 50, 100], map(str, ticks))
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure
