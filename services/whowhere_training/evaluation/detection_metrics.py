"""Accuracy against labelled frames."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from whowhere.geometry import Floats
from whowhere_services.detector.boxes import ScoredBoxes, areas, intersection_areas, pairwise_iou
from whowhere_training.datasets.labelled_images import LabelledImages

_MATCH = 0.5


def outcomes(
    answers: Sequence[ScoredBoxes], frames: Sequence[LabelledImages]
) -> tuple[Floats, NDArray[np.bool_]]:
    """The logit of each box, best first, and whether it is the first to find a person, as VOC counts it."""
    rows = []
    for found, frame in zip(answers, frames, strict=True):
        if frame.boxes is None:
            continue
        overlap = pairwise_iou(found.boxes, frame.boxes)
        ignored = (
            intersection_areas(found.boxes, frame.ignored).max(axis=1, initial=0) > areas(found.boxes) / 2
        )
        for index in np.argsort(-found.logits):
            is_right = overlap[index].max(initial=0) >= _MATCH
            if is_right:
                overlap[:, overlap[index].argmax()] = 0
            if is_right or not ignored[index]:
                rows.append((found.logits[index], is_right))
    logits, right = np.reshape(sorted(rows, key=lambda row: -row[0]), (-1, 2)).T
    return logits, right.astype(bool)


def average_precision(answers: Sequence[ScoredBoxes], frames: Sequence[LabelledImages]) -> float | None:
    """At an overlap of one half, in percent. None unless all the people are boxed."""
    people = sum(len(frame.boxes) for frame in frames if frame.boxes is not None)
    if not people or any(frame.boxes is None for frame in frames):
        return None
    _, right = outcomes(answers, frames)
    precision = right.cumsum() / np.arange(1, len(right) + 1)
    return float(100 * np.maximum.accumulate(precision[::-1])[::-1] @ right / people)


def presence(said: Sequence[bool], frames: Sequence[LabelledImages]) -> float:
    """The mean of the accuracies on frames with somebody and on those without, in percent."""
    truth = np.array([frame.present for frame in frames])
    return float(100 * np.mean([np.mean(np.array(said)[truth == each] == each) for each in set(truth)]))
