"""These tests check the table of scores, and the figures that the manual quotes. They need no data."""

import math
import re

import pytest

from accuracy.measurements import MEASUREMENTS
from accuracy.score_table import differences, read_scores, update_scores
from support.helpers import ROOT

SMALL_TABLE = """\
data,figure,value,tolerance,description
hall,found,95.1,0.3,"Percent found, of all labels."
hall,wrongly_named,0,0.3,Percent with a wrong name.
yard,found,80,1,Percent found.
"""


@pytest.fixture
def small_table(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text(SMALL_TABLE)
    return path


@pytest.fixture(scope="module")
def values():
    """Return each committed value, by its data and its figure."""
    return {(score.data, score.figure): score.value for score in read_scores()}


def table_under(page, heading):
    """Return the table in a page's section, as the text of each row's other cells by its first cell."""
    section = (ROOT / page).read_text().split(f"\n## {heading}\n")[1].split("\n#")[0]
    _header, _rule, *rows = re.findall(r"^\|(.*?)\|(.*)\|$", section, re.MULTILINE)
    return {label.strip(): cells for label, cells in rows}


def numbers_in(text):
    return [float(number) for number in re.findall(r"(?<![\w.])-?\d+(?:\.\d+)?", text)]


def test_the_table_has_rows_for_each_measurement_and_no_row_twice(values):
    assert {data for data, _ in values} == set(MEASUREMENTS)
    assert len(values) == len(read_scores())


@pytest.mark.parametrize("found", [94.8, 95.1, 95.4])
def test_a_score_within_its_tolerance_is_no_difference(small_table, found):
    assert differences("hall", {"found": found, "wrongly_named": 0}, small_table) == []


@pytest.mark.parametrize("found", [94.79, 95.41, math.nan])
def test_a_fall_a_rise_and_an_undefined_score_are_differences(small_table, found):
    assert differences("hall", {"found": found, "wrongly_named": 0}, small_table) == [
        f"hall: found is {found}, but the table has 95.1 ± 0.3."
    ]


def test_an_update_changes_only_the_values_of_its_data(small_table):
    update_scores("hall", {"found": 97.25, "wrongly_named": 0.0, "not_in_the_table": 1}, small_table)
    assert small_table.read_text() == SMALL_TABLE.replace("95.1", "97.25")


def test_the_readme_quotes_the_table(values):
    def classroom(figure):
        return sorted(values[data, figure] for data in ("classroom_crowd", "classroom_queue"))

    # A row is known by its first two words, and whowhere's figures are in its second cell.
    accuracy = (ROOT / "README.md").read_text().split("\n## Figures\n")[1].split("\nSpeed is measured")[0]
    _header, _rule, *rows = re.findall(r"^\| (\S+ \S+).*?\|(.*?)\|", accuracy, re.MULTILINE)
    assert {label: numbers_in(text) for label, text in rows} == {
        "Naming six": [
            *sorted(set(map(round, classroom("found")))),
            *map(round, classroom("named")),
            math.floor(max(classroom("wrongly_named"))) + 1,  # The README says "under" this percentage.
        ],
        "Tracking from": [round(values["mall_walk", "hota"], 1)],
        "Finding people": [round(values["photos", "ap50"], 1)],
        "Recognising a": [round(values[data, "rank1"]) for data in ("pku", "ward")],
        "Tracking by": [
            *sorted({round(values[data, "mota"], 2) for data in ("hokuyo_crossing", "sick_corridor")}),
            round(values["mcgill_moving", "mota"], 2),
        ],
    }


def test_the_page_of_figures_quotes_the_table(values):
    def row(data, *figures):
        return [round(values[data, figure], 1) for figure in figures]

    def quoted(heading):
        return {label: numbers_in(text) for label, text in table_under("docs/figures.md", heading).items()}

    first_columns = "found", "named", "wrongly_named"
    assert quoted("The main job") == {
        "`classroom_crowd`": row("classroom_crowd", *first_columns, "unmatched"),
        "`classroom_queue`": row("classroom_queue", *first_columns, "unmatched"),
        "`classroom_crowd`, three of six enrolled": row(
            "classroom_crowd_half_enrolled",
            *first_columns,
            "strangers_named",
            "strangers_reported",
            "unmatched",
        ),
    }
    assert quoted("Labels") == {
        f"`{data}`": row(f"{data}_labels", "own_label", "shared_label")
        for data in ("classroom_crowd", "classroom_queue")
    }
    assert quoted("Tracking in a video") == {
        f"`{data}`": row(data, "hota", "idf1") for data in ("mall_walk", "tud_stadtmitte")
    }
