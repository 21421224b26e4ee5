"""Implements `whowhere evaluate detector`."""

import json
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from whowhere.detector import DetectorClient
from whowhere.readings import SensorKind
from whowhere_services.detector.boxes import ScoredBoxes
from whowhere_tools.operations.connect import Endpoint, connect
from whowhere_tools.output.terminal import with_progress
from whowhere_training.datasets.detection import read_set
from whowhere_training.datasets.labelled_images import LabelledImages
from whowhere_training.detector.drives import drives
from whowhere_training.evaluation import detection_metrics

_COLUMNS = {
    "sensors": "sensors",
    "frames": "frames",
    "presence": "presence %",
    "ap50": "AP50 %",
    "count_error": "count error",
}


def evaluate(
    folder: Path | None, split: str, detector: Endpoint | None, changes: Sequence[str] | None, as_json: bool
) -> None:
    """Print the accuracy with each subset of a set's cameras. With no folder, use the simulator."""
    frames = read_set(folder, split) if folder else list(drives())
    with connect(DetectorClient, detector, overrides=changes) as client:
        if not as_json:
            print(_line(list(_COLUMNS.values())))
        for kinds in _subsets(list(frames[0].images)):
            figures = _figures(client, frames, kinds)
            print(json.dumps(figures) if as_json else _line(list(figures.values())), flush=True)


def _subsets(kinds: Sequence[SensorKind]) -> Iterator[tuple[SensorKind, ...]]:
    return (subset for size in range(1, len(kinds) + 1) for subset in combinations(kinds, size))


def _line(cells: Sequence[object]) -> str:
    return f"{cells[0]!s:20}" + "".join(f"{'-' if cell is None else cell!s:>13}" for cell in cells[1:])


def _figures(
    client: DetectorClient, frames: Sequence[LabelledImages], kinds: Sequence[SensorKind]
) -> dict[str, object]:
    """Run the detector on these cameras' images of every frame, and return one row of the table."""
    name = "+".join(map(str, kinds))
    answers = [
        client.detect(
            **{str(kind): frame.images[kind] for kind in kinds},
            calibrations=frame.calibrations,
            high_resolution=False,
            background=(),
        )
        for frame in with_progress(frames, name, len(frames))
    ]
    found = [
        ScoredBoxes(
            frame.in_first_image(kinds[0], np.reshape([each.box for each in answer.people], (-1, 4))),
            np.array([each.score for each in answer.people]),
        )
        for answer, frame in zip(answers, frames, strict=True)
    ]
    precision = detection_metrics.average_precision(found, frames)
    errors = [
        abs(answer.count - len(frame.boxes))
        for answer, frame in zip(answers, frames, strict=True)
        if frame.boxes is not None
    ]
    figures = (
        name,
        len(frames),
        round(detection_metrics.balanced_accuracy([answer.present for answer in answers], frames), 1),
        precision and round(precision, 1),
        round(float(np.mean(errors)), 2) if len(errors) == len(frames) else None,
    )
    return dict(zip(_COLUMNS, figures, strict=True))
