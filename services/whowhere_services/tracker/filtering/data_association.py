"""Decides which detection belongs to which track, by global nearest neighbour (GNN) association.

Each pair of a track and a detection gets a log-likelihood ratio:

    ln(weight of the pair) + ln N(innovation; 0, S) - ln(clutter density)

Here N is the normal density, and S is the innovation's covariance. The weight says how well the two fit apart
from their positions. Pairs outside the gate, or with a ratio below 0, are ruled out. Of the others, the
one-to-one assignment with the largest sum is chosen. A detection that is left over starts a track: see
`track_initiation.py`.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Indices
from whowhere_services.tracker.config.filtering import FilterConfig
from whowhere_services.tracker.filtering.kalman import (
    MIN_DETERMINANT,
    KalmanFilters,
    Measurements,
    measurement_matrix,
)
from whowhere_services.tracker.filtering.track_table import Step, TrackTable


class Assignment(NamedTuple):
    """Says that the track in `rows[k]` takes the detection with the index `detections[k]`."""

    rows: Indices
    detections: Indices


def associate_range(
    table: TrackTable,
    measurements: Measurements,
    probabilities: Floats,
    novelty: Floats,
    config: FilterConfig,
) -> Assignment:
    """Assign a scan's detections, each of which has a probability and a novelty.

    A track that is probably a person prefers detections that look like people, and a track of furniture
    prefers those that do not. So a chair keeps its own detection when somebody brushes past it.
    """
    tuning = config.association
    is_person = table.probabilities[:, None]
    as_person = is_person * (probabilities + tuning.detection_probability_floor)
    clutter_weights = tuning.clutter_track_weight - tuning.clutter_track_weight * is_person
    as_clutter = clutter_weights * (tuning.clutter_likeness_ceiling - probabilities)
    # A track that walks is unlikely to be something that has long stood in the same place.
    walking = np.minimum(np.abs(table.velocities) / config.walking_speed_mps, 1)[:, None]
    static_penalties = walking * (tuning.static_detection_penalty * np.minimum(novelty, 0))
    log_weights = np.log(as_person + as_clutter) + static_penalties
    return assign(table, measurements, log_weights - math.log(tuning.clutter_density), tuning.gate)


def associate_observations(
    table: TrackTable,
    step: Step,
    measurements: Measurements,
    probabilities: Floats,
    appearance_log_ratios: Floats | None,
    config: FilterConfig,
) -> Assignment:
    """Assign a camera's observations.

    They prefer likely people, tracks that a camera found before, and tracks that look like them.
    `appearance_log_ratios` has the shape (tracks, observations), or is None if no observation was described.
    """
    tuning = config.association
    camera_knows = table.last_camera_hit_s > step.now_s - tuning.camera_memory_s
    track_weights = table.probabilities * np.where(camera_knows, 1, tuning.no_camera_weight)
    # A thing that this camera found lately keeps its own observation, however unlike a person it is.
    hit_lately = table.sensor_hit_s[:, step.sensor] > step.now_s - config.recent_s
    track_weights = np.maximum(track_weights, tuning.recent_hit_weight * hit_lately)
    # A vague observation has a low density everywhere, so it would always lose against the clutter density.
    stds = np.sqrt(measurements.covariances[:, 0, 0] + measurements.covariances[:, 1, 1])
    vagueness = np.maximum(stds / tuning.vague_observation_std_m, 1)
    log_weights = np.log(track_weights[:, None] * (vagueness * probabilities))
    if appearance_log_ratios is not None:
        distance_m = config.appearance.rival_distance_m
        log_weights += _relative_to_rivals(appearance_log_ratios, table, measurements, distance_m)
    return assign(table, measurements, log_weights - math.log(tuning.clutter_density), tuning.gate)


def _relative_to_rivals(
    log_ratios: Floats, table: TrackTable, measurements: Measurements, distance_m: float
) -> Floats:
    """Return how much less each track looks like each observation than the best track near it does.

    So appearance only chooses between people who are close together. It must not cut a lone track off from
    its observation, because somebody who turns round can look unlike their earlier crops.
    """
    is_known = log_ratios != 0
    is_rival = is_known & (np.abs(table.positions[:, None] - measurements.positions) < distance_m)
    best = log_ratios.max(axis=0, where=is_rival, initial=-np.inf)
    return np.where(is_known, np.minimum(log_ratios - best, 0), 0)


def assign(filters: KalmanFilters, measurements: Measurements, log_priors: Floats, gate: float) -> Assignment:
    """Return the most likely one-to-one assignment among the pairs inside the gate.

    `log_priors` (tracks, detections) is ln(weight of the pair / clutter density). `gate` is a squared
    Mahalanobis distance.
    """
    lag_s, noise = measurements.lag_s, measurements.covariances
    predicted = filters.covariances[:, :2, :2]
    if lag_s:
        h = measurement_matrix(lag_s)
        predicted = h @ filters.covariances @ h.T
    # These are the entries of S = H P H' + R. From here on, arrays have the shape (tracks, detections).
    xx, xy, yy = (predicted[:, i, j, None] + noise[:, i, j] for i, j in ((0, 0), (0, 1), (1, 1)))
    determinant = np.maximum(xx * yy - xy * xy, MIN_DETERMINANT)
    innovations = measurements.positions - (filters.positions - lag_s * filters.velocities)[:, None]
    x, y = innovations.real, innovations.imag
    mahalanobis_squared = (x * (x * yy - 2 * y * xy) + y * y * xx) / determinant
    log_ratios = log_priors - (mahalanobis_squared + np.log(determinant * (2 * np.pi) ** 2)) / 2
    # A pair that is ruled out gets 0, which is worth the same as leaving both unassigned.
    log_ratios = np.maximum(log_ratios, 0) * (mahalanobis_squared < gate)
    rows, detections = linear_sum_assignment(log_ratios, maximize=True)
    is_allowed = log_ratios[rows, detections] > 0
    return Assignment(rows[is_allowed], detections[is_allowed])
