"""Updates each track's existence probability: the probability that it is a person.

This is a sequential test in log-odds, like the track score of the tracking literature:

    a hit:   log-odds += weight * (the detection's log-odds - bias)
    a miss:  log-odds -= weight * penalty

The bias is needed because readings are not independent. Furniture that looks half like a person does so in
every scan, and would otherwise add up to a certain person. The bias is lower for a track that walks, that is
confirmed, or that a camera has found. It is higher in a cluttered scene, and where cameras see nobody.
Clutter counts less against a track that is unlike it: one that walks, or that stands alone on free floor. The
weight makes the evidence in one second about the same at any sensor rate.

`ExistenceConfig` has the values. `track_confirmation_and_deletion.py` acts on the result.
"""

import math

import numpy as np

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags, Indices
from whowhere_services.tracker.config.filtering import FilterConfig
from whowhere_services.tracker.filtering.track_table import Step, TrackTable
from whowhere_services.tracker.range_detector import RangeDetections, Visibility


class ExistenceModel:
    """Adds the evidence of hits and misses to the log-odds in a track table."""

    def __init__(self, config: FilterConfig) -> None:
        self._config = config.existence
        self._walking_speed_mps = config.walking_speed_mps
        self._initial_log_odds = config.initiation.log_odds
        # This is a running mean of how many weak, lasting detections a scan has.
        self._clutter_count = config.existence.initial_clutter_count
        # This is the same for weak detections that seem to walk, as in sunlight or after a failed scan match.
        self._walking_clutter_count = config.existence.initial_walking_clutter_count

    def add_range_hits(
        self, table: TrackTable, step: Step, rows: Indices, detections: RangeDetections, probabilities: Floats
    ) -> None:
        """Add the evidence of a scan. There is one detection, and its probability, for each of the rows."""
        config = self._config
        # Both scores run from 0 to 1. A track is moving if it is fast and has also left the place where it
        # started. It is walking if it moves into space that was free.
        displacements = np.abs(table.positions - table.birth_positions)[rows]
        speeds = np.abs(table.velocities)[rows]
        moving = np.minimum(np.minimum(speeds / self._walking_speed_mps, displacements / config.step_m), 1)
        walking = np.maximum(detections.novelty, 0) * moving
        walkers = rows[(walking > config.min_walking_score) & (displacements > config.moved_distance_m)]
        table.has_moved[walkers] |= table.numbers[walkers] > 0
        table.camera_doubt[walkers] = 0

        weights = config.static_weight + (config.moving_weight - config.static_weight) * moving
        log_odds = np.minimum(detections.log_odds, config.max_detection_log_odds)
        evidence = weights * (log_odds - self._range_biases(table, rows, walking, detections.clearance))
        # A weak detection of legs does not count against somebody whom a camera sees.
        is_unprotected = table.last_camera_hit_s < step.now_s - config.camera_protection_s
        evidence *= (evidence > 0) | is_unprotected[rows]
        # A track's first detection repeats nothing, so it counts in full.
        table.log_odds[rows] += evidence * np.where(
            table.birth_s[rows] < step.now_s, self._scan_weight(step), 1
        )
        self._count_clutter(table, step, rows, probabilities, walking)

    def _range_biases(
        self, table: TrackTable, rows: Indices, walking: Floats, clearance: Floats | None
    ) -> Floats:
        """Return the log-odds that each row's detection must exceed to count in the track's favour."""
        config = self._config
        is_proven = table.has_moved | (table.last_camera_hit_s > -np.inf)
        if_confirmed = np.where(is_proven, config.proven_bias, config.confirmed_bias)
        if_tentative = config.birth_bias + self._clutter_biases(walking, clearance)
        biases = np.where(table.numbers[rows], if_confirmed[rows], if_tentative)
        biases -= config.walking_bonus * walking
        if table.camera_doubt.any():
            at_full_doubt = np.where(table.has_moved, config.moved_doubt_bias, config.doubt_bias)
            biases += (table.camera_doubt * at_full_doubt)[rows] * (1 - walking)
        return np.asarray(biases)

    def _clutter_biases(self, walking: Floats, clearance: Floats | None) -> Floats:
        """Return how much more evidence each detection needs, because of the clutter that it could be."""
        config = self._config
        if_still = config.clutter_bias * math.log1p(self._clutter_count)
        if_walking = config.walking_clutter_bias * math.log1p(self._walking_clutter_count)
        biases = if_still + (if_walking - if_still) * walking
        if clearance is not None:
            crowding = (config.alone_m - clearance) / (config.alone_m - config.crowded_m)
            biases *= np.maximum(np.minimum(crowding, 1), config.alone_clutter_share)
        return biases

    def _count_clutter(
        self, table: TrackTable, step: Step, rows: Indices, probabilities: Floats, walking: Floats
    ) -> None:
        config = self._config
        is_weak = (table.numbers[rows] == 0) & (probabilities < config.clutter_max_probability)
        # Noise, as from sunlight, does not last, so it is not counted as furniture.
        count = np.count_nonzero(is_weak & (table.birth_s[rows] < step.now_s - config.clutter_min_age_s))
        rate = min(step.period_s / config.clutter_memory_s, 1)
        self._clutter_count += (count - self._clutter_count) * rate
        self._walking_clutter_count += (float(walking @ is_weak) - self._walking_clutter_count) * rate

    def add_range_misses(self, table: TrackTable, step: Step, visibility: Visibility) -> None:
        """Lower the log-odds of the tracks that a scan missed, and more so if they were in its view."""
        # A miss does not count if another sensor sees the track, or if a camera found it after this scanner
        # last did. Misses stop counting once a tentative track's log-odds are no higher than a new one's.
        found_since_camera = table.sensor_hit_s[:, step.sensor] > table.last_camera_hit_s
        can_fall = (table.numbers > 0) | (table.log_odds > self._initial_log_odds)
        rows = (~table.seen & can_fall & found_since_camera).nonzero()[0]
        if len(rows):
            visible = visibility(table.positions[rows])
            penalties = self._config.hidden_miss_penalty + self._config.visible_miss_penalty * visible
            table.log_odds[rows] -= penalties * self._scan_weight(step)

    def add_camera_hits(self, table: TrackTable, step: Step, rows: Indices, probabilities: Floats) -> None:
        """Add the evidence of a camera's observations. There is one probability for each of the rows."""
        config = self._config
        log_odds = np.log(probabilities / (1 - probabilities))
        displacements = np.abs(table.positions - table.birth_positions)[rows]
        is_displaced = displacements > config.step_m + config.displacement_stds * table.position_std(rows)
        is_certain = log_odds > config.certain_observation_log_odds
        table.camera_confirmed[rows] |= table.has_moved[rows] | is_displaced | is_certain

        # A coat on a chair looks half like a person in every image, and that must not add up.
        biases = np.where(
            table.camera_confirmed[rows], config.observation_bias, config.static_observation_bias
        )
        evidence = log_odds - biases
        # If another sensor sees the track too, an observation counts against it only below the lower bias.
        is_shared = (table.seen_by & ~(1 << step.sensor))[rows] > 0
        floors = np.minimum(log_odds - config.observation_bias, 0)
        evidence[is_shared] = np.maximum(evidence, floors)[is_shared]

        # Evidence in a track's favour first cancels whatever had counted against it.
        supported = rows[evidence > 0]
        table.log_odds[supported] = np.maximum(table.log_odds[supported], self._initial_log_odds)
        is_repeat = table.last_camera_hit_s[rows] > step.now_s - config.camera_protection_s
        table.log_odds[rows] += evidence * np.where(is_repeat, self._image_weight(step), 1)
        table.last_camera_hit_s[supported] = step.now_s
        table.camera_doubt[supported] = 0

    def add_camera_misses(self, table: TrackTable, step: Step, missed: Flags) -> None:
        """Count against the tracks that a camera should have seen. `missed` has the shape (tracks,).

        A track that no other sensor sees loses log-odds at once. The others only gain camera doubt, which
        raises the bias for their range detections.
        """
        config = self._config
        increase = min(step.period_s, config.max_doubt_step_s) / config.full_doubt_after_s
        table.camera_doubt[missed] = np.minimum(table.camera_doubt[missed] + increase, 1)
        table.log_odds[missed & ~table.seen] -= config.camera_miss_penalty * self._image_weight(step)

    def _scan_weight(self, step: Step) -> float:
        return min(step.period_s / self._config.scan_period_s, self._config.max_scan_weight)

    def _image_weight(self, step: Step) -> float:
        return min(step.period_s / self._config.image_period_s, 1)
