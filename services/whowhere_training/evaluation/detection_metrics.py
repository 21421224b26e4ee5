"""Scores detections against labelled frames."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from whowhere.geometry import Floats
from whowhere_services.detector.boxes import ScoredBoxes, areas, intersection_areas, pairwise_iou
from whowhere_training.datasets.labelled_images import LabelledImages

# A box matches a person if their IoU is at least this, as in PASCAL VOC.
_MIN_IOU = 0.5


def match_boxes(
    answers: Sequence[ScoredBoxes], frames: Sequence[LabelledImages]
) -> tuple[Floats, NDArray[np.bool_]]:
    """Return the logit of every box, best first, and whether the box is correct.

    A box is correct if it is the best-scored box to match a person, after PASCAL VOC. A wrong box that lies
    mostly in an ignored region is left out.
    """
    rows = []
    for found, frame in zip(answers, frames, strict=True):
        if frame.boxes is None:
            continue
        iou = pairwise_iou(found.boxes, frame.boxes)
        ignored = (
            intersection_areas(found.boxes, frame.ignored).max(axis=1, initial=0) > areas(found.boxes) / 2
        )
        for index in np.argsort(-found.logits):
            is_correct = iou[index].max(initial=0) >= _MIN_IOU
            if is_correct:
                iou[:, iou[index].argmax()] = 0
            if is_correct or not ignored[index]:
                rows.append((found.logits[index], is_correct))
    logits, correct = np.reshape(sorted(rows, key=lambda row: -row[0]), (-1, 2)).T
    return logits, correct.astype(bool)


def average_precision(answers: Sequence[ScoredBoxes], frames: Sequence[LabelledImages]) -> float | None:
    """Return the average precision at an IoU of 0.5 (AP50), in per cent.

    It is None if nobody is present, or if some frame's people have no boxes.
    """
    people = sum(len(frame.boxes) for frame in frames if frame.boxes is not None)
    if not people or any(frame.boxes is None for frame in frames):
        return None
    _, correct = match_boxes(answers, frames)
    precision = correct.cumsum() / np.arange(1, len(correct) + 1)
    return float(100 * np.maximum.accumulate(precision[::-1])[::-1] @ correct / people)


def balanced_accuracy(answers: Sequence[bool], frames: Sequence[LabelledImages]) -> float:
    """Return the mean of the accuracies on frames with people and on frames without, in per cent."""
    truth = np.array([frame.present for frame in frames])
    return float(100 * np.mean([np.mean(np.array(answers)[truth == each] == each) for each in set(truth)]))
