"""Compares a crop's vector with the gallery's outfits, in a metric that adapts to the gallery."""

import math
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from whowhere_services.common.vectors import unit
from whowhere_services.identity.recognition import stranger_rule
from whowhere_services.identity.recognition.body_parts.whitening import (
    MAX_WHITENED_LENGTH,
    gallery_whitening,
    whitened_lengths,
)
from whowhere_services.identity.recognition.config import ScorerConfig
from whowhere_services.identity.recognition.descriptor import Outfit, People, Scores, Vectors, squared_norms


class AdaptedScorer:
    """Finds a crop's similarity to each person, and applies the stranger rule to it.

    Vectors are centred on the gallery and whitened. The similarity to an outfit is then the mean of two
    cosines: to the outfit's mean, and to its nearest prototype. Only the first is used for an outfit that is
    not on the shortlist. A person's similarity is that of their best outfit.
    """

    def __init__(self, people: People, config: ScorerConfig, rule: stranger_rule.StrangerRuleConfig) -> None:
        self._config, self._rule = config, rule
        self.names = sorted(people)
        self._outfits = [outfit for name in self.names for outfit in people[name]]
        self._first_outfits = np.cumsum([0, *(len(people[name]) for name in self.names[:-1])])
        means = np.array([outfit.mean for outfit in self._outfits])

        # An outlier can still be matched, but it must not change how the other outfits are matched.
        is_inlier = self._are_inliers(whitened_lengths(means))
        inliers = list(compress(self._outfits, is_inlier)) or self._outfits
        metric_samples = self._metric_samples(inliers)
        deviations = np.concatenate([outfit.views - outfit.mean for outfit in metric_samples])
        self._whitening = gallery_whitening(deviations, config.half_weight_views)

        # Centring removes what all outfits of a site have in common. The zero vector, which is the average
        # person, counts as one more outfit, so that a single outfit is not its own centre.
        self._centre = means[is_inlier].sum(axis=0) / (is_inlier.sum() + 1).astype(np.float32)
        self._means = unit(self._transformed(means))
        # An outfit's prototypes are transformed when it is first on a shortlist.
        self._prototypes: dict[int, Vectors] = {}

        views = np.concatenate([outfit.views for outfit in metric_samples])
        self._threshold = stranger_rule.adaptive_threshold(
            log_spread=np.log(squared_norms(self._transformed(views)).clip(1e-9)).mean() / 2,
            log_variance=np.log(squared_norms(deviations).mean().clip(1e-9)),
            has_one_outfit=len(inliers) == 1,
            config=rule,
        )

    def score(self, vector: Vectors) -> Scores:
        return stranger_rule.decide(self._similarities(vector), self._threshold, self._rule)

    def _similarities(self, vector: Vectors) -> Vectors:
        """Return the similarity to each person, of shape (people,)."""
        direction = unit(self._transformed(vector))
        by_outfit = self._means @ direction
        for index in np.argsort(-by_outfit)[: self._config.shortlist_outfits].tolist():
            if index not in self._prototypes:
                self._prototypes[index] = unit(self._transformed(self._outfits[index].prototypes))
            by_outfit[index] = (by_outfit[index] + (self._prototypes[index] @ direction).max()) / 2
        return np.maximum.reduceat(by_outfit, self._first_outfits)

    def _transformed(self, rows: Vectors) -> Vectors:
        return np.asarray((rows - self._centre) @ self._whitening)

    def _metric_samples(self, outfits: list[Outfit]) -> list[Outfit]:
        """Choose the outfits that the metric is estimated from, without those whose views are outliers."""
        samples = outfits[:: math.ceil(len(outfits) / self._config.max_metric_samples)]
        rms_lengths = np.sqrt([np.mean(whitened_lengths(outfit.views) ** 2) for outfit in samples])
        return list(compress(samples, self._are_inliers(rms_lengths))) or samples

    def _are_inliers(self, lengths: Vectors) -> NDArray[np.bool_]:
        """Say which of the outfits' whitened lengths are not far above the median."""
        median = float(np.quantile(lengths, 0.5, method="lower"))
        limit = max(self._config.outlier_ratio * median, self._config.min_outlier_length)
        return np.asarray(lengths <= min(limit, MAX_WHITENED_LENGTH))
