"""Tracks boxes in pixels, for a camera whose place in the world is not known.

It shares its Kalman filters, its association and its appearance model with the tracker on the floor. As in
BoT-SORT (Aharon et al., 2022), it allows for the camera's own motion, lets weak boxes keep a track alive, and
keeps a hidden track so that its person can be found again.
"""

import cmath
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from whowhere import limits
from whowhere.geometry import Box, Floats
from whowhere.results import Track, Tracks
from whowhere.results.identifications import Signature
from whowhere.tracker import ImageBoxes, ImageMotion
from whowhere_services.common.pose2d import Indices, Pose2D
from whowhere_services.tracker.config.camera import AppearanceConfig, ImageTrackerConfig
from whowhere_services.tracker.filtering.appearance_model import AppearanceModel
from whowhere_services.tracker.filtering.data_association import Assignment, assign
from whowhere_services.tracker.filtering.kalman import (
    IDENTITY_2D,
    KalmanFilters,
    Measurements,
    initial_estimates,
)

# Scores are kept this far from 0 and 1, so that their log-odds are finite.
_SCORE_MARGIN = 0.01
# A predicted box's width and height stay between these, in pixels, whatever motions a client sends.
_LOG_SIZE_RANGE = 0.0, math.log(2e6)


@dataclass
class _BoxTable(KalmanFilters):
    """Holds a filter for the centre of each track's box, and a random walk for its size, all in pixels."""

    log_sizes: Floats
    """These are the logarithms of the width and the height. The shape is (tracks, 2)."""
    log_size_variances: Floats
    """The width and the height share one variance. The shape is (tracks,)."""
    log_odds: Floats
    """These are the log-odds that the track is a person."""
    last_hit_s: Floats
    numbers: Indices
    """A confirmed track has a number from 1. A tentative track has 0."""

    @property
    def heights(self) -> Floats:
        return np.asarray(np.exp(self.log_sizes[:, 1]))


class _Detections(NamedTuple):
    """Holds one image's boxes as measurements. Each field has one row for each box."""

    centres: Measurements
    log_sizes: Floats
    log_size_variances: Floats
    scores: Floats

    def select(self, which: Indices) -> "_Detections":
        return _Detections(
            self.centres.select(which),
            self.log_sizes[which],
            self.log_size_variances[which],
            self.scores[which],
        )


