"""Computes with boxes, which are arrays of shape (n, 4) with rows of x0, y0, x1, y1 in pixels."""

from typing import NamedTuple

import cv2
import numpy as np

from whowhere.geometry import Floats

# Boxes with lower log-odds are dropped. At this value, fewer than one box in fifty is a person.
MIN_LOGIT = -4.0
# Only this many of the best boxes enter the suppression, which bounds its time.
_MAX_CANDIDATES = 1000
# At most this many boxes are returned for one image.
_MAX_BOXES = 100
# A box is suppressed if its IoU with a better box is above this. A higher value keeps more people who stand
# close together, and more duplicates.
_SUPPRESSION_IOU = 0.55
# A suppressed box is averaged into the kept box only if their IoU is above this.
_AVERAGING_IOU = 0.7


class ScoredBoxes(NamedTuple):
    """Holds boxes, shape (n, 4), and the log-odds that each is a person, shape (n,)."""

    boxes: Floats
    logits: Floats


def _area(x0: Floats, y0: Floats, x1: Floats, y1: Floats) -> Floats:
    return np.asarray(np.maximum(x1 - x0, 0) * np.maximum(y1 - y0, 0))


def areas(boxes: Floats) -> Floats:
    """Return the area of each box, shape (n,). A box whose corners are swapped has the area 0."""
    return _area(*boxes.T)


def intersection_areas(some: Floats, others: Floats) -> Floats:
    """Return the area that each pair of boxes shares, shape (len(some), len(others))."""
    first, second = some.T[:, :, None], np.ascontiguousarray(others.T)[:, None]
    return _area(*np.maximum(first[:2], second[:2]), *np.minimum(first[2:], second[2:]))


def pairwise_iou(some: Floats, others: Floats) -> Floats:
    """Return the intersection over union (IoU) of each pair, shape (len(some), len(others))."""
    intersection = intersection_areas(some, others)
    return np.asarray(intersection / np.maximum(areas(some)[:, None] + areas(others) - intersection, 1e-9))


def clip_to_image(boxes: Floats, width: float, height: float) -> Floats:
    """Return the boxes cut to an image of this size."""
    return boxes.clip(0, np.array([width, height] * 2))


def weighted_nms(found: ScoredBoxes, width: int, height: int) -> ScoredBoxes:
    """Return one box for each person, best first, by weighted non-maximum suppression (NMS).

    Greedy NMS chooses the boxes to keep. Each kept box then becomes the mean of itself and those boxes that
    it suppresses and overlaps closely, weighted by their probabilities. It keeps its own logit.
    """
    boxes = clip_to_image(found.boxes, width, height)
    usable = np.flatnonzero((found.logits > MIN_LOGIT) & (areas(boxes) > 1e-3))
    order = usable[np.argsort(-found.logits[usable], kind="stable")[:_MAX_CANDIDATES]]
    boxes, logits = boxes[order], found.logits[order]
    if not len(order):
        return ScoredBoxes(boxes, logits)
    weights, rectangles = 1 / (1 + np.exp(-logits)), np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    kept = np.asarray(cv2.dnn.NMSBoxes(rectangles.tolist(), weights.tolist(), 0, _SUPPRESSION_IOU))[
        :_MAX_BOXES
    ]
    iou, ranks = pairwise_iou(boxes[kept], boxes), np.arange(len(kept))
    # Each box is assigned to the best of the kept boxes that suppress it.
    suppressors = (iou > _SUPPRESSION_IOU).argmax(axis=0)
    suppressors[kept] = ranks
    contributions = weights * ((suppressors == ranks[:, None]) & (iou > _AVERAGING_IOU))
    return ScoredBoxes(contributions @ boxes / contributions.sum(axis=1, keepdims=True), logits[kept])
