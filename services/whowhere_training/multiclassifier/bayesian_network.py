"""A Bayesian network over the pixels, with its structure learned by the K2 score (Cooper and Herskovits).

The class comes first, then the pixels in reading order, each cut into quartiles. A pixel may take the class
as a parent, and one of the four earlier pixels that touch it. The score is a sum over pixels, so taking
each one's best of those ten sets of parents gives the best such network.
"""

import numpy as np
from scipy.special import gammaln

from whowhere.images import Pixels
from whowhere_services.detector.baselines.multiclassifier.classifiers import (
    Answers,
    BayesianNetwork,
    Indices,
    quantised,
)
from whowhere_services.detector.baselines.multiclassifier.transforms import Grey

_LEVELS = 4


def _candidates(height: int, width: int) -> Indices:
    """For each pixel: no parent, then its earlier neighbours. One past the last pixel means none."""
    none = height * width
    grid = np.pad(np.arange(none).reshape(height, width), 1, constant_values=none)
    around = [np.full((height, width), none), grid[1:-1, :-2], grid[:-2, 1:-1], grid[:-2, :-2], grid[:-2, 2:]]
    return np.reshape(around, (len(around), none))


class BayesianNetworkLearner:
    """Counts the cases once. A fold's counts are then those less the few that it leaves out."""

    def __init__(self, images: Grey, present: Answers) -> None:
        rows = images.reshape(len(images), -1)
        self._present, self._candidates = present, _candidates(*images.shape[1:])
        self._cuts = np.sort(rows.T, kind="stable").T[np.arange(1, _LEVELS) * len(rows) // _LEVELS]
        # By pixel, so that gathering the candidates copies whole rows.
        self._levels = quantised(rows, self._cuts).T
        self._total = self._counts(np.ones(len(rows), bool))
        self._log_factorial = gammaln(np.arange(len(rows) + _LEVELS) + 1)

    def _counts(self, cases: Answers) -> Pixels:
        """By class, parent's level, pixel's level, candidate and pixel."""
        counts = np.empty((2, _LEVELS**2, *self._candidates.shape), np.intp)
        for answer in (0, 1):
            levels = np.ascontiguousarray(self._levels[:, cases & (self._present == answer)])
            # A bit for each case: two levels occur together as often as their bits do.
            bits = np.packbits(levels == np.arange(_LEVELS, dtype=np.uint8)[:, None, None], axis=-1)
            words = np.pad(bits, ((0, 0), (0, 0), (0, -bits.shape[-1] % 8))).view(np.uint64)
            words = np.ascontiguousarray(words.transpose(2, 0, 1))
            both = words.take(self._candidates, axis=2)[:, :, None] & words[:, None, :, None, :-1]
            counts[answer] = np.bitwise_count(both).sum(axis=0, dtype=np.uint16).reshape(counts.shape[1:])
        return counts.reshape(2, _LEVELS, _LEVELS, *self._candidates.shape)

    def _score(self, counts: Pixels) -> Pixels:
        """The log of K2, by candidate and pixel, from counts by the parents' state and the pixel's level."""
        spread = self._log_factorial[counts.sum(axis=1) + _LEVELS - 1] - self._log_factorial[_LEVELS - 1]
        return np.asarray(self._log_factorial[counts].sum(axis=(0, 1)) - spread.sum(axis=0))

    def fit(self, train: Answers) -> BayesianNetwork:
        counts = self._total - self._counts(~train)
        with_class, without = self._score(counts[0]) + self._score(counts[1]), self._score(counts.sum(axis=0))
        # The other pixels are alike in both classes, and cancel.
        children = np.flatnonzero(with_class.max(axis=0) > without.max(axis=0) + 1e-9)
        chosen = with_class.argmax(axis=0)[children]
        tables = counts[..., chosen, children] + 0.5
        absent, present = np.log(tables / tables.sum(axis=2, keepdims=True))
        share = self._present[train].mean(keepdims=True)
        log_odds = (present - absent).transpose(2, 0, 1)
        return BayesianNetwork(
            self._cuts, children, self._candidates[chosen, children], log_odds, np.log(share / (1 - share))
        )
