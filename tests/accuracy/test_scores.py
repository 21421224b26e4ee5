"""This test holds every accuracy score on real data to its value in `scores.csv`.

A score may neither fall nor rise by more than its tolerance, so a real change shows in the table's diff.
A replay always gives the same results on one machine. The tolerances are for another CPU, whose 8-bit
arithmetic can round differently. Most are worth about two sightings, boxes or crops.
"""

import pytest

from accuracy.measurements import MEASUREMENTS
from accuracy.score_table import differences, update_scores

HOW_TO_UPDATE = (
    "If this change is intended, run `pytest tests/accuracy/test_scores.py --update-scores`. "
    "Then commit tests/accuracy/scores.csv, and say in the commit message why the scores changed."
)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("data", MEASUREMENTS)
def test_the_scores_are_those_of_the_table(data, shared, tmp_path, pytestconfig):
    measured = MEASUREMENTS[data](shared, tmp_path)
    if pytestconfig.getoption("--update-scores"):
        update_scores(data, measured)
    changed = differences(data, measured)
    assert not changed, "\n".join([*changed, HOW_TO_UPDATE])
