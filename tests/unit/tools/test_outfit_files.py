"""Tests writing and reading the files of `whowhere people export`."""

import json
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhere import InvalidInputError, UnavailableError
from whowhere.identity import Outfit
from whowhere_tools.gallery.outfit_files import outfit_batches, read_outfits, write_outfits

OUTFITS = [Outfit(name=name, descriptor="d", dimensions=1, views=b"1234") for name in ("Zo\u00eb", "=1+1")]


@pytest.fixture
def exported(tmp_path):
    write_outfits(tmp_path / "people.jsonl", OUTFITS)
    return tmp_path / "people.jsonl"


def test_an_export_is_private_overwrites_nothing_and_leaves_no_part(exported, tmp_path):
    def breaking():
        yield OUTFITS[0]
        raise UnavailableError("gone")

    assert stat.S_IMODE(exported.stat().st_mode) == 0o600
    with pytest.raises(InvalidInputError, match="exists"):
        write_outfits(exported, [])
    with pytest.raises(UnavailableError):
        write_outfits(tmp_path / "part.jsonl", breaking())
    assert list(tmp_path.iterdir()) == [exported]
    assert read_outfits(exported) == OUTFITS


def test_an_export_that_an_editor_saved_is_read_the_same(exported):
    exported.write_bytes(b"\xef\xbb\xbf" + exported.read_bytes().replace(b"\n", b" \r\n\r\n"))
    assert read_outfits(exported) == OUTFITS


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "is not from"),
        (lambda data: data.replace(b'"version": 1', b'"version": 2'), "newer whowhere"),
        (lambda data: data.decode().encode("utf-16"), "JSON lines in UTF-8"),
        (lambda data: data[:-30], "is damaged"),
        (lambda data: data[: data.rindex(b"{")], "cut short"),
        (lambda data: data + data, "cut short or changed"),
        (lambda data: data.replace(b"=1+1", b" "), "line 3: the name is empty"),
        (lambda data: data.replace(b'"views"', b'"view"'), 'line 2: .* no field named "view"'),
    ],
)
def test_a_damaged_export_is_refused_with_the_cause(exported, change, cause):
    exported.write_bytes(change(exported.read_bytes()))
    with pytest.raises(InvalidInputError, match=cause):
        read_outfits(exported)


def test_any_line_is_read_or_refused(exported):
    heading = exported.read_text().splitlines()[0]
    values = st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=2)

    @given(values | st.dictionaries(st.sampled_from(list(Outfit.DESCRIPTOR.fields_by_name)), values))
    def holds(line):
        exported.write_text(f"{heading}\n{json.dumps(line)}\n")
        with pytest.raises(InvalidInputError):
            read_outfits(exported)

    holds()


def test_a_large_import_goes_in_calls_that_fit():
    outfits = [Outfit(views=bytes(5 * 2**20))] * 8 + OUTFITS * 300
    assert [len(batch) for batch in outfit_batches(outfits)] == [2, 2, 2, 2, 200, 200, 200]