class ImageTracker:
    """Follows people's boxes from image to image, by their motion, size and appearance."""

    def __init__(
        self, config: ImageTrackerConfig, appearance: AppearanceConfig, numbers: Iterator[int]
    ) -> None:
        self._config, self._numbers = config, numbers
        self._appearance = AppearanceModel(replace(appearance, neutral_similarity=config.neutral_similarity))
        self._table = self._tentative_tracks(self._detections(ImageBoxes(0, [])))
        self._now_s = 0.0

    def step(self, reading: ImageBoxes, now_s: float) -> Tracks:
        """Take in one image's boxes, and return the confirmed tracks. `now_s` is on the stream's clock."""
        table, config, detections = self._table, self._config, self._detections(reading)
        embeddings = reading.signatures or [None] * len(reading.boxes)
        # Predict.
        last_image_s, self._now_s = self._now_s, max(now_s, self._now_s)
        self._predict(last_image_s, reading.camera_motion)
        self._follow(reading.followed)
        # Associate.
        rows, taken = self._associate(detections, embeddings, last_image_s)
        # Update.
        self._update(rows, detections.select(taken))
        # Initiate.
        may_start = detections.scores >= config.min_birth_score
        may_start[taken] = False
        new = may_start.nonzero()[0][: limits.TRACKS - len(table)]
        rows, taken = np.append(rows, len(table) + np.arange(len(new))), np.append(taken, new)
        table.extend(self._tentative_tracks(detections.select(new)))
        # Weigh the evidence.
        table.last_hit_s[rows] = self._now_s
        table.log_odds[rows] = np.minimum(
            table.log_odds[rows] + logit(detections.scores[taken]), config.max_log_odds
        )
        # Confirm and delete. A tentative track must be found in every image.
        for row in ((table.log_odds > config.confirm_log_odds) & (table.numbers == 0)).nonzero()[0]:
            table.numbers[row] = next(self._numbers)
        is_alive = table.log_odds > config.drop_log_odds
        matches = np.zeros(len(reading.boxes), int)
        matches[taken] = (table.numbers * is_alive)[rows]
        table.keep(is_alive & ((table.numbers > 0) | (table.last_hit_s == self._now_s)))
        # A weak box often holds only part of a person, so a track's appearance is not learned from it.
        self._appearance.update(
            (matches * (detections.scores >= config.min_birth_score)).tolist(), embeddings
        )
        self._appearance.keep_only(table.numbers)
        found = {
            number: self._smoothed(box, reading.followed.get(number))
            for number, box in zip(matches.tolist(), reading.boxes, strict=True)
        }
        return Tracks(reading.stamp_ns, reading.frame, self._tracks(found, reading), tuple(matches.tolist()))

    def _detections(self, reading: ImageBoxes) -> _Detections:
        config, boxes = self._config, np.array(reading.boxes, float).reshape(-1, 4)
        scores = np.array(reading.scores or [config.default_score] * len(boxes))
        sizes = boxes[:, 2:] - boxes[:, :2]
        inflation = 1 + config.weak_extra_std * (1 - scores)
        variances = (config.position_std * inflation * sizes[:, 1]) ** 2
        centres = (boxes[:, :2] + sizes / 2).view(complex)[:, 0]
        return _Detections(
            Measurements(centres, variances[:, None, None] * IDENTITY_2D),
            np.log(sizes),
            (config.log_size_std * inflation) ** 2,
            scores.clip(_SCORE_MARGIN, 1 - _SCORE_MARGIN),
        )

    def _predict(self, last_image_s: float, motion: ImageMotion | None) -> None:
        table, config, dt = self._table, self._config, self._now_s - last_image_s
        table.keep(self._now_s - table.last_hit_s <= config.max_coast_s)
        if motion:
            # A rotation whose length is not 1 also scales.
            table.transform(Pose2D(cmath.rect(motion.scale, motion.rotation), complex(motion.x, motion.y)))
            table.log_sizes = np.clip(table.log_sizes + math.log(motion.scale), *_LOG_SIZE_RANGE)
        table.velocities[table.last_hit_s < last_image_s] *= math.exp(-dt / config.coasting_decay_s)
        table.predict(dt, config.process_noise * table.heights**2)
        table.log_size_variances += config.log_size_process_noise * dt

    def _follow(self, followed: Mapping[int, Box]) -> None:
        """Update the confirmed tracks that optical flow has followed. It is no proof that they are people."""
        numbers = self._table.numbers.tolist()
        if rows := [row for row, number in enumerate(numbers) if number and number in followed]:
            boxes, scores = (
                [followed[numbers[row]] for row in rows],
                [self._config.followed_score] * len(rows),
            )
            self._update(np.array(rows), self._detections(ImageBoxes(0, boxes, scores=scores)))

    def _smoothed(self, detected: Box, followed: Box | None) -> Box:
        """Return a weighted mean of a track's two boxes if they agree, since the detector's box jitters."""
        if not followed or detected.overlap(followed) <= self._config.same_box_overlap:
            return detected
        share = self._config.followed_share
        return Box(*(own + share * (other - own) for own, other in zip(detected, followed, strict=True)))

    def _associate(
        self, detections: _Detections, embeddings: Sequence[Signature | None], last_image_s: float
    ) -> Assignment:
        """Assign the boxes. A weak box has a low weight, so a track takes it only if no better one fits."""
        table, config = self._table, self._config
        track_weights = np.where(table.numbers, 1, config.tentative_weight) * table.heights**2
        track_weights[table.last_hit_s < last_image_s] *= config.coasting_weight
        # From here on, arrays have the shape (tracks, boxes).
        variances = table.log_size_variances[:, None] + detections.log_size_variances
        errors = (detections.log_sizes - table.log_sizes[:, None]) ** 2 / variances[..., None]
        freedom = config.size_degrees_of_freedom
        size_penalties = (freedom + 1) / 2 * np.log1p(errors / freedom).sum(axis=2)
        log_priors = (
            np.log(track_weights[:, None] * detections.scores / config.clutter_density) - size_penalties
        )
        log_priors += self._appearance.log_ratios(self._appearance.similarities(table.numbers, embeddings))
        is_lost = table.last_hit_s < min(last_image_s, self._now_s - config.lost_after_s)
        log_priors[is_lost[:, None] & (detections.scores < config.min_birth_score)] = -np.inf
        return assign(table, detections.centres, log_priors, config.gate)

    def _update(self, rows: Indices, detections: _Detections) -> None:
        table = self._table
        table.update(rows, detections.centres)
        gains = table.log_size_variances[rows] / (
            table.log_size_variances[rows] + detections.log_size_variances
        )
        table.log_sizes[rows] += gains[:, None] * (detections.log_sizes - table.log_sizes[rows])
        table.log_size_variances[rows] *= 1 - gains

    def _tentative_tracks(self, detections: _Detections) -> _BoxTable:
        count, heights = len(detections.scores), np.exp(detections.log_sizes[:, 1])
        return _BoxTable(
            *initial_estimates(detections.centres, self._config.initial_speed_std * heights),
            log_sizes=detections.log_sizes,
            log_size_variances=detections.log_size_variances,
            log_odds=np.zeros(count),
            last_hit_s=np.zeros(count),
            numbers=np.zeros(count, int),
        )

    def _tracks(self, found: dict[int, Box], reading: ImageBoxes) -> tuple[Track, ...]:
        """Return the confirmed tracks. One that was found or followed has that box, since a filter lags."""
        table, measured = self._table, {**reading.followed, **found}
        centres, half_sizes = table.states[:, :2], np.exp(table.log_sizes) / 2
        predicted = np.hstack([centres - half_sizes, centres + half_sizes])
        decay = 0.5 ** ((self._now_s - table.last_hit_s) / self._config.coasting_half_life_s)
        rows = zip(
            table.numbers.tolist(), predicted.tolist(), (expit(table.log_odds) * decay).tolist(), strict=True
        )
        return tuple(
            Track(
                number, number in found, None, measured.get(number, Box(*box)), probability, (reading.sensor,)
            )
            for number, box, probability in sorted(rows)
            if number
        )
