"""Tracks in pixels, from the boxes of a camera that nothing places in the world."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from whowhere import limits
from whowhere.geometry import Box, Floats
from whowhere.results import Track
from whowhere.tracker import ImageBoxes
from whowhere_services.common.pose2d import Indices, Points
from whowhere_services.tracker.filtering.kalman import (
    IDENTITY_2D,
    KalmanFilters,
    Measurements,
    initial_estimates,
)

# In metres; a box's height stands for a person's.
_PERSON_HEIGHT = 1.7
_POSITION_SD = 0.12
_FIRST_SPEED_SD = 1.0
_AGILITY = 0.5
_STRAYS_PER_M2 = 0.002

_LOG_HEIGHT_SD = 0.3
_FRAMES_TO_CONFIRM = 3
_LONGEST_COAST_S = 1.0


@dataclass
class _Table(KalmanFilters):
    boxes: Floats
    """The last that was found."""
    found_s: Floats
    hits: Indices
    numbers: Indices

    @classmethod
    def starting(cls, boxes: Floats, now_s: float) -> "_Table":
        count = len(boxes)
        estimates = initial_estimates(_measured(boxes), _FIRST_SPEED_SD * _scales(boxes))
        return cls(*estimates, boxes, np.full(count, now_s), np.ones(count, int), np.zeros(count, int))


def _scales(boxes: Floats) -> Floats:
    """Pixels in a metre, where each person stands."""
    return (boxes[:, 3] - boxes[:, 1]) / _PERSON_HEIGHT


def _centres(boxes: Floats) -> Points:
    return ((boxes[:, :2] + boxes[:, 2:]) / 2).view(complex)[:, 0]


def _measured(boxes: Floats) -> Measurements:
    return Measurements(_centres(boxes), (_POSITION_SD * _scales(boxes))[:, None, None] ** 2 * IDENTITY_2D)


class ImageTracker:
    def __init__(self, numbers: Iterator[int]) -> None:
        self._numbers = numbers
        self._table = _Table.starting(np.empty((0, 4)), 0)
        self._now_s = 0.0

    def step(self, reading: ImageBoxes, now_s: float) -> tuple[Track, ...]:
        table, boxes = self._table, np.array(reading.boxes, float).reshape(-1, 4)
        table.keep(now_s - table.found_s <= _LONGEST_COAST_S)
        scales = _scales(table.boxes)
        table.predict(max(now_s - self._now_s, 0), _AGILITY * scales**2)
        self._now_s = max(now_s, self._now_s)

        found = _measured(boxes)
        resized = np.log(_scales(boxes) / scales[:, None]) / _LOG_HEIGHT_SD
        weights = np.where(table.numbers, 1, 0.2) * scales**2 / _STRAYS_PER_M2
        rows, columns = table.associate(found, np.log(weights)[:, None] - np.minimum(resized**2 / 2, 4))
        table.update(rows, found.only(columns))
        table.boxes[rows], table.found_s[rows] = boxes[columns], now_s
        table.hits[rows] += 1
        for row in ((table.hits >= _FRAMES_TO_CONFIRM) & (table.numbers == 0)).nonzero()[0]:
            table.numbers[row] = next(self._numbers)
        table.keep((table.numbers > 0) | (table.found_s == now_s))
        table.extend(_Table.starting(np.delete(boxes, columns, axis=0)[: limits.TRACKS - len(table)], now_s))
        return self._report(reading.sensor, now_s)

    def _report(self, sensor: str, now_s: float) -> tuple[Track, ...]:
        table = self._table
        seen = table.found_s == now_s
        # A box that was seen is given as found: crops are cut from it, and the filter's centre lags.
        moved = np.where(seen, 0, table.places - _centres(table.boxes))
        boxes = table.boxes + np.column_stack([moved.real, moved.imag] * 2)
        rows = zip(table.numbers.tolist(), seen.tolist(), boxes.tolist(), strict=True)
        return tuple(
            Track(number, is_seen, box=Box(*box), sensors=(sensor,))
            for number, is_seen, box in rows
            if number
        )
