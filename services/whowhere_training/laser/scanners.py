"""Models the errors of real scanners.

Ranges are in metres, have the shape (scans, beams), and are infinite for a beam with no return.
"""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags

# This stands in for infinity while differences of ranges are taken.
_NO_RETURN_M = 100.0


def _bursts(rng: Generator, shape: tuple[int, ...], fraction: float, beams: int) -> Flags:
    """Return a random mask that covers about this fraction of the beams, in runs of `beams`."""
    return np.asarray(uniform_filter1d((rng.random(shape) < fraction / beams).astype("f4"), beams) > 1e-3)


def with_sensor_noise(rng: Generator, true: Floats) -> Floats:
    """Add the effects of wide beams, smoothing, mixed returns at edges and noise, each to a random degree."""
    ranges = np.minimum(true, _NO_RETURN_M)
    for side in (1, -1):
        if rng.random() < 0.35:
            beside = np.roll(ranges, side, axis=1)
            ranges = np.where((beside < ranges - 0.1) & (rng.random(ranges.shape) < 0.7), beside, ranges)
    for _ in range(rng.choice([0, 0, 1, 3])):
        steps = np.roll(ranges, 1, axis=1) - ranges
        steps *= np.abs(steps) < 0.08
        ranges = ranges + (steps - np.roll(steps, -1, axis=1)) / 3

    nearer = np.minimum(np.roll(ranges, 1, axis=1), np.roll(ranges, -1, axis=1))
    edges, chance = nearer < ranges - 0.1, rng.random(ranges.shape)
    mixed = edges & (chance < rng.choice([0, 0.2, 0.6])) & (ranges < nearer + rng.uniform(0.3, 3))
    ranges = np.where(mixed, nearer + (ranges - nearer) * rng.random(ranges.shape), ranges)
    ranges[edges & (chance > rng.choice([1, 1, 0.7, 0.2]))] = _NO_RETURN_M

    noise = uniform_filter1d(rng.standard_normal(ranges.shape), rng.choice([1, 1, 3]))
    # A scan that is cut from a depth camera grows noisy with the square of the range.
    growth = rng.uniform(0, 0.002) if rng.random() < 0.15 else 0
    noisy = ranges + noise * (0.002 * 10 ** rng.random() + growth * ranges.clip(0, 6) ** 2)
    return np.where(ranges < _NO_RETURN_M / 2, noisy, np.inf)


def too_faint(rng: Generator, true: Floats, step: float, reaches: Floats) -> Flags:
    """Return which beams come back too weak to be measured. `step` is the angle between beams, in radians.

    `reaches` has, for each beam, the range up to which its surface can be seen face on: a few metres for dark
    cloth. By Lambert's law the signal falls with the square of the range and with the cosine of the angle of
    incidence. So a dark leg loses its edges first, and further away it comes and goes as a whole.
    """
    ranges = np.minimum(true, _NO_RETURN_M)
    changes = np.abs(np.diff(ranges, axis=1, prepend=ranges[:, :1], append=ranges[:, -1:]))
    slopes = np.minimum(changes[:, 1:], changes[:, :-1]) / (ranges * step)
    # Each surface has its own luck in each scan, as cloth folds and turns.
    surfaces = (changes[:, :-1] > 0.08).cumsum().reshape(ranges.shape)
    luck = rng.normal(0, rng.uniform(0.2, 0.9), surfaces.max() + 1)[surfaces]
    luck += rng.normal(0, rng.uniform(0.1, 0.4), ranges.shape)
    # A beam at the edge of a surface partly passes it.
    coverage = np.where(np.maximum(changes[:, 1:], changes[:, :-1]) > 0.2, 0.6, 1)
    return np.asarray((reaches / ranges) ** 2 * coverage * np.exp(luck) < np.hypot(1, slopes))


def with_dropouts(rng: Generator, ranges: Floats, chance: float = 0.3) -> Floats:
    """With the given chance, remove some returns, as dark or shiny surfaces do."""
    if rng.random() > chance:
        return ranges
    return np.where(
        _bursts(rng, ranges.shape, 0.3 * rng.random() ** 2, rng.choice([1, 1, 2, 5])), np.inf, ranges
    )


def with_sunlight(rng: Generator, ranges: Floats) -> Floats:
    """Remove some returns and add false ones, as sunlight does."""
    false = _bursts(rng, ranges.shape, rng.uniform(0, 0.15), rng.choice([1, 1, 3]))
    return np.where(
        false, np.minimum(ranges, rng.uniform(0.1, 6, ranges.shape)), with_dropouts(rng, ranges, 0.6)
    )
