"""Writes a study as one HTML page, which has no scripts, no links and none of the images."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from whowhere_services.detector.baselines.multiclassifier.classifiers import CLASSIFIERS, Answers
from whowhere_services.detector.baselines.multiclassifier.model import Choice
from whowhere_services.detector.baselines.multiclassifier.transforms import ORIGINAL, TRANSFORMS
from whowhere_training.multiclassifier.hierarchy import Branch
from whowhere_training.multiclassifier.study import INNER_FOLDS, OUTER_FOLDS, Study

HEADINGS = "split", "method", "accuracy", "balanced", "precision", "recall", "TP", "FP", "TN", "FN"
_LABELS = {False: "nobody", True: "somebody"}
# These are the sizes in the drawing of the tree, in pixels.
_COLUMN = 100
_ROW = 120
_NODE_WIDTH = 170
_NODE_HEIGHT = 62
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: white; max-width: 1150px;
       margin: 2em auto; padding: 0 1em }
p { max-width: 50em } h2 { margin-top: 1.8em }
section { display: flex; flex-wrap: wrap; gap: 1em 2em; align-items: start; overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600 }
th, td { padding: 2px 6px; border-bottom: 1px solid #d8dee4; text-align: right; white-space: nowrap }
th[scope=row], .words { text-align: left } th[scope=row] { font-weight: normal }
.best { font-weight: 700; background: #dcf2e3 }
svg { max-width: 100%; margin-bottom: 1.5em; font-size: 13px; text-anchor: middle }
svg line { stroke: #6e7781 }
svg rect { fill: #e7f0fb; stroke: #3b6ea8 } rect.nobody { fill: #f0f2f4; stroke: #6e7781 }
rect.somebody { fill: #dcf2e3; stroke: #2d7d46 }
.said { paint-order: stroke; stroke: white; stroke-width: 6px; font-style: italic }
"""


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def estimate_rows(study: Study) -> list[Sequence[str]]:
    """Return a row of cells under `HEADINGS` for each split and method."""
    return [
        [split, method, *map(_percent, matrix.metrics().values()), *map(str, matrix)]
        for split, matrices in study.estimates.items()
        for method, matrix in matrices.items()
    ]


def _table(
    caption: str, headings: Iterable[str], rows: Iterable[Sequence[str]], words: int = 1, best: str = ""
) -> str:
    """Return an HTML table. The first `words` columns hold text. Cells equal to `best` are highlighted."""
    head = "".join(
        f"<th class={'words' if index < words else 'number'}>{escape(cell)}</th>"
        for index, cell in enumerate(headings)
    )
    body = "".join(
        "<tr>"
        + "".join(f"<th scope=row>{escape(cell)}</th>" for cell in row[:words])
        + "".join(f"<td{' class=best' * (cell == best)}>{escape(cell)}</td>" for cell in row[words:])
        + "</tr>\n"
        for row in rows
    )
    return f"<table><caption>{escape(caption)}</caption><tr>{head}</tr>\n{body}</table>"


def tree_svg(root: Branch, present: Answers) -> str:
    """Draw the hierarchy as in the paper's Figure 13.

    Each leaf has its own column, and a node is centred above its two answers.
    """
    lines, boxes, leaves = [], [], []

    def box(x: float, depth: int, width: int, kind: str, *texts: str) -> None:
        top = depth * _ROW + 2
        boxes.append(
            f'<rect class="{kind}" x="{x - width / 2}" y="{top}" width="{width}" '
            f'height="{_NODE_HEIGHT}" rx="8"/>'
        )
        for index, text in enumerate(texts):
            boxes.append(
                f'<text x="{x}" y="{top + 19 + 17 * index}" '
                f'font-weight="{400 if index else 700}">{text}</text>'
            )

    def leaf(branch: Branch, answer: bool, depth: int) -> float:
        truth = present[branch.cases[branch.answers == answer]]
        leaves.append(depth)
        x = _COLUMN * len(leaves)
        box(
            x,
            depth,
            _COLUMN - 12,
            _LABELS[answer],
            _LABELS[answer],
            f"{len(truth)} cases",
            f"{(truth != answer).sum()} wrong",
        )
        return x

    def node(branch: Branch, depth: int) -> float:
        ends = {
            answer: node(branch.below[answer], depth + 1)
            if answer in branch.below
            else leaf(branch, answer, depth + 1)
            for answer in _LABELS
        }
        x, top, bottom = sum(ends.values()) / 2, depth * _ROW + _NODE_HEIGHT + 2, (depth + 1) * _ROW + 2
        for answer, end in ends.items():
            lines.append(f'<line x1="{x}" y1="{top}" x2="{end}" y2="{bottom}"/>')
            lines.append(
                f'<text class="said" x="{0.3 * x + 0.7 * end}" y="{bottom - 14}">{_LABELS[answer]}</text>'
            )
        cue, transform, classifier = branch.choice
        box(
            x,
            depth,
            _NODE_WIDTH,
            "node",
            cue,
            f"{transform}, {classifier}",
            f"{len(branch.cases)} cases, {branch.errors} wrong",
        )
        return x

    node(root, 0)
    width, height = _COLUMN * (len(leaves) + 1), max(leaves) * _ROW + _NODE_HEIGHT + 4
    shapes = "\n".join(lines + boxes)
    size = f'width="{width}" viewBox="0 0 {width} {height}"'
    return f'<svg role="img" aria-label="The hierarchy" {size}>{shapes}</svg>'


