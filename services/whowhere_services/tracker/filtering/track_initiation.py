"""Starts a tentative track for every detection that no track took.

No detection is too weak for this. Furniture gets tracks too, which then keep its detections away from people.
A new track is at rest, has an uncertain velocity, and is not reported. It gathers evidence in
`existence_probability.py`, starting with the detection that made it, and gets a number in
`track_confirmation_and_deletion.py` if that evidence becomes strong enough.
"""

import numpy as np

from whowhere import limits
from whowhere_services.tracker.config.filtering import InitiationConfig
from whowhere_services.tracker.filtering.data_association import Assignment
from whowhere_services.tracker.filtering.kalman import Measurements, initial_estimates
from whowhere_services.tracker.filtering.static_clutter_map import StaticClutterMap
from whowhere_services.tracker.filtering.track_table import MAX_SENSORS, TrackTable


def initiate_tracks(
    table: TrackTable,
    measurements: Measurements,
    assigned: Assignment,
    now_s: float,
    config: InitiationConfig,
    static_clutter: StaticClutterMap | None = None,
) -> Assignment:
    """Add a row for each unassigned measurement, and return the assignment with those rows included.

    The table never grows past `limits.TRACKS`. A track that starts on a spot in `static_clutter` starts with
    full camera doubt, because cameras have already looked there and seen nobody.
    """
    count = len(measurements.positions)
    if len(assigned.detections) == count:
        return assigned
    is_unassigned = np.bincount(assigned.detections, minlength=count) == 0
    detections = is_unassigned.nonzero()[0][: limits.TRACKS - len(table)]
    rows = len(table) + np.arange(len(detections))
    new_tracks = tentative_tracks(measurements.select(detections), now_s, config)
    if static_clutter:
        new_tracks.camera_doubt[:] = static_clutter.contains(new_tracks.positions, now_s)
    table.extend(new_tracks)
    return Assignment(
        np.concatenate([assigned.rows, rows]), np.concatenate([assigned.detections, detections])
    )


def tentative_tracks(measurements: Measurements, now_s: float, config: InitiationConfig) -> TrackTable:
    """Return a table with one new track for each measurement."""
    count = len(measurements.positions)
    return TrackTable(
        *initial_estimates(measurements, config.speed_std_mps),
        log_odds=np.full(count, config.log_odds, float),
        numbers=np.zeros(count, np.intp),
        sensor_hit_s=np.full((count, MAX_SENSORS), -np.inf),
        last_hit_s=np.full(count, now_s, float),
        seen_by=np.zeros(count, np.intp),
        last_camera_hit_s=np.full(count, -np.inf),
        birth_s=np.full(count, now_s, float),
        birth_positions=measurements.positions,
        has_moved=np.zeros(count, bool),
        camera_confirmed=np.zeros(count, bool),
        camera_doubt=np.zeros(count),
    )
