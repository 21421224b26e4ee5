"""Tests reading label files, in the forms in which people and spreadsheets save them."""

import pytest

from whowhere import InvalidInputError
from whowhere_tools.gallery.labels import Label, read_labels

STAMP = 1700000000200000001
CLEAN = f"stamp_ns,person,x,y\n{STAMP},grün,1.5,-0.25\n"


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "labels.csv"
    path.write_bytes(text.encode(encoding))
    return read_labels(path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("ü", "u\u0308"),
        CLEAN.replace(str(STAMP), "1.700000000200000001E+18"),
        f"Who stood where\n\nY,Note,Person,Stamp NS,X\n,,,,\n-0.25,by the door,grün,{STAMP},1.5\n\n",
        f'sep=,\n"stamp_ns","person","x","y",\n"{STAMP}","grün","1,5","\N{MINUS SIGN}0,25",\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, text):
    assert read(tmp_path, text) == [Label(STAMP, "grün", 1.5, -0.25)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no line names the columns"),
        ("stamp_ns,person,x,y\n", "no rows"),
        (CLEAN.replace("person", "who"), "no line names the columns stamp_ns, person, x, y"),
        (CLEAN.replace("y\n", "y,x\n"), "two columns are called x"),
        (CLEAN.replace(str(STAMP), "1.7E+18"), "line 2: stamp_ns 1.7E\\+18 has lost digits"),
        (CLEAN.replace(str(STAMP), "1700000000.2"), "not whole nanoseconds"),
        (CLEAN.replace("1.5", "1,5"), "line 2 has more cells"),
        (CLEAN.replace("1.5", "nan"), "line 2: x is 'nan'"),
        (CLEAN.replace(",-0.25", ""), "line 2: y is ''"),
        (CLEAN.replace("grün", ""), "line 2: person is empty"),
        (CLEAN + f"{STAMP},Grün,0,0\n", "both 'grün' and 'Grün'"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_fix(tmp_path, encoding):
    with pytest.raises(InvalidInputError, match="save it as CSV UTF-8"):
        read(tmp_path, CLEAN, encoding)