def _layers(study: Study) -> str:
    count, rows = len(study.roots), []
    for root in study.roots:
        layers = [_percent(1 - errors / len(study.present)) for errors in root.errors_by_layer(study.present)]
        rows.append([root.choice.cue, *layers, *"-" * (count - len(layers))])
    return _table(
        "Each cue as the root (the paper's Table 8)",
        ["root", *(f"layer {n + 1}" for n in range(count))],
        rows,
    )


def _validations(study: Study) -> tuple[str, str]:
    """Return the HTML of the two summary tables, and the HTML of the tables for each cue."""
    accuracies, numbers = study.accuracies, {name: number for number, name in enumerate(TRANSFORMS)}
    originals, bests, tables = [], [], []
    for cue in dict.fromkeys(choice.cue for choice in accuracies):
        names = [name for name in TRANSFORMS if any(choice[:2] == (cue, name) for choice in accuracies)]
        grid = np.array(
            [[accuracies[Choice(cue, name, classifier)] for classifier in CLASSIFIERS] for name in names]
        )
        originals.append([cue, *map(_percent, grid[names.index(ORIGINAL)])])
        bests.append([cue, *(f"{_percent(column.max())} {names[column.argmax()]}" for column in grid.T)])
        rows = [
            [f"{numbers[name]} {name}", *map(_percent, row)] for name, row in zip(names, grid, strict=True)
        ]
        tables.append(
            _table(f"{cue} (Tables 3 to 5)", ["transform", *CLASSIFIERS], rows, best=_percent(grid.max()))
        )
    summaries = _table("The originals (Tables 2 and 6)", ["cue", *CLASSIFIERS], originals)
    summaries += _table("Each classifier's best transform (Table 7)", ["cue", *CLASSIFIERS], bests)
    return summaries, "".join(tables)


def page(study: Study, source: str) -> str:
    """Return the whole report. `source` names the data in its title."""
    count, positive = len(study.present), int(study.present.sum())
    summaries, tables = _validations(study)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Multiclassifier: {escape(source)}</title><style>{_STYLE}</style>
<h1>Multiclassifier: {escape(source)}</h1>
<p>{count} samples: {positive} with somebody and {count - positive} with nobody. Always giving the commoner
answer scores {_percent(max(positive, count - positive) / count)} %, or 50 % balanced.
All shares below are in per cent.</p>
<h2>What to expect</h2>
<p>Each sample is answered by a hierarchy that never saw it: transforms, classifiers and tree are selected
anew, by {INNER_FOLDS} inner folds, inside each of up to {OUTER_FOLDS} outer ones. Random folds put near
copies of a frame on both sides, so <b>trust the second split for new scenes</b>. HOG is Dalal and Triggs's
descriptor of the whole frame with a linear SVM, on the same frames and folds.</p>
<section>{_table("Beside HOG (the paper's Table 9)", HEADINGS, estimate_rows(study), words=2)}</section>
<h2>The hierarchy</h2>
<p>From here on the figures follow the paper: ten random folds, with the best chosen on those same folds.
They are optimistic.</p>
{tree_svg(study.roots[0], study.present)}
<section>{_layers(study)}</section>
<h2>The {len(study.accuracies)} ten-fold validations</h2>
<p>BN is the Bayesian network, NB naive Bayes, and K-NN the one nearest neighbour.</p>
<section>{summaries}</section><br><section>{tables}</section>
</html>
"""
