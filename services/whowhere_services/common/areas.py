"""Checks an area before it is stored."""

from collections.abc import Sequence

import numpy as np

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.maps import Area
from whowhere.readings import MAP_FRAME
from whowhere_services.common.map_encoding import MAX_COORDINATE

MAX_AREAS = 1000
"""A site has at most this many areas."""
_MAX_CORNERS = 100
_MAX_LINGER_S = 86_400


def checked_area(area: Area) -> Area:
    """Return an area with its names in their stored form, or raise `InvalidInputError`."""
    checked = Area(
        limits.checked_name(area.name, "the area's name"),
        _checked_corners(area.corners),
        area.map and limits.checked_name(area.map, "the map's name"),
        limits.checked_name(area.frame, "the frame's name"),
        area.robot and limits.checked_name(area.robot, "the robot's name"),
        area.linger_s,
    )
    if checked.map and checked.frame != MAP_FRAME:
        raise InvalidInputError("an area lies on a map, or in a sensor's frame; give only one of them")
    if not 0 < area.linger_s <= _MAX_LINGER_S:
        raise InvalidInputError(f"linger_s must be above 0, and at most {_MAX_LINGER_S}")
    return checked


def _checked_corners(given: Sequence[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    """Return a simple polygon's corners. A corner that repeats the next, as to close a ring, is left out."""
    limits.at_most(_MAX_CORNERS, len(given), "corners of an area")
    if not all(abs(value) <= MAX_COORDINATE for corner in given for value in corner):
        raise InvalidInputError(f"each corner must be finite, and within {MAX_COORDINATE:g} of zero")
    corners = tuple(each for index, each in enumerate(given) if each != given[(index + 1) % len(given)])
    if len(corners) < 3:
        raise InvalidInputError("an area needs three or more different corners")
    starts = np.array([complex(*corner) for corner in corners])
    edges = np.roll(starts, -1) - starts
    # sides[i, j] is positive if corner j lies to the left of edge i, and negative if to the right.
    sides = (edges.conj()[:, None] * (starts - starts[:, None])).imag
    sides[np.abs(sides) < 1e-9] = 0
    if not sides.any():
        raise InvalidInputError("the corners lie on one line, so they enclose nothing")
    straddles = sides * np.roll(sides, -1, axis=1) < 0
    if (straddles & straddles.T).any():
        raise InvalidInputError("two of its edges cross; list the corners in order round the area")
    return corners
