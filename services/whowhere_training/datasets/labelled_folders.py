"""Reads what all labelled folders have: labels.csv, and a subfolder of images for each camera.

A frame is one row of labels.csv. Its images are the files that have its name as their stem.
"""

import tempfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.readings import SensorKind
from whowhere_tools.gallery.labels import number_in
from whowhere_tools.sources.image_files import SUFFIXES, image_paths

_SUBFOLDERS = {
    **dict.fromkeys(("rgb", "color", "colour"), SensorKind.COLOR),
    "depth": SensorKind.DEPTH,
    "thermal": SensorKind.THERMAL,
}
_FLAG_WORDS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False, "": None}
_MAX_UNPACKED_BYTES = 16 * 2**30


def labels_path(folder: Path) -> Path | None:
    """Return the folder's labels.csv, in any letter case, or None if it has none."""
    return next((path for path in folder.glob("*") if path.name.casefold() == "labels.csv"), None)


def frame_name(name: str) -> str:
    """Return a frame's name without the folder or the image suffix that it may be written with."""
    path = Path(unicodedata.normalize("NFC", name).replace("\\", "/"))
    return path.stem if path.suffix.lower() in SUFFIXES else path.name


def flag_in(cell: str, what: str) -> bool | None:
    """Return the yes or no in a table's cell, or None if it is empty. `what` names the cell in an error."""
    if cell.casefold() in _FLAG_WORDS:
        return _FLAG_WORDS[cell.casefold()]
    if (number := number_in(cell, what)) not in (0, 1):
        raise InvalidInputError(f"{what} is {cell[:40]!r}, not 1, 0 or empty")
    return number == 1


@contextmanager
def unpacked(folder: Path) -> Iterator[Path]:
    """Yield the folder that holds the subfolders: this one, or else a temporary copy of its frames.zip."""
    archive = folder / "frames.zip"
    if sensor_folders(folder) or not archive.exists():
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        try:
            with zipfile.ZipFile(archive) as packed:
                size = sum(member.file_size for member in packed.infolist())
                limits.at_most(_MAX_UNPACKED_BYTES, size, f"bytes in {archive}")
                packed.extractall(scratch)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise InvalidInputError(f"{archive} cannot be unpacked: {error}") from None
        yield Path(scratch)


def sensor_folders(root: Path) -> dict[SensorKind, Path]:
    """Return each camera's subfolder, and refuse two for one camera."""
    found: dict[SensorKind, Path] = {}
    for path in sorted(root.iterdir()):
        if (kind := _SUBFOLDERS.get(path.name.casefold())) and found.setdefault(kind, path) != path:
            raise InvalidInputError(f"both {found[kind].name}/ and {path.name}/ hold {kind} frames; keep one")
    return found


def files_by_stem(folder: Path) -> dict[str, Path]:
    """Return the folder's image files by their frames' names, and refuse two for one frame."""
    found: dict[str, Path] = {}
    for path in image_paths(folder):
        if (other := found.setdefault(frame_name(path.name), path)) != path:
            raise InvalidInputError(f"{other} and {path} have one stem, so they cannot be paired")
    return found
