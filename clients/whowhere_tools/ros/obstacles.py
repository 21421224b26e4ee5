"""Outlines people and their predicted paths as points, which a costmap marks as obstacles."""

import math
from collections.abc import Iterable

import numpy as np

from whowhere.geometry import Floats
from whowhere.results import Motion
from whowhere_tools.ros.headings import WALKING_M_S, speed

WIDTH_M = 0.5
"""Every person is given this width. It is not measured."""

# A person's obstacle is a ring of points, (32, 3) in metres from their position on the floor. It has a point
# for each 5 cm cell of a costmap that it crosses, at a height that a costmap keeps.
_RING_ANGLES = np.linspace(0, math.tau, 32, endpoint=False)
_RING = np.column_stack(
    [np.cos(_RING_ANGLES) * WIDTH_M / 2, np.sin(_RING_ANGLES) * WIDTH_M / 2, np.full(32, 0.5)]
)


def outline(motions: Iterable[Motion], horizon_s: float) -> Floats:
    """Return (N, 3) points in metres: overlapping rings along each person's path in the next `horizon_s`.

    The path is that of constant velocity. A person who stands, or a horizon of 0, gives a single ring.
    """
    centres = []
    for motion in motions:
        length_m = speed(motion) * horizon_s if speed(motion) > WALKING_M_S else 0
        steps = math.ceil(length_m / (WIDTH_M / 2))
        centres += [(*motion.position_after(horizon_s * k / (steps or 1)), 0) for k in range(steps + 1)]
    rings: Floats = np.reshape(centres, (-1, 1, 3)) + _RING
    return rings.reshape(-1, 3)
