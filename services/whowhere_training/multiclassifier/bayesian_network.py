"""Learns the structure of a Bayesian network over the pixels, by the K2 score (Cooper and Herskovits).

The variables are ordered: first the class, then the pixels row by row, each quantised to its quartiles. A
pixel may have the class as a parent, and one of the four earlier pixels that touch it. The score is a sum
over the pixels, so choosing the best of those ten sets of parents for each pixel gives the best such network.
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

# Each pixel is quantised to this many levels of equal frequency.
_LEVELS = 4


def _candidates(height: int, width: int) -> Indices:
    """Return each pixel's candidate parents, shape (5, pixels): none, and then its earlier neighbours.

    The index one past the last pixel means none.
    """
    none = height * width
    grid = np.pad(np.arange(none).reshape(height, width), 1, constant_values=none)
    around = [np.full((height, width), none), grid[1:-1, :-2], grid[:-2, 1:-1], grid[:-2, :-2], grid[:-2, 2:]]
    return np.reshape(around, (len(around), none))


class BayesianNetworkLearner:
    """Fits networks to subsets of one set of images.

    It counts all the cases once. The counts of a fold are then those totals, less the few cases left out.
    """

    def __init__(self, images: Grey, present: Answers) -> None:
        rows = images.reshape(len(images), -1)
        self._present, self._candidates = present, _candidates(*images.shape[1:])
        self._cuts = np.sort(rows.T, kind="stable").T[np.arange(1, _LEVELS) * len(rows) // _LEVELS]
        # There is a row for each pixel, so that gathering the candidates copies whole rows.
        self._levels = quantised(rows, self._cuts).T
        self._total = self._counts(np.ones(len(rows), bool))
        self._log_factorial = gammaln(np.arange(len(rows) + _LEVELS) + 1)

    def _counts(self, cases: Answers) -> Pixels:
        """Count the cases by class, parent's level, pixel's level, candidate parent and pixel."""
        counts = np.empty((2, _LEVELS**2, *self._candidates.shape), np.intp)
        for answer in (0, 1):
            levels = np.ascontiguousarray(self._levels[:, cases & (self._present == answer)])
            # Each case is one bit, so the joint count of two levels is the number of bits in their bitwise
            # AND.
            bits = np.packbits(levels == np.arange(_LEVELS, dtype=np.uint8)[:, None, None], axis=-1)
            words = np.pad(bits, ((0, 0), (0, 0), (0, -bits.shape[-1] % 8))).view(np.uint64)
            words = np.ascontiguousarray(words.transpose(2, 0, 1))
            both = words.take(self._candidates, axis=2)[:, :, None] & words[:, None, :, None, :-1]
            counts[answer] = np.bitwise_count(both).sum(axis=0, dtype=np.uint16).reshape(counts.shape[1:])
        return counts.reshape(2, _LEVELS, _LEVELS, *self._candidates.shape)

    def _score(self, counts: Pixels) -> Pixels:
        """Return the logarithm of the K2 score, by candidate parent and pixel.

        The first two axes of `counts` are the parent's level and the pixel's level.
        """
        spread = self._log_factorial[counts.sum(axis=1) + _LEVELS - 1] - self._log_factorial[_LEVELS - 1]
        return np.asarray(self._log_factorial[counts].sum(axis=(0, 1)) - spread.sum(axis=0))

    def fit(self, train: Answers) -> BayesianNetwork:
        """Return the best network for the cases in the mask `train`."""
        counts = self._total - self._counts(~train)
        with_class, without = self._score(counts[0]) + self._score(counts[1]), self._score(counts.sum(axis=0))
        # The other pixels have one distribution in both classes, so they cancel in the log-odds.
        children = np.flatnonzero(with_class.max(axis=0) > without.max(axis=0) + 1e-9)
        chosen = with_class.argmax(axis=0)[children]
        tables = counts[..., chosen, children] + 0.5
        absent, present = np.log(tables / tables.sum(axis=2, keepdims=True))
        share = self._present[train].mean(keepdims=True)
        log_odds = (present - absent).transpose(2, 0, 1)
        return BayesianNetwork(
            self._cuts, children, self._candidates[chosen, children], log_odds, np.log(share / (1 - share))
        )
