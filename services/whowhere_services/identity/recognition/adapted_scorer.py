"""Compares a crop's vector with the gallery's outfits, in a metric that adapts to the gallery."""

import math
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere_services.common.vectors import unit
from whowhere_services.identity.recognition import stranger_rule
from whowhere_services.identity.recognition.config import RecognitionConfig
from whowhere_services.identity.recognition.descriptor import Outfit, People, Scores, Vectors
from whowhere_services.identity.recognition.metric import MAX_WHITENED_LENGTH, Metric

# At most this many outfits keep their transformed prototypes, which take up to 40 KB each.
_MAX_TRANSFORMED_OUTFITS = 1500
# The means are transformed in place and this many at a time, since copies of them all would take much memory.
_OUTFITS_PER_BLOCK = 500
# This many views of each outfit are enough to see how it scores against the others.
_IMPOSTOR_VIEWS = 16


class SampledGallery(NamedTuple):
    """Holds a sample of a gallery's outfits, and the metric that was estimated from it."""

    outfits: list[Outfit]
    wearers: list[str]
    """These are the names of the people whom the outfits belong to."""
    deviations: Vectors
    """These are the outfits' views minus their own means, of shape (views, dimensions)."""
    whitening: Vectors
    centre: Vectors
    outfit_count: int
    """This counts all of the outfits that the centre was taken from."""
    people_count: int

    def impostor_similarities(self) -> Vectors:
        """Return the similarities that enrolled people would get if they were strangers, as a flat array.

        Each outfit in turn is left out of the centre, and its views are compared with other people's means.
        """
        means = np.array([outfit.mean for outfit in self.outfits]) @ self.whitening
        total, wearers = (self.outfit_count + 1) * self.centre @ self.whitening, np.array(self.wearers)
        found = []
        for outfit, mean, wearer in zip(self.outfits, means, wearers, strict=True):
            centre = (total - mean) / self.outfit_count
            views = outfit.views[:: math.ceil(len(outfit.views) / _IMPOSTOR_VIEWS)] @ self.whitening
            found.append((unit(views - centre) @ unit(means[wearers != wearer] - centre).T).ravel())
        return np.concatenate(found)


class AdaptedScorer:
    """Finds a crop's similarity to each person, and applies the stranger rule to it.

    Vectors are centred on the gallery and whitened. The similarity to an outfit is then the mean of two
    cosines: to the outfit's mean, and to its nearest prototype. Only the first is used for an outfit that is
    not on the shortlist. A person's similarity is that of their best outfit.
    """

    def __init__(
        self,
        people: People,
        metric: Metric,
        threshold_of: Callable[[SampledGallery], stranger_rule.Threshold],
        config: RecognitionConfig,
    ) -> None:
        self._metric, self._config, self._rule = metric, config.scorer, config.stranger_rule
        self.names = sorted(people)
        self._outfits = [outfit for name in self.names for outfit in people[name]]
        self._first_outfits = np.cumsum([0, *(len(people[name]) for name in self.names[:-1])])
        means = np.array([outfit.mean for outfit in self._outfits])
        blocks = np.split(means, range(_OUTFITS_PER_BLOCK, len(means), _OUTFITS_PER_BLOCK))

        # An outlier can still be matched, but it must not change how the other outfits are matched.
        is_inlier = self._are_inliers(np.concatenate([metric.lengths(block) for block in blocks]))
        inliers = list(compress(self._outfits, is_inlier)) or self._outfits
        metric_samples = self._metric_samples(inliers)
        deviations = np.concatenate([outfit.views - outfit.mean for outfit in metric_samples])
        self._whitening = metric.gallery_whitening(deviations, config.scorer.half_weight_views)

        # Centring removes what all outfits of a site have in common. The zero vector, which is the average
        # person, counts as one more outfit, so that a single outfit is not its own centre.
        self._centre = means.sum(axis=0, where=is_inlier[:, None]) / np.float32(is_inlier.sum() + 1)
        for block in blocks:
            block[:] = unit(self._transformed(block))
        self._means = means
        # An outfit's prototypes are transformed when it is first on a shortlist.
        self._prototypes: dict[int, Vectors] = {}

        wearers = {outfit: name for name in self.names for outfit in people[name]}
        self._threshold = threshold_of(
            SampledGallery(
                metric_samples,
                [wearers[outfit] for outfit in metric_samples],
                deviations,
                self._whitening,
                self._centre,
                len(inliers),
                len(self.names),
            )
        )

    def score(self, vector: Vectors) -> Scores:
        return stranger_rule.decide(self._similarities(vector), self._threshold, self._rule)

    def _similarities(self, vector: Vectors) -> Vectors:
        """Return the similarity to each person, of shape (people,)."""
        direction = unit(self._transformed(vector))
        by_outfit = self._means @ direction
        for index in np.argsort(-by_outfit)[: self._config.shortlist_outfits].tolist():
            by_outfit[index] = (by_outfit[index] + (self._prototypes_of(index) @ direction).max()) / 2
        return np.maximum.reduceat(by_outfit, self._first_outfits)

    def _prototypes_of(self, index: int) -> Vectors:
        if (prototypes := self._prototypes.get(index)) is None:
            if len(self._prototypes) >= _MAX_TRANSFORMED_OUTFITS:
                self._prototypes.clear()
            prototypes = self._prototypes[index] = unit(self._transformed(self._outfits[index].prototypes))
        return prototypes

    def _transformed(self, rows: Vectors) -> Vectors:
        return np.asarray((rows - self._centre) @ self._whitening)

    def _metric_samples(self, outfits: list[Outfit]) -> list[Outfit]:
        """Choose the outfits that the metric is estimated from, without those whose views are outliers."""
        outfits = [outfit for outfit in outfits if not outfit.is_summary] or outfits
        samples = outfits[:: math.ceil(len(outfits) / self._config.max_metric_samples)]
        rms_lengths = np.sqrt([np.mean(self._metric.lengths(outfit.views) ** 2) for outfit in samples])
        return list(compress(samples, self._are_inliers(rms_lengths))) or samples

    def _are_inliers(self, lengths: Vectors) -> NDArray[np.bool_]:
        """Say which of the outfits' whitened lengths are not far above the median."""
        median = float(np.quantile(lengths, 0.5, method="lower"))
        limit = max(self._config.outlier_ratio * median, self._config.min_outlier_length)
        return np.asarray(lengths <= min(limit, MAX_WHITENED_LENGTH))
