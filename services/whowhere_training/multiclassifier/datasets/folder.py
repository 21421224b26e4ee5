"""Reads samples from a labelled folder, whose images are paired by their file stems."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from whowhere.errors import InvalidInputError
from whowhere.geometry import Box
from whowhere.readings import SensorKind
from whowhere_services.detector.baselines.multiclassifier.framing import WHOLE_VIEW, checked_view
from whowhere_tools.gallery.labels import read_rows
from whowhere_tools.output.terminal import say, with_progress
from whowhere_tools.sources.image_files import read_image
from whowhere_training.datasets.labelled_folders import (
    files_by_stem,
    flag_in,
    frame_name,
    labels_path,
    sensor_folders,
    unpacked,
)
from whowhere_training.multiclassifier.datasets import DetectorScore, checked_cameras
from whowhere_training.multiclassifier.samples import Sample, check_labels


class _Label(NamedTuple):
    present: bool | None
    recording: str


def folder_samples(
    folder: Path, left_out: Sequence[SensorKind], thermal_view: Box | None, score: DetectorScore | None
) -> Iterator[Sample]:
    """Yield a sample for each labelled frame, without the cameras in `left_out`.

    `thermal_view` is in the pixels of the colour images or, without those, of the depth images.
    """
    if not (table := labels_path(folder)):
        raise InvalidInputError(f"{folder} has no labels.csv, with the columns frame and present")
    labels = _labels(table)
    known = {name: label for name, label in labels.items() if label.present is not None}
    check_labels([bool(label.present) for label in known.values()])
    with unpacked(folder) as root:
        subfolders = sensor_folders(root)
        kinds = checked_cameras(subfolders.keys() - set(left_out), score is not None, folder)
        if thermal_view and (len(kinds) < 2 or SensorKind.THERMAL not in kinds):
            raise InvalidInputError("--thermal-view needs thermal frames, and a camera's to place them in")
        files = {kind: files_by_stem(subfolders[kind]) for kind in kinds}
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


def _labels(path: Path) -> dict[str, _Label]:
    labels: dict[str, _Label] = {}
    for line, row in read_rows(path, ("frame", "present"), ("recording",)):
        name = frame_name(row["frame"])
        if not name:
            raise InvalidInputError(f"{path}: line {line} names no frame")
        label = _Label(flag_in(row["present"], f"{path}: line {line}: present"), row["recording"].casefold())
        if labels.setdefault(name, label) != label:
            raise InvalidInputError(f"{path}: line {line} labels {name!r} again, and differently")
    if any(label.recording for label in labels.values()):
        _refuse(
            {name for name, label in labels.items() if not label.recording}, f"in {path} have no recording"
        )
    return labels


def _refuse(names: set[str], fault: str) -> None:
    if names:
        raise InvalidInputError(f"{len(names)} of the frames {fault}, such as {min(names)!r}")
