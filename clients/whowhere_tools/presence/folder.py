"""A labelled folder: labels.csv, and a subfolder of pictures for each sensor, paired by file stem."""

import tempfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.geometry import Box
from whowhere.readings import SensorKind
from whowhere_services.detector.multiclassifier.framing import WHOLE_VIEW, checked_view
from whowhere_services.detector.multiclassifier.training.samples import Sample, check_labels
from whowhere_tools.cli.terminal import say, with_progress
from whowhere_tools.image_files import SUFFIXES, image_paths, read_image
from whowhere_tools.labels import number_in, read_rows
from whowhere_tools.presence import Scorer, checked_cameras

_SUBFOLDERS = {
    **dict.fromkeys(("rgb", "color", "colour"), SensorKind.COLOR),
    "depth": SensorKind.DEPTH,
    "thermal": SensorKind.THERMAL,
}
_WORDS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False, "": None}
_MOST_UNPACKED_BYTES = 16 * 2**30


class _Label(NamedTuple):
    present: bool | None
    recording: str


def labels_path(folder: Path) -> Path | None:
    return next((path for path in folder.glob("*") if path.name.casefold() == "labels.csv"), None)


def folder_samples(
    folder: Path, left_out: Sequence[SensorKind], thermal_view: Box | None, score: Scorer | None
) -> Iterator[Sample]:
    """`thermal_view` is in pixels of the colour frames or, with none, of the depth frames."""
    if not (table := labels_path(folder)):
        raise InvalidInputError(f"{folder} has no labels.csv, with the columns frame and present")
    labels = _labels(table)
    known = {name: label for name, label in labels.items() if label.present is not None}
    check_labels([bool(label.present) for label in known.values()])
    with _unpacked(folder) as root:
        subfolders = _subfolders(root)
        kinds = checked_cameras(subfolders.keys() - set(left_out), score is not None, folder)
        if thermal_view and (len(kinds) < 2 or SensorKind.THERMAL not in kinds):
            raise InvalidInputError("--thermal-view needs thermal frames, and a camera's to place them in")
        files = {kind: _by_stem(subfolders[kind]) for kind in kinds}
        for kind in kinds:
            where = f"{subfolders[kind].name}/"
            _refuse(known.keys() - files[kind].keys(), f"in {table} have no picture in {where}")
            _refuse(files[kind].keys() - labels.keys(), f"in {where} have no row in {table}")
        if len(known) < len(labels):
            say(f"Left out {len(labels) - len(known)} frames whose `present` is empty.")
        for name, label in with_progress(known.items(), "reading", len(known)):
            pixels = {kind: read_image(files[kind][name], kind).pixels() for kind in kinds}
            view = WHOLE_VIEW
            if thermal_view:
                size = pixels[kinds[0]].shape[1::-1] * 2
                view = checked_view(
                    Box(*(edge / whole for edge, whole in zip(thermal_view, size, strict=True)))
                )
            yield Sample(
                name, label.recording, bool(label.present), pixels, view, score(pixels, ()) if score else None
            )


def _stem(name: str) -> str:
    """A frame may be named with its folder or suffix."""
    path = Path(unicodedata.normalize("NFC", name).replace("\\", "/"))
    return path.stem if path.suffix.lower() in SUFFIXES else path.name


def _present(cell: str, what: str) -> bool | None:
    if cell.casefold() in _WORDS:
        return _WORDS[cell.casefold()]
    if (number := number_in(cell, what)) not in (0, 1):
        raise InvalidInputError(f"{what} is {cell[:40]!r}, not 1, 0 or empty")
    return number == 1


def _labels(path: Path) -> dict[str, _Label]:
    labels: dict[str, _Label] = {}
    for line, row in read_rows(path, ("frame", "present"), ("recording",)):
        name = _stem(row["frame"])
        if not name:
            raise InvalidInputError(f"{path}: line {line} names no frame")
        label = _Label(_present(row["present"], f"{path}: line {line}: present"), row["recording"].casefold())
        if labels.setdefault(name, label) != label:
            raise InvalidInputError(f"{path}: line {line} labels {name!r} again, and differently")
    if any(label.recording for label in labels.values()):
        _refuse(
            {name for name, label in labels.items() if not label.recording}, f"in {path} have no recording"
        )
    return labels


@contextmanager
def _unpacked(folder: Path) -> Iterator[Path]:
    """Where the subfolders are: in the folder, or else in its frames.zip."""
    archive = folder / "frames.zip"
    if _subfolders(folder) or not archive.exists():
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        try:
            with zipfile.ZipFile(archive) as packed:
                size = sum(member.file_size for member in packed.infolist())
                limits.at_most(_MOST_UNPACKED_BYTES, size, f"bytes in {archive}")
                packed.extractall(scratch)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise InvalidInputError(f"{archive} cannot be unpacked: {error}") from None
        yield Path(scratch)


def _subfolders(root: Path) -> dict[SensorKind, Path]:
    found: dict[SensorKind, Path] = {}
    for path in sorted(root.iterdir()):
        if (kind := _SUBFOLDERS.get(path.name.casefold())) and found.setdefault(kind, path) != path:
            raise InvalidInputError(f"both {found[kind].name}/ and {path.name}/ hold {kind} frames; keep one")
    return found


def _by_stem(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in image_paths(folder):
        if (other := found.setdefault(_stem(path.name), path)) != path:
            raise InvalidInputError(f"{other} and {path} have one stem, so they cannot be paired")
    return found


def _refuse(names: set[str], fault: str) -> None:
    if names:
        raise InvalidInputError(f"{len(names)} of the frames {fault}, such as {min(names)!r}")
