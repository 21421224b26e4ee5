"""Adapts Cielniak and Duckett's descriptor and classifiers to the service, and adds a rule for strangers."""

from collections.abc import Sequence

import numpy as np

from whowhere_services.identity.recognition.baselines import esom, hsv_moments
from whowhere_services.identity.recognition.baselines.classifiers import CLASSIFIERS, PaperMethod
from whowhere_services.identity.recognition.config import BaselineConfig
from whowhere_services.identity.recognition.descriptor import (
    Outfit,
    People,
    Scorer,
    Scores,
    Vectors,
    median_spacing,
    stable_sample,
    unique_rows,
)

# Elman's network expects a sequence, but the service's crops are unrelated. So each crop is shown this many
# times in a row, as if the person stood still.
_REPEATS_PER_CROP = 4


class HsvMomentsDescriptor:
    """Implements `Descriptor` with the paper's 18 colour features. The prototypes are the units of a map."""

    made_by: tuple[str, int, str | None] = hsv_moments.NAME, hsv_moments.VERSION, None
    dimensions = hsv_moments.LENGTH
    prototype_counts = range(esom.UNITS, esom.UNITS + 1)
    describe = staticmethod(hsv_moments.describe)

    def __init__(self, method: PaperMethod, config: BaselineConfig) -> None:
        self._method, self._config = method, config
        self.max_views = config.max_views

    @staticmethod
    def is_plausible(rows: Vectors) -> bool:
        """Say whether the values lie near the features' range of 0 to 1. A map's units may overshoot."""
        return bool(rows.min() >= -1 and rows.max() <= 2)

    def learn(self, views: Vectors, outfits: Sequence[Outfit]) -> list[Outfit]:
        """Return one outfit with all of the person's clothes, since the paper has one map for each person."""
        kept = stable_sample(unique_rows(*(outfit.views for outfit in outfits), views), self.max_views)
        if len(outfits) == 1 and np.array_equal(kept, outfits[0].views):
            return list(outfits)
        return [Outfit(*self.made_by, esom.train_map(kept), kept, median_spacing(kept))]

    def scorer(self, people: People) -> Scorer:
        if self._method == "esom":
            return _NearestUnitScorer(people, self._config)
        return _ClassifierScorer(people, self._method, self._config)


class _NearestUnitScorer:
    """Scores each person by the distance to the nearest unit of their self-organising maps.

    The nearest person is named if they are within the acceptance radius, and clearly nearer than the second
    person (a ratio test). Otherwise the crop is a stranger.
    """

    def __init__(self, people: People, config: BaselineConfig) -> None:
        self._config = config
        self.names = sorted(people)
        self._ensemble = esom.Ensemble(
            [np.concatenate([outfit.prototypes for outfit in people[name]]) for name in self.names]
        )
        # Where people's own views lie far apart, a true match will be far too, so the radius follows them.
        spacing = np.median([outfit.spacing for own in people.values() for outfit in own])
        self._radius = float(np.clip(spacing, *config.radius_limits))

    def score(self, vector: Vectors) -> Scores:
        config = self._config
        distances = self._ensemble.distances(vector[None])[0]
        best, second = np.partition(np.append(distances, np.inf), 1)[:2]
        is_known = best < min(self._radius, config.max_distance_ratio * second)
        relative = distances / self._radius
        log_ratios = config.log_ratio_at_radius + config.log_ratio_slope * np.log(relative.clip(1e-3))
        return Scores(1 / (1 + relative**2), self._clipped(log_ratios), bool(is_known))

    def _clipped(self, log_ratios: Vectors) -> Vectors:
        return log_ratios.clip(-self._config.max_log_ratio, self._config.max_log_ratio)


class _ClassifierScorer(_NearestUnitScorer):
    """Ranks the people with one of the paper's other classifiers.

    A classifier always picks somebody. So the maps give its winner's score, and the winner is named only if
    the maps name the same person.
    """

    def __init__(self, people: People, method: PaperMethod, config: BaselineConfig) -> None:
        super().__init__(people, config)
        views = [np.concatenate([outfit.views for outfit in people[name]]) for name in self.names]
        self._classifier = CLASSIFIERS[method](views, 0)

    def score(self, vector: Vectors) -> Scores:
        by_maps = super().score(vector)
        values = self._classifier.decide(np.tile(vector, (_REPEATS_PER_CROP, 1)))[-1]
        winner = values.argmax()
        gaps = values[winner] - values
        # The networks' outputs saturate, and understate the gaps. So nobody gets more than their map gives.
        log_ratios = np.minimum(by_maps.log_ratios, by_maps.log_ratios[winner] - gaps)
        is_known = by_maps.is_known and bool(by_maps.scores.argmax() == winner)
        return Scores(by_maps.scores[winner] / (1 + gaps), self._clipped(log_ratios), is_known)
