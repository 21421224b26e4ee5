"""This module reads, compares and rewrites `scores.csv`, the committed table of accuracy scores."""

import csv
from pathlib import Path
from typing import NamedTuple

SCORES_CSV = Path(__file__).with_name("scores.csv")


class Score(NamedTuple):
    """Holds one row of the table. The value and the tolerance have the unit that the description states."""

    data: str
    figure: str
    value: float
    tolerance: float
    description: str


def read_scores(path=SCORES_CSV):
    """Return the rows of the table, in order."""
    with path.open(newline="") as file:
        return [
            Score(**row | {"value": float(row["value"]), "tolerance": float(row["tolerance"])})
            for row in csv.DictReader(file)
        ]


def differences(data, measured, path=SCORES_CSV):
    """Return a sentence for each figure of a data set that rose or fell by more than its tolerance.

    `measured` maps the name of each figure to its new value.
    """
    sentences = []
    for score in read_scores(path):
        if score.data != data:
            continue
        value = measured[score.figure]
        # Rounding keeps a change of exactly the tolerance from failing. NaN always fails.
        if not round(abs(value - score.value), 9) <= score.tolerance:
            expected = f"{score.value:g} ± {score.tolerance:g}"
            sentences.append(f"{data}: {score.figure} is {value:g}, but the table has {expected}.")
    return sentences


def update_scores(data, measured, path=SCORES_CSV):
    """Write a data set's measured values into the table. Tolerances and other data sets' rows are kept."""
    scores = read_scores(path)
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(Score._fields)
        for score in scores:
            value = measured[score.figure] if score.data == data else score.value
            writer.writerow(score._replace(value=f"{value:g}", tolerance=f"{score.tolerance:g}"))
