"""Labelled sets: a folder with labels.csv, perhaps boxes.csv, and each sensor's images."""

import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats
from whowhere.images import Image, Pixels
from whowhere.readings import CAMERAS, Frame, SensorKind
from whowhere_services.detector.training.labelled import Labelled
from whowhere_tools.image_files import SUFFIXES, image_paths
from whowhere_tools.labels import number_in, read_rows

_KINDS = {"rgb": SensorKind.COLOR, "colour": SensorKind.COLOR} | {str(kind): kind for kind in CAMERAS}
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_CORNERS = ("x0", "y0", "x1", "y1")


def read_set(folder: Path, split: str) -> list[Labelled]:
    """The frames whose `present` is known. One with no `split` is in every split."""
    labels = folder / "labels.csv"
    if not labels.is_file():
        raise InvalidInputError(f"{labels} does not exist")
    rows = {}
    for line, row in read_rows(labels, ("frame", "present"), ("recording", "split")):
        if row["frame"] in rows:
            raise InvalidInputError(f"{labels}: line {line} repeats the frame {row['frame']}")
        if row["present"] and row["split"].casefold() in ("", split.casefold()):
            rows[row["frame"]] = row["recording"], _flag(row["present"], f"{labels}: line {line}: present")
    if not rows:
        raise InvalidInputError(f"{labels} has no labelled frames in the split {split!r}")
    boxes, images = _boxes(folder / "boxes.csv"), defaultdict[str, dict[SensorKind, Pixels]](dict)
    for name, kind, pixels in _images(folder, rows):
        if images[name].setdefault(kind, pixels) is not pixels:
            raise InvalidInputError(f"{folder} has two {kind} pictures of the frame {name}")
    kinds = [kind for kind in CAMERAS if any(kind in each for each in images.values())] or [SensorKind.COLOR]
    frames = []
    for name, (recording, present) in rows.items():
        if missing := [kind for kind in kinds if kind not in images[name]]:
            raise InvalidInputError(f"{folder} has no {missing[0]} picture of the frame {name}")
        own = boxes.get(name, np.empty((0, 5)))
        people, ignored = own[own[:, 4] == 0, :4], own[own[:, 4] > 0, :4]
        if len(people) and not present:
            raise InvalidInputError(
                f"{folder}: the frame {name} has a box, but labels.csv says that nobody is there"
            )
        ordered = {kind: images[name][kind] for kind in kinds}
        frames.append(
            Labelled(recording, ordered, present, people if len(own) or not present else None, ignored)
        )
    return frames


def _flag(cell: str, what: str) -> bool:
    if cell.casefold() not in _FLAGS:
        raise InvalidInputError(f"{what} is {cell[:40]!r}, not 1 or 0")
    return _FLAGS[cell.casefold()]


def _boxes(path: Path) -> dict[str, Floats]:
    by_frame = defaultdict(list)
    for line, row in read_rows(path, ("frame", *_CORNERS), ("ignore",)) if path.exists() else ():
        where = f"{path}: line {line}"
        x0, y0, x1, y1 = (float(number_in(row[name], f"{where}: {name}")) for name in _CORNERS)
        if x1 <= x0 or y1 <= y0:
            raise InvalidInputError(f"{where}: x1 and y1 must lie past x0 and y0")
        by_frame[row["frame"]].append((x0, y0, x1, y1, _flag(row["ignore"] or "0", f"{where}: ignore")))
    return {name: np.array(rows, float) for name, rows in by_frame.items()}


def _images(folder: Path, names: Collection[str]) -> Iterator[tuple[str, SensorKind, Pixels]]:
    if (folder / "frames.npz").exists():
        with np.load(folder / "frames.npz") as arrays:
            if "frame" not in arrays or len(arrays) != 2:
                raise InvalidInputError(
                    f"{folder / 'frames.npz'} must hold `frame` and one array of thermal images"
                )
            heat = next(arrays[key] for key in arrays if key != "frame")
            pairs = zip(arrays["frame"].tolist(), heat, strict=False)
        yield from ((name, SensorKind.THERMAL, pixels) for name, pixels in pairs if name in names)
        return
    for path, content in _files(folder, names):
        kind = _KINDS[path.parent.name.casefold()]
        try:
            yield path.stem, kind, Frame(0, Image.from_file_bytes(content), kind, str(kind)).pixels()
        except InvalidInputError as error:
            raise InvalidInputError(f"{path}: {error}") from None


def _files(folder: Path, names: Collection[str]) -> Iterator[tuple[PurePath, bytes]]:
    def is_wanted(path: PurePath) -> bool:
        return (
            path.stem in names and path.parent.name.casefold() in _KINDS and path.suffix.lower() in SUFFIXES
        )

    if not (packed := folder / "frames.zip").exists():
        yield from ((path, path.read_bytes()) for path in image_paths(folder) if is_wanted(path))
        return
    try:
        with zipfile.ZipFile(packed) as archive:
            yield from (
                (packed / name, archive.read(name)) for name in archive.namelist() if is_wanted(packed / name)
            )
    except zipfile.BadZipFile as error:
        raise InvalidInputError(f"{packed}: {error}") from None
