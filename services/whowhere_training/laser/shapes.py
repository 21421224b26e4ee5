"""Boxes and ellipses at a scanner's height, and the beams that meet them.

Training casts a hundred thousand scans, so each shape is tried only against the beams that point at it.
"""

import math
from typing import NamedTuple

import numpy as np

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags, Points


class Shapes(NamedTuple):
    """`centres` and unit `headings` are scans by shapes. `sizes` are length + i width, in metres."""

    centres: Points
    headings: Points
    sizes: Points
    round: Flags


def cast(shapes: Shapes, places: Points, turns: Points, angles: Floats) -> Floats:
    """Ranges, scans by beams, from a scanner at these places and unit headings. Infinite for no return."""
    scans, count = len(places), len(shapes.sizes)
    centres = ((shapes.centres - places[:, None]) * turns.conj()[:, None]).ravel()
    headings = np.broadcast_to(shapes.headings * turns.conj()[:, None], (scans, count)).ravel()
    halves, rounds = np.tile(shapes.sizes / 2, scans), np.tile(shapes.round, scans)

    step = angles[1] - angles[0]
    sine = np.abs(halves) / (np.abs(centres) + 1e-9)
    spans = np.where(sine < 1, np.arcsin(np.minimum(sine, 1)), math.pi)
    starts = (np.angle(centres) - spans - angles[0]) % math.tau
    # A shape may reach past the first beam, so each is tried a full turn earlier too.
    firsts = np.concatenate([starts, starts - math.tau]) / step
    lasts = (firsts + np.tile(2 * spans / step, 2)).clip(-1, len(angles) - 1)
    firsts = np.ceil(firsts).clip(0).astype(int)
    widths = (np.floor(lasts).astype(int) - firsts + 1).clip(0)
    which = np.repeat(np.tile(np.arange(scans * count), 2), widths)
    beams = np.arange(widths.sum()) + np.repeat(firsts - widths.cumsum() + widths, widths)

    # In axes that make each shape a unit square or circle.
    origins, rays = (-centres * headings.conj())[which], np.exp(1j * angles)[beams] * headings.conj()[which]
    length, width = halves.real[which], halves.imag[which]
    x, y = origins.real / length, origins.imag / width
    dx, dy = rays.real / length + 1e-12, rays.imag / width + 1e-12
    enter = np.maximum(-x / dx - 1 / np.abs(dx), -y / dy - 1 / np.abs(dy))
    leave = np.minimum(-x / dx + 1 / np.abs(dx), -y / dy + 1 / np.abs(dy))
    speed = dx * dx + dy * dy
    middle = -(x * dx + y * dy) / speed
    chord = np.sqrt((middle**2 - (x * x + y * y - 1) / speed).clip(0))
    enter, leave = (
        np.where(rounds[which], middle - chord, enter),
        np.where(rounds[which], middle + chord, leave),
    )

    hits = (enter > 0) & (enter < leave)
    ranges = np.full(scans * len(angles), np.inf)
    np.minimum.at(ranges, (which // max(count, 1) * len(angles) + beams)[hits], enter[hits])
    return ranges.reshape(scans, -1)
