"""Boxes as rows of x0, y0, x1, y1."""

from typing import NamedTuple

import numpy as np

from whowhere.geometry import Floats

LEAST_LOGIT = -4.0
"""Weaker boxes are not looked at: fewer than one in fifty is a person."""
_MOST_CANDIDATES, _MOST_BOXES = 1000, 100
_SAME_PERSON, _SAME_BOX = 0.55, 0.7


class Found(NamedTuple):
    """Boxes, and the log-odds that each is a person."""

    boxes: Floats
    logits: Floats


def areas(boxes: Floats) -> Floats:
    sides = (boxes[..., 2:] - boxes[..., :2]).clip(0)
    return np.asarray(sides[..., 0] * sides[..., 1])


def shared_areas(some: Floats, others: Floats) -> Floats:
    """Of every pair."""
    first, second = some[:, None], others[None]
    corners = np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])
    return areas(np.concatenate(corners, axis=-1))


def overlaps(some: Floats, others: Floats) -> Floats:
    """Intersection over union, of every pair."""
    shared = shared_areas(some, others)
    return np.asarray(shared / (areas(some)[:, None] + areas(others) - shared).clip(1e-9))


def within(boxes: Floats, width: float, height: float) -> Floats:
    return boxes.clip(0, np.array([width, height] * 2))


def distinct(found: Found, width: int, height: int) -> Found:
    """One box for each person, best first: the weighted mean of those that nearly agree with it."""
    boxes = within(found.boxes, width, height)
    usable = np.flatnonzero((found.logits > LEAST_LOGIT) & (areas(boxes) > 1e-3))
    order = usable[np.argsort(-found.logits[usable], kind="stable")[:_MOST_CANDIDATES]]
    boxes, logits = boxes[order], found.logits[order]
    weights, free = 1 / (1 + np.exp(-logits)), np.ones(len(order), bool)
    means: list[Floats] = []
    kept: list[int] = []
    while free.any() and len(kept) < _MOST_BOXES:
        best = int(free.argmax())
        (overlap,) = overlaps(boxes[[best]], boxes)
        votes = weights * (free & (overlap > _SAME_BOX))
        means.append(votes @ boxes / votes.sum())
        kept.append(best)
        free &= overlap <= _SAME_PERSON
    return Found(np.reshape(means, (-1, 4)), logits[kept])
