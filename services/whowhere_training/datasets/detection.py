"""Reads a labelled set for the detector: a folder with labels.csv, images, and optionally boxes.csv."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats
from whowhere.images import Pixels
from whowhere.readings import CAMERAS, Frame, SensorKind
from whowhere_tools.gallery.labels import number_in, read_rows
from whowhere_tools.sources.image_files import read_image
from whowhere_training.datasets.labelled_folders import (
    files_by_stem,
    flag_in,
    frame_name,
    labels_path,
    sensor_folders,
    unpacked,
)
from whowhere_training.datasets.labelled_images import LabelledImages

_CORNERS = ("x0", "y0", "x1", "y1")


def read_set(folder: Path, split: str) -> list[LabelledImages]:
    """Return the split's frames whose `present` is known. A row with no `split` belongs to every split."""
    if not (labels := labels_path(folder)):
        raise InvalidInputError(f"{folder} has no labels.csv, with the columns frame and present")
    rows: dict[str, tuple[str, bool]] = {}
    for line, row in read_rows(labels, ("frame", "present"), ("recording", "split")):
        name, present = frame_name(row["frame"]), flag_in(row["present"], f"{labels}: line {line}: present")
        if present is None or row["split"].casefold() not in ("", split.casefold()):
            continue
        if rows.setdefault(name, (row["recording"], present))[1] != present:
            raise InvalidInputError(f"{labels}: line {line} labels {name!r} again, and differently")
    if not rows:
        raise InvalidInputError(f"{labels} has no labelled frames in the split {split!r}")
    boxes, images, frames = _boxes(folder), _images(folder, rows), []
    for name, (recording, present) in rows.items():
        if missing := [kind for kind, by_name in images.items() if name not in by_name]:
            raise InvalidInputError(f"{folder} has no {missing[0]} picture of the frame {name}")
        own = boxes.get(name, np.empty((0, 5)))
        people, ignored = own[own[:, 4] == 0, :4], own[own[:, 4] > 0, :4]
        if len(people) and not present:
            raise InvalidInputError(
                f"{folder}: the frame {name} has a box, but labels.csv says that nobody is there"
            )
        pixels = {kind: by_name[name] for kind, by_name in images.items()}
        frames.append(
            LabelledImages(recording, pixels, present, people if len(own) or not present else None, ignored)
        )
    return frames


def _boxes(folder: Path) -> dict[str, Floats]:
    """Return each frame's rows of x0, y0, x1, y1 and `ignore`, by the frame's name."""
    by_frame = defaultdict(list)
    for path in (each for each in folder.iterdir() if each.name.casefold() == "boxes.csv"):
        for line, row in read_rows(path, ("frame", *_CORNERS), ("ignore",)):
            where = f"{path}: line {line}"
            x0, y0, x1, y1 = (float(number_in(row[name], f"{where}: {name}")) for name in _CORNERS)
            if x1 <= x0 or y1 <= y0:
                raise InvalidInputError(f"{where}: x1 and y1 must lie past x0 and y0")
            by_frame[frame_name(row["frame"])].append(
                (x0, y0, x1, y1, bool(flag_in(row["ignore"], f"{where}: ignore")))
            )
    return {name: np.array(rows, float) for name, rows in by_frame.items()}


def _images(folder: Path, names: Collection[str]) -> Mapping[SensorKind, Mapping[str, Pixels]]:
    """Return the pixels of the named frames, by the camera's kind and then by the frame's name."""
    if (packed := folder / "frames.npz").exists():
        with np.load(packed) as arrays:
            if "frame" not in arrays or len(arrays) != 2:
                raise InvalidInputError(f"{packed} must hold `frame` and one array of thermal images")
            heat = next(arrays[key] for key in arrays if key != "frame")
            return {SensorKind.THERMAL: dict(zip(arrays["frame"].tolist(), heat, strict=False))}
    with unpacked(folder) as root:
        if not (subfolders := sensor_folders(root)):
            raise InvalidInputError(f"{folder} has none of rgb/, depth/ and thermal/")
        return {
            kind: {
                name: Frame(0, read_image(path, kind), kind, str(kind)).pixels()
                for name, path in files_by_stem(subfolders[kind]).items()
                if name in names
            }
            for kind in CAMERAS
            if kind in subfolders
        }
