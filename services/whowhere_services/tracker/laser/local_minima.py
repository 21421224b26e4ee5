"""Cielniak and Duckett's detector: a leg is a local minimum of the ranges."""

import math

import numpy as np
from scipy.spatial import KDTree

from whowhere.geometry import Floats
from whowhere.readings import Scan

# All in metres.
_JUMP = 0.12
_LEAST_WIDTH = 0.08
_WIDEST_LEG = 0.25
# Two legs close together, a long coat, or a waist with both arms.
_WIDEST_BODY = 0.7
_LONGEST_STRIDE = 0.7
_LEAST_RETURNS = 2


def find_people(scan: Scan) -> Floats:
    """The x and y of each person, in the laser frame."""
    centres, widths = _minima(scan)
    legs = centres[widths <= _WIDEST_LEG]
    return np.concatenate([centres[widths > _WIDEST_LEG], _paired(legs)])


def _minima(scan: Scan) -> tuple[Floats, Floats]:
    """The centres and widths of the runs of returns that stand in front of both their neighbours."""
    angles, ranges = scan.returns()
    step = abs(scan.angle_increment)
    points = ranges * np.exp(1j * angles)
    # Gap i lies before return i. The scan is taken as a ring, so that a person on its seam is one run.
    before = np.arange(len(ranges)) - 1
    is_gap = np.abs(points - points[before]) > _JUMP + ranges * step
    starts = np.flatnonzero(is_gap)
    if not len(starts):
        return np.empty((0, 2)), np.empty(0)
    nexts = np.append(starts[1:], starts[0])
    ends = nexts - 1
    counts = (nexts - starts - 1) % len(ranges) + 1

    # Beams with no return beside a run show that nothing is there.
    empty_angle = np.abs(np.angle(points[starts] / points[starts - 1])) - 1.5 * step
    comes_nearer = ranges[starts] < ranges[starts - 1]
    clear_before = comes_nearer | (empty_angle * ranges[starts] > _JUMP)
    clear_after = np.roll(~comes_nearer | (empty_angle * ranges[starts - 1] > _JUMP), -1)

    widths = np.abs(points[ends] - points[starts]) + ranges[starts] * step
    keep = clear_before & clear_after & (counts >= _LEAST_RETURNS)
    keep &= (widths >= _LEAST_WIDTH) & (widths <= _WIDEST_BODY)
    centres = (np.add.reduceat(np.roll(points, -starts[0]), starts - starts[0]) / counts)[keep]
    return np.column_stack([centres.real, centres.imag]), widths[keep]


def _paired(legs: Floats) -> Floats:
    """The midpoints of legs that pair up, nearest first. A leg alone counts too: the other may be hidden."""
    pairs = sorted((math.dist(legs[a], legs[b]), a, b) for a, b in KDTree(legs).query_pairs(_LONGEST_STRIDE))
    partner = np.arange(len(legs))
    for _, a, b in pairs:
        if partner[a] == a and partner[b] == b:
            partner[a], partner[b] = b, a
    midpoints: Floats = ((legs + legs[partner]) / 2)[partner >= np.arange(len(legs))]
    return midpoints
