"""Boxes as rows of x0, y0, x1, y1."""

from typing import NamedTuple

import cv2
import numpy as np

from whowhere.geometry import Floats

MIN_LOGIT = -4.0
"""Weaker boxes are not looked at: fewer than one in fifty is a person."""
_MAX_CANDIDATES, _MAX_BOXES = 1000, 100
_SUPPRESSION_IOU, _AVERAGING_IOU = 0.55, 0.7


class ScoredBoxes(NamedTuple):
    """Boxes, and the log-odds that each is a person."""

    boxes: Floats
    logits: Floats


def _area(x0: Floats, y0: Floats, x1: Floats, y1: Floats) -> Floats:
    return np.asarray(np.maximum(x1 - x0, 0) * np.maximum(y1 - y0, 0))


def areas(boxes: Floats) -> Floats:
    return _area(*boxes.T)


def intersection_areas(some: Floats, others: Floats) -> Floats:
    """Of every pair."""
    first, second = some.T[:, :, None], np.ascontiguousarray(others.T)[:, None]
    return _area(*np.maximum(first[:2], second[:2]), *np.minimum(first[2:], second[2:]))


def pairwise_iou(some: Floats, others: Floats) -> Floats:
    """Intersection over union, of every pair."""
    intersection = intersection_areas(some, others)
    return np.asarray(intersection / np.maximum(areas(some)[:, None] + areas(others) - intersection, 1e-9))


def clip_to_image(boxes: Floats, width: float, height: float) -> Floats:
    return boxes.clip(0, np.array([width, height] * 2))


def weighted_nms(found: ScoredBoxes, width: int, height: int) -> ScoredBoxes:
    """One box for each person, best first: the weighted mean of those that nearly agree with it."""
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
    # A box votes for the best of those that put it out.
    suppressors = (iou > _SUPPRESSION_IOU).argmax(axis=0)
    suppressors[kept] = ranks
    contributions = weights * ((suppressors == ranks[:, None]) & (iou > _AVERAGING_IOU))
    return ScoredBoxes(contributions @ boxes / contributions.sum(axis=1, keepdims=True), logits[kept])
