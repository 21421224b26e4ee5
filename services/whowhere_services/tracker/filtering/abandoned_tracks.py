"""Finds a track that its person has left behind on a coat or a bag.

A track that has been a person is kept on weak evidence, so that somebody who stops is not lost. A coat on a
chair gives such evidence for ever. The sign of that is a weak observation, at rest, that looks nothing like
the person.
"""

import numpy as np

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags, Indices
from whowhere_services.tracker.config.camera import AppearanceConfig
from whowhere_services.tracker.filtering.track_table import TrackTable


def demote_abandoned(
    table: TrackTable, rows: Indices, probabilities: Floats, similarities: Floats, config: AppearanceConfig
) -> Flags:
    """Make each abandoned track count as furniture, and return which of the rows those are.

    Each row has just taken an observation with this probability and this similarity to the track. A demoted
    track soon ends, unless it walks or a camera becomes sure of it, so a mistake costs a real person little.
    """
    is_abandoned: Flags = (
        (similarities < config.abandoned_similarity)
        & (probabilities < config.abandoned_probability)
        & (np.abs(table.velocities[rows]) < config.abandoned_speed_mps)
    )
    demoted = rows[is_abandoned]
    table.has_moved[demoted] = table.camera_confirmed[demoted] = False
    table.birth_positions[demoted] = table.positions[demoted]
    table.last_camera_hit_s[demoted] = -np.inf
    table.camera_doubt[demoted] = 1
    return is_abandoned
