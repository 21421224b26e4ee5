"""Predicts where the tracks go: at a constant velocity, but slowing while unseen, and not through walls."""

import math

import numpy as np

from whowhere_services.tracker.config.filtering import MotionConfig
from whowhere_services.tracker.filtering.track_table import Step, TrackTable
from whowhere_services.tracker.range_detector import RangeResult


def predict(table: TrackTable, dt: float, config: MotionConfig) -> None:
    """Advance every track by `dt` seconds. The likelier it is a person, the more it may accelerate."""
    table.velocities[~table.seen] *= math.exp(-dt / config.coasting_decay_s)
    person, clutter = config.person_process_noise, config.clutter_process_noise
    table.predict(dt, clutter + (person - clutter) * table.probabilities)


def stop_at_walls(table: TrackTable, step: Step, result: RangeResult, config: MotionConfig) -> None:
    """Stop each coasting confirmed track whose next step would end in a wall."""
    rows = (~table.seen & (table.numbers > 0)).nonzero()[0]
    if not len(rows):
        return
    velocities = table.velocities[rows, None]
    speeds = np.abs(velocities) + 1e-9
    # The shape is (rows, wall points). The real part is the distance ahead, the imaginary that to the left.
    walls = (result.walls() - table.positions[rows, None]) * (velocities.conj() / speeds)
    is_in_line = np.abs(walls.imag) < config.wall_stop_half_width_m
    is_just_ahead = (walls.real > 0) & (walls.real < config.wall_stop_distance_m + speeds * step.period_s)
    table.velocities[rows[(is_in_line & is_just_ahead).any(axis=1)]] = 0
