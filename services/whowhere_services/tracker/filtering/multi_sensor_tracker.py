"""Keeps one Kalman filter for each person, and feeds it from every sensor.

Each reading goes through the same steps, and each step has its own file:

    predict             motion_model.py
    associate           data_association.py, on the measurements of measurement_model.py,
                        helped by appearance_model.py
    update              kalman.py
    initiate            track_initiation.py
    weigh the evidence  existence_probability.py
    confirm and delete  track_confirmation_and_deletion.py
"""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from whowhere.results import Motion, Track
from whowhere.tracker import Coverage, Observation
from whowhere_services.common.pose2d import Pose2D
from whowhere_services.tracker.config.filtering import FilterConfig
from whowhere_services.tracker.filtering import camera_coverage, measurement_model, motion_model
from whowhere_services.tracker.filtering.abandoned_tracks import demote_abandoned
from whowhere_services.tracker.filtering.appearance_model import AppearanceModel
from whowhere_services.tracker.filtering.data_association import associate_observations, associate_range
from whowhere_services.tracker.filtering.existence_probability import ExistenceModel
from whowhere_services.tracker.filtering.kalman import Measurements
from whowhere_services.tracker.filtering.static_clutter_map import StaticClutterMap
from whowhere_services.tracker.filtering.track_confirmation_and_deletion import (
    confirm_and_delete,
    delete_expired,
)
from whowhere_services.tracker.filtering.track_initiation import initiate_tracks, tentative_tracks
from whowhere_services.tracker.filtering.track_table import Step
from whowhere_services.tracker.range_detector import RangeResult


