"""Reads folders of crops whose people are known, for training and evaluation."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.images import Image, Rgb
from whowhere_tools.gallery.labels import number_in, read_rows
from whowhere_tools.sources.image_files import paths_by_person, read_image

INDEX, ARCHIVE = "index.csv", "crops.zip"
# If a smaller share of the person is visible, a crop often shows mostly somebody else.
_MIN_VISIBLE = Decimal("0.7")
_MIN_CROPS_PER_PERSON = 2


class Crop(NamedTuple):
    """Holds one labelled crop. `camera` is empty if it is not known."""

    person: str
    camera: str
    pixels: Rgb


def read_crops(folder: Path, split: str | None) -> Iterator[Crop]:
    """Yield the crops in order of person, camera and time.

    `folder` has an index.csv, or else a subfolder for each name.
    """
    if (folder / INDEX).is_file():
        yield from _indexed(folder, split)
    elif split:
        raise InvalidInputError(f"--split needs {folder / INDEX}, with a column `split`")
    else:
        for person, paths in paths_by_person(folder).items():
            # Shorter names sort first, so that 9.jpg comes before 10.jpg.
            for path in sorted(paths, key=lambda path: (path.parent, len(path.name), path.name)):
                yield Crop(person, "", read_image(path).rgb())


def group_by_person(crops: Sequence[Crop], folder: Path) -> dict[str, list[Rgb]]:
    """Group the result of `read_crops` by name, and refuse a set that is too small to learn from."""
    people = {name: [crop.pixels for crop in own] for name, own in groupby(crops, attrgetter("person"))}
    if sum(len(own) >= _MIN_CROPS_PER_PERSON for own in people.values()) < 2:
        raise InvalidInputError(
            f"{folder} must show two people or more, in {_MIN_CROPS_PER_PERSON} crops or more each"
        )
    return people


def _rows(index: Path, split: str | None) -> list[tuple[str, str, Decimal, str]]:
    """Return the person, camera, frame number and file of each usable row, in order."""
    found = []
    for line, row in read_rows(index, ("file", "person"), ("camera", "frame", "split", "visible")):
        where = f"{index}: line {line}:"
        # "1,200" is refused, since it could be read as 1.2, and would then come before 9 with no warning.
        if not re.fullmatch(r"(\d{1,20}([.,]0)?)?", row["frame"]):
            raise InvalidInputError(
                f"{where} frame is {row['frame'][:40]!r}, not a whole number in plain digits"
            )
        frame, visible = (number_in(row[name] or "1", f"{where} {name}") for name in ("frame", "visible"))
        if visible >= _MIN_VISIBLE and (not split or row["split"].casefold() == split.casefold()):
            found.append(
                (limits.checked_name(row["person"], f"{where} person"), row["camera"], frame, row["file"])
            )
    if not found:
        raise InvalidInputError(f"{index} has no clear crop" + (f" in the split {split!r}" if split else ""))
    return sorted(found, key=lambda row: row[:3])


def _indexed(folder: Path, split: str | None) -> Iterator[Crop]:
    rows, packed = _rows(folder / INDEX, split), folder / ARCHIVE
    if not packed.is_file():
        yield from (Crop(person, camera, read_image(folder / file).rgb()) for person, camera, _, file in rows)
        return
    file = "its list of files"
    try:
        with zipfile.ZipFile(packed) as archive:
            for person, camera, _, file in rows:
                limits.at_most(
                    limits.MESSAGE_BYTES, archive.getinfo(file).file_size, "bytes in a picture file"
                )
                yield Crop(person, camera, Image.from_file_bytes(archive.read(file)).rgb())
    except (KeyError, zipfile.BadZipFile, InvalidInputError) as error:
        raise InvalidInputError(f"{packed}: {file}: {error.args[0]}") from None
