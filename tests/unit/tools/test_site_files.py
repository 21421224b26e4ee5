"""Tests the files, times and CSV of the commands for maps, areas and history."""

import csv
import io
import time
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from support.site import plain_map, rectangle
from whowhere import Event, EventKind, InvalidInputError, Sighting
from whowhere_services.common.map_encoding import decode_map, encode_map
from whowhere_services.runtime.map_files import read_map
from whowhere_tools.site.area_files import areas_yaml, read_areas
from whowhere_tools.site.printing import print_events
from whowhere_tools.site.times import parse_span, parse_time

SQUARE = "[[0, 0], [2, 0], [2, 2], [0, 2]]"
HOUR_NS = 3600 * 10**9


def areas_in(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "a.yaml").write_bytes(text.encode(encoding))
    return read_areas(path, {"ground", "1.10"})


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_areas_take_the_files_defaults_and_are_written_back_unchanged(tmp_path, encoding, newline):
    lines = [
        "map: 1.10",
        "linger_s: 5",
        "areas:",
        "  007: {corners: [[0, 0], [2, 0], [2, 2], [0, 2], [0, 0]]}",
        f"  Küche: {{map: ground, linger_s: 60, corners: {SQUARE}}}",
        f"  no: {{frame: laser, robot: door, corners: {SQUARE}}}",
    ]
    areas = areas_in(tmp_path, newline.join(lines), encoding)
    assert areas == [
        rectangle("007", 0, 0, 2, 2, map="1.10", linger_s=5),
        rectangle("Küche", 0, 0, 2, 2, map="ground"),
        rectangle("no", 0, 0, 2, 2, frame="laser", robot="door", linger_s=5),
    ]
    assert areas_in(tmp_path, areas_yaml(areas)) == areas
    assert areas_in(tmp_path, areas_yaml([])) == []


@pytest.mark.parametrize(
    ("second_area", "message"),
    [
        (f"b:\n    linger_s: 3\n    corner: {SQUARE}", "line 5: areas: b: corner: there is no such key"),
        ("b:\n    corners:\n    - [0, 0]\n    - [1, one]", "line 6: .*valid number"),
        ("b:\n    corners:\n    - [0, .nan]", "line 5: .*valid number"),
        ("b:\n    corners:\n    - [0, 5, 1, 5]", "line 5: .*at most 2"),
        ("b:\n    corners: [[0, 0], [1, 1], [1, 0], [0, 1]]", "line 3: areas: b: two of its edges cross"),
        ("b:\n    corners: [[0, 0], [1, 1], [2, 2]]", "line 3: .*on one line"),
        ("b:\n    corners: [[0, 0], [1, 1], [0, 0]]", "line 3: .*three or more"),
        (f"b:\n    corners: {SQUARE}\n    map: attic", "line 5: .*no map called 'attic'"),
        (f"b: {{corners: {SQUARE}, map: ground, frame: laser}}", "line 3: .*only one"),
        (f"b: {{corners: {SQUARE}, linger_s: 0}}", "line 3: .*linger_s must be above 0"),
        (f"b: {SQUARE}", "line 3: .*`name: value`"),
        (f"a: {{corners: {SQUARE}}}", "line 3: .*duplicate"),
        (f"'a ': {{corners: {SQUARE}}}", "line 3: .*an earlier area has this name"),
    ],
)
def test_a_mistake_in_a_file_of_areas_is_reported_with_its_line(tmp_path, second_area, message):
    with pytest.raises(InvalidInputError, match=message):
        areas_in(tmp_path, f"areas:\n  a: {{corners: {SQUARE}}}\n  {second_area}\n")


def test_a_ros_map_keeps_its_occupied_unknown_and_free_cells_when_it_is_sent(tmp_path):
    PIL.Image.fromarray(np.array([[255, 50, 1]], "u1")).save(tmp_path / "m.pgm")
    (tmp_path / "m.yaml").write_text("image: m.pgm\nresolution: 0.05\norigin: [1, 2, 0.5]\nnegate: 1")
    sent = encode_map("m", read_map(tmp_path / "m.yaml"))
    assert np.asarray(PIL.Image.open(io.BytesIO(sent.png))).tolist() == [[0, 205, 254]]
    assert (sent.resolution, sent.origin, sent.width, sent.height) == (0.05, (1, 2, 0.5), 3, 1)
    assert encode_map("m", decode_map(sent)) == sent


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"resolution": float("nan")}, "resolution"),
        ({"origin": (0, 1e300, 0)}, "origin"),
        ({"png": b"P5"}, "decoded"),
    ],
)
def test_a_wrong_map_is_refused_with_its_cause(change, cause):
    with pytest.raises(InvalidInputError, match=cause):
        decode_map(replace(plain_map("m"), **change))


@pytest.fixture
def in_central_europe(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("in_central_europe")
def test_times_are_local_unless_they_name_a_zone_and_a_day_follows_the_clocks():
    assert (
        parse_time("2026-03-01 19:00", "") == parse_time("2026-03-01T18:00:00Z", "") == 1_772_388_000 * 10**9
    )
    start, end = parse_span("2026-03-29", None, None)
    assert end - start == 23 * HOUR_NS
    assert parse_time("2h", "") == pytest.approx(time.time_ns() - 2 * HOUR_NS, abs=HOUR_NS / 60)
    assert parse_span("yesterday", None, None)[1] == parse_time("Today", "") == parse_time("0:00", "")


@pytest.mark.parametrize("hour", range(0, 24, 3))
def test_a_time_of_day_is_the_last_that_has_passed_and_a_span_may_cross_midnight(hour):
    start, end = parse_span(None, f"{hour}:00", f"{(hour + 12) % 24}:00")
    assert 0 <= time.time_ns() - start <= 25 * HOUR_NS
    assert end - start == pytest.approx(12 * HOUR_NS, abs=HOUR_NS)


@pytest.mark.parametrize("text", ["01/02/2026", "25:00", "", "1969-01-01", "9999-12-31", "999999999d"])
def test_a_time_that_is_ambiguous_or_impossible_is_refused(text):
    with pytest.raises(InvalidInputError, match="--since"):
        parse_time(text, "--since")


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "a;=1+1;", 'a;"=1";', 'a,"=1"'])
def test_no_cell_of_the_csv_is_a_formula(capsys, name, delimiter):
    seen = Sighting(name, "s", 1, 5, name, name, frame=name, x=-1.5, y=2, map=name, areas=(name, "b"))
    print_events([Event(EventKind.ENTERED, seen, area=name)], as_json=False, as_csv=True)
    _, cells = csv.reader(io.StringIO(capsys.readouterr().out), delimiter=delimiter)
    expected = ["-1.5"] if delimiter == "," else []
    assert [cell for cell in cells if cell.startswith(tuple("=+-@"))] == expected
