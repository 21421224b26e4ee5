"""Checks that the benchmark loads, and that it rewrites only its own tables. It times nothing."""

import importlib

import pytest

from support.helpers import ROOT

SECTIONS = sorted(path.stem for path in (ROOT / "benchmarks/sections").glob("[a-z]*.py"))


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


@pytest.mark.parametrize("name", SECTIONS)
def test_a_section_finds_all_that_it_imports(load, name):
    assert callable(load(f"sections.{name}").measure)


def test_a_table_replaces_only_the_one_under_its_marker(load, tmp_path):
    tables, page = load("tables"), tmp_path / "speed.md"
    text = "A.\n\n<!-- benchmark: load -->\n\n{}\nB.\n\n<!-- benchmark: load-resources -->\n\n| kept |\n"
    page.write_text(text.format("| old |\n| --- |\n| 1 |\n| 2 |\n"))
    tables.put_into(page, tables.Table("load", ["robots", "p99"], [(24, tables.duration(0.01234))]))
    assert page.read_text() == text.format("| robots | p99 |\n| --- | --- |\n| 24 | 12.3 ms |\n")
    with pytest.raises(ValueError, match="benchmark: video"):
        tables.put_into(page, tables.Table("video", ["stack"], []))
