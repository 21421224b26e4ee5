"""Cuts real people out of a fixed scanner's recordings, so that they can be pasted into other scenes."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Points
from whowhere_training.datasets.laser_clips import Clip, positions_in

# An outline is sampled at these distances to the left of the person's centre.
_ACROSS_M = np.linspace(-0.5, 0.5, 201)
# A return this near to a person's label is a part of them.
_BODY_RADIUS_M = 0.45
# People are cut out only between these ranges, and only if nobody else is within `_ALONE_M`.
_MIN_RANGE_M = 0.6
_MAX_RANGE_M = 4.5
_ALONE_M = 0.9
# An outline can be used for a standing person if it is smaller than this, and yet wider than one leg.
_MAX_STANCE_M = 0.5
_ONE_LEG_M = 0.16


class Cutouts:
    """Holds the outlines of real people.

    An outline gives the depth behind the person's centre, in metres, at even steps across them. It is
    infinite where the beam passes them.
    """

    def __init__(self, recordings: Sequence[Clip]) -> None:
        cut = [outline for clip in recordings if len(clip.people) for outline in _outlines(clip)]
        self._walking = np.array(cut).reshape(-1, len(_ACROSS_M))
        points = np.ma.masked_invalid(self._walking)
        across = np.ma.array(np.broadcast_to(_ACROSS_M, points.shape), mask=points.mask)
        extents = np.hypot(1.5 * points.ptp(axis=1), across.ptp(axis=1))
        self._standing = self._walking[
            np.asarray((extents < _MAX_STANCE_M) & (across.ptp(axis=1) > _ONE_LEG_M))
        ]

    def __len__(self) -> int:
        return len(self._standing)

    def cast(self, rng: Generator, positions: Points, walks: bool, angles: Floats) -> Floats:
        """Return the ranges (scans, beams) of one person at these positions in the scanner's frame.

        A walker takes consecutive outlines, and a standing person keeps one. Size and mirroring are random.
        """
        pool = self._walking if walks else self._standing
        outlines = pool[(rng.integers(len(pool)) + walks * np.arange(len(positions))) % len(pool)]
        size, distances = rng.uniform(0.8, 1.15), np.abs(positions)[:, None]
        across = (
            np.angle(np.exp(1j * angles) * positions.conj()[:, None]) * distances / size * rng.choice([-1, 1])
        )
        steps = np.rint(np.interp(across, _ACROSS_M, np.arange(len(_ACROSS_M)))).astype(int)
        ranges: Floats = distances + size * np.take_along_axis(outlines, steps, axis=1)
        return np.where(ranges > 0, ranges, np.inf)


def _outlines(clip: Clip) -> list[Floats]:
    """Return the outlines in a recording, person by person and in the order of time."""
    ranges = np.where(clip.ranges > clip.range_min, clip.ranges, np.inf).clip(0, 50)
    # The scanner is fixed, so each beam's median range is the background.
    in_front = ranges < np.median(ranges, axis=0) - 0.1
    outlines = []
    for scan, _, x, y in clip.people[np.lexsort(clip.people.T[:2])]:
        scan, position = int(scan), complex(x, y)
        alone = np.count_nonzero(np.abs(positions_in(clip.people, scan) - position) < _ALONE_M) == 1
        bearings = _ACROSS_M / abs(position)
        beams = np.rint((np.angle(position) + bearings - clip.angle_min) / clip.angle_increment).astype(int)
        if (
            alone
            and _MIN_RANGE_M < abs(position) < _MAX_RANGE_M
            and beams[0] >= 0
            and beams[-1] < ranges.shape[1]
        ):
            on_person = in_front[scan, beams] & (
                np.abs(ranges[scan, beams] * np.exp(1j * bearings) - abs(position)) < _BODY_RADIUS_M
            )
            on_person[[0, -1]] = False
            if on_person.sum() > 15:
                outlines.append(np.where(on_person, ranges[scan, beams] - abs(position), np.inf))
    return outlines
