"""Tracks boxes in pixels, for a camera whose place in the world is not known."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from whowhere import limits
from whowhere.geometry import Box, Floats
from whowhere.results import Track
from whowhere.tracker import ImageBoxes
from whowhere_services.common.pose2d import Indices, Points
from whowhere_services.tracker.config.filtering import ImageTrackerConfig
from whowhere_services.tracker.filtering.data_association import assign
from whowhere_services.tracker.filtering.kalman import (
    IDENTITY_2D,
    KalmanFilters,
    Measurements,
    initial_estimates,
)


@dataclass
class _BoxTable(KalmanFilters):
    """Holds a filter for the centre of each track's box, in pixels."""

    boxes: Floats
    """This is the last box that was found, as left, top, right and bottom. The shape is (tracks, 4)."""
    last_hit_s: Floats
    hits: Indices
    numbers: Indices
    """A confirmed track has a number from 1. A tentative track has 0."""


def _centres(boxes: Floats) -> Points:
    return ((boxes[:, :2] + boxes[:, 2:]) / 2).view(complex)[:, 0]


class ImageTracker:
    """Follows the centres of boxes with Kalman filters, and confirms a track after several hits in a row.

    A box's height gives the scale in pixels a metre, so the same tuning holds for near and far people.
    """

    def __init__(self, config: ImageTrackerConfig, numbers: Iterator[int]) -> None:
        self._config, self._numbers = config, numbers
        self._table = self._tentative_tracks(np.empty((0, 4)), 0)
        self._now_s = 0.0

    def step(self, reading: ImageBoxes, now_s: float) -> tuple[Track, ...]:
        """Take in one image's boxes, and return the confirmed tracks. `now_s` is on the stream's clock."""
        table, config, boxes = self._table, self._config, np.array(reading.boxes, float).reshape(-1, 4)
        # Predict.
        table.keep(now_s - table.last_hit_s <= config.max_coast_s)
        scales = self._pixels_per_metre(table.boxes)
        table.predict(max(now_s - self._now_s, 0), config.process_noise * scales**2)
        self._now_s = max(now_s, self._now_s)
        # Associate, by position and by height.
        measurements = self._measurements(boxes)
        height_errors = np.log(self._pixels_per_metre(boxes) / scales[:, None]) / config.log_height_std
        height_penalties = np.minimum(height_errors**2 / 2, config.max_height_penalty)
        priors = np.where(table.numbers, 1, config.tentative_weight) * scales**2 / config.clutter_density
        rows, taken = assign(table, measurements, np.log(priors)[:, None] - height_penalties, config.gate)
        # Update.
        table.update(rows, measurements.select(taken))
        table.boxes[rows], table.last_hit_s[rows] = boxes[taken], now_s
        table.hits[rows] += 1
        # Confirm, and delete the tentative tracks that were missed.
        for row in ((table.hits >= config.hits_to_confirm) & (table.numbers == 0)).nonzero()[0]:
            table.numbers[row] = next(self._numbers)
        table.keep((table.numbers > 0) | (table.last_hit_s == now_s))
        # Initiate.
        unassigned = np.delete(boxes, taken, axis=0)[: limits.TRACKS - len(table)]
        table.extend(self._tentative_tracks(unassigned, now_s))
        return self._tracks(reading.sensor, now_s)

    def _pixels_per_metre(self, boxes: Floats) -> Floats:
        return (boxes[:, 3] - boxes[:, 1]) / self._config.person_height_m

    def _measurements(self, boxes: Floats) -> Measurements:
        stds = self._config.position_std_m * self._pixels_per_metre(boxes)
        return Measurements(_centres(boxes), stds[:, None, None] ** 2 * IDENTITY_2D)

    def _tentative_tracks(self, boxes: Floats, now_s: float) -> _BoxTable:
        speed_stds = self._config.initial_speed_std_mps * self._pixels_per_metre(boxes)
        return _BoxTable(
            *initial_estimates(self._measurements(boxes), speed_stds),
            boxes=boxes,
            last_hit_s=np.full(len(boxes), now_s),
            hits=np.ones(len(boxes), int),
            numbers=np.zeros(len(boxes), int),
        )

    def _tracks(self, sensor: str, now_s: float) -> tuple[Track, ...]:
        table = self._table
        seen = table.last_hit_s == now_s
        # A box that was seen is given as it was found, because crops are cut from it and the filter lags.
        offsets = np.where(seen, 0, table.positions - _centres(table.boxes))
        boxes = table.boxes + np.column_stack([offsets.real, offsets.imag] * 2)
        rows = zip(table.numbers.tolist(), seen.tolist(), boxes.tolist(), strict=True)
        return tuple(
            Track(number, is_seen, box=Box(*box), sensors=(sensor,))
            for number, is_seen, box in rows
            if number
        )