class MultiSensorTracker:
    """Tracks people on the floor from range detections and from cameras' observations.

    A sensor is known by its index. Stamps are seconds on the stream's clock. The filters stay at the newest
    stamp so far, and an older reading is treated as a measurement of where the tracks were then.
    """

    def __init__(self, config: FilterConfig, numbers: Iterator[int]) -> None:
        """`numbers` yields a number for each track that is confirmed."""
        self._config, self._numbers = config, numbers
        nothing = Measurements(np.empty(0, complex), np.empty((0, 2, 2)))
        self._table = tentative_tracks(nothing, 0, config.initiation)
        self._existence = ExistenceModel(config)
        self._appearance = AppearanceModel(config.appearance)
        self._static_clutter = StaticClutterMap(config.static_clutter)
        self._coverages: dict[int, Coverage] = {}
        self._last_reading_s: dict[int, float] = {}
        self._now_s = 0.0

    def step_range(self, sensor: int, stamp_s: float, result: RangeResult) -> None:
        """Take in what a range detector found in one scan."""
        table, config, detections = self._table, self._config, result.detections
        # Predict.
        step = self._predict(sensor, stamp_s)
        # Associate.
        measurements, probabilities = measurement_model.from_range(detections, step.lag_s, config)
        assigned = associate_range(table, measurements, probabilities, detections.novelty, config)
        # Update.
        table.update(assigned.rows, measurements.select(assigned.detections))
        # Initiate.
        rows, taken = initiate_tracks(
            table, measurements, assigned, step.now_s, config.initiation, self._static_clutter
        )
        # Weigh the evidence.
        table.record_hits(rows, step)
        self._existence.add_range_hits(table, step, rows, detections.select(taken), probabilities[taken])
        self._existence.add_range_misses(table, step, result.visibility)
        motion_model.stop_at_walls(table, step, result, config.motion)
        # Confirm and delete.
        confirm_and_delete(table, step, self._numbers, config.lifecycle)

    def step_observations(
        self, sensor: int, stamp_s: float, people: Sequence[Observation], coverage: Coverage | None
    ) -> list[int]:
        """Take in what a camera found. Returns the number of the track that took each observation, or 0."""
        table, config = self._table, self._config
        # Predict.
        step = self._predict(sensor, stamp_s)
        # Associate.
        measurements, probabilities = measurement_model.from_observations(people, step.lag_s, config)
        embeddings = [each.signature for each in people]
        similarities = self._appearance.similarities(table.numbers, embeddings)
        is_described = any(each is not None for each in embeddings)
        likeness = self._appearance.log_ratios(similarities) if is_described else None
        assigned = associate_observations(table, step, measurements, probabilities, likeness, config)
        # Update.
        table.update(assigned.rows, measurements.select(assigned.detections))
        is_abandoned = demote_abandoned(
            table,
            assigned.rows,
            probabilities[assigned.detections],
            similarities[assigned],
            config.appearance,
        )
        # A track must not learn the look of the coat that it was left on.
        for index in assigned.detections[is_abandoned]:
            embeddings[index] = None
        # Initiate.
        rows, taken = initiate_tracks(table, measurements, assigned, step.now_s, config.initiation)
        # Weigh the evidence. Without a coverage, finding nobody says nothing.
        table.record_hits(rows, step)
        self._existence.add_camera_hits(table, step, rows, probabilities[taken])
        if coverage:
            self._coverages[sensor] = coverage
            missed = camera_coverage.missed_tracks(table, step, coverage, config.occlusion_radius_m)
            self._existence.add_camera_misses(table, step, missed)
            self._static_clutter.update(table, missed, measurements.positions, step.now_s)
        # Confirm and delete.
        numbers = confirm_and_delete(table, step, self._numbers, config.lifecycle)

        matches = np.zeros(len(people), int)
        matches[taken] = numbers[rows]
        self._appearance.update(matches.tolist(), embeddings)
        return list(matches.tolist())

    def _predict(self, sensor: int, stamp_s: float) -> Step:
        """Advance the filters to the stamp if it is the newest, and begin this sensor's step."""
        table, config, now_s = self._table, self._config, max(stamp_s, self._now_s)
        if dt := now_s - self._now_s:
            delete_expired(table, now_s, config.lifecycle)
            motion_model.predict(table, dt, config.motion)
            self._appearance.keep_only(table.numbers)
        period_s = now_s - self._last_reading_s.get(sensor, now_s - config.first_period_s)
        self._now_s = self._last_reading_s[sensor] = now_s
        # The hits of this sensor's last reading no longer count, nor do those of a sensor that is silent.
        table.seen_by &= sum(
            1 << other
            for other, reading_s in self._last_reading_s.items()
            if other != sensor and reading_s >= now_s - config.recent_s
        )
        return Step(sensor, now_s, now_s - stamp_s, period_s)

    def transform(self, motion: Pose2D) -> None:
        """Move the tracks and the clutter map, because the world has moved so in the frame to track in."""
        self._table.transform(motion)
        self._static_clutter.transform(motion)

    def tracks(self, stamp_s: float, sensors: Sequence[str]) -> tuple[Track, ...]:
        """Return the confirmed tracks at a stamp, in the order of their numbers. `sensors` are the names."""
        table, lag_s = self._table, self._now_s - stamp_s
        rows = table.numbers.argsort()[len(table) - np.count_nonzero(table.numbers) :]
        columns = zip(
            table.numbers[rows].tolist(),
            table.seen_by[rows].tolist(),
            table.states.take(rows, axis=0).tolist(),
            table.covariances.take(rows, axis=0),
            table.probabilities[rows].tolist(),
            (table.sensor_hit_s[rows, : len(sensors)] >= self._now_s - self._config.recent_s).tolist(),
            strict=True,
        )
        return tuple(
            Track(
                number,
                seen_by > 0,
                Motion(x - vx * lag_s, y - vy * lag_s, vx, vy, covariance),
                None,
                probability,
                tuple(compress(sensors, hit_lately)),
            )
            for number, seen_by, (x, y, vx, vy), covariance, probability, hit_lately in columns
        )

    def doubtful(self, sensors: Sequence[str]) -> tuple[int, tuple[str, ...]]:
        """Return how many tentative tracks in a camera's last coverage are seen and not yet ruled out.

        It also returns the names of those cameras. `sensors` are the names of all sensors.
        """
        if not self._coverages:
            return 0, ()
        table = self._table
        positions = table.positions[(table.numbers == 0) & (table.camera_doubt < 1) & table.seen]
        inside = [camera_coverage.is_covered(coverage, positions) for coverage in self._coverages.values()]
        cameras = compress(self._coverages, np.any(inside, axis=1))
        return int(np.any(inside, axis=0).sum()), tuple(sensors[index] for index in cameras)
