"""Real people, cut out of a fixed scanner's recordings, to be set among other furniture."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Points
from whowhere_training.datasets.laser_clips import Clip, places_in

# All in metres.
_ACROSS = np.linspace(-0.5, 0.5, 201)
_RADIUS = 0.45
_NEAREST, _FARTHEST = 0.6, 4.5
_ALONE = 0.9
_STANCE = 0.5


class Cutouts:
    """Each is the depth behind a person's centre at even steps across them, infinite where they are not."""

    def __init__(self, recordings: Sequence[Clip]) -> None:
        cut = [outline for clip in recordings if len(clip.people) for outline in _outlines(clip)]
        self._walking = np.array(cut).reshape(-1, len(_ACROSS))
        points = np.ma.masked_invalid(self._walking)
        across = np.ma.array(np.broadcast_to(_ACROSS, points.shape), mask=points.mask)
        extents = np.hypot(1.5 * points.ptp(axis=1), across.ptp(axis=1))
        self._standing = self._walking[np.asarray((extents < _STANCE) & (across.ptp(axis=1) > 0.16))]

    def __len__(self) -> int:
        return len(self._standing)

    def cast(self, rng: Generator, places: Points, walks: bool, angles: Floats) -> Floats:
        """Ranges, scans by beams, of one person at these places in the scanner's frame."""
        pool = self._walking if walks else self._standing
        outlines = pool[(rng.integers(len(pool)) + walks * np.arange(len(places))) % len(pool)]
        size, distances = rng.uniform(0.8, 1.15), np.abs(places)[:, None]
        across = (
            np.angle(np.exp(1j * angles) * places.conj()[:, None]) * distances / size * rng.choice([-1, 1])
        )
        steps = np.rint(np.interp(across, _ACROSS, np.arange(len(_ACROSS)))).astype(int)
        ranges: Floats = distances + size * np.take_along_axis(outlines, steps, axis=1)
        return np.where(ranges > 0, ranges, np.inf)


def _outlines(clip: Clip) -> list[Floats]:
    ranges = np.where(clip.ranges > clip.range_min, clip.ranges, np.inf).clip(0, 50)
    in_front = ranges < np.median(ranges, axis=0) - 0.1
    outlines = []
    for scan, _, x, y in clip.people[np.lexsort(clip.people.T[:2])]:
        scan, place = int(scan), complex(x, y)
        alone = np.count_nonzero(np.abs(places_in(clip.people, scan) - place) < _ALONE) == 1
        turns = _ACROSS / abs(place)
        beams = np.rint((np.angle(place) + turns - clip.angle_min) / clip.angle_increment).astype(int)
        if alone and _NEAREST < abs(place) < _FARTHEST and beams[0] >= 0 and beams[-1] < ranges.shape[1]:
            theirs = in_front[scan, beams] & (
                np.abs(ranges[scan, beams] * np.exp(1j * turns) - abs(place)) < _RADIUS
            )
            theirs[[0, -1]] = False
            if theirs.sum() > 15:
                outlines.append(np.where(theirs, ranges[scan, beams] - abs(place), np.inf))
    return outlines
