"""The paper's descriptor and classifiers as the service uses them, with an answer for strangers."""

from collections.abc import Sequence

import numpy as np

from whowhere_services.identity.recognition.baselines import esom, hsv_moments
from whowhere_services.identity.recognition.baselines.classifiers import CLASSIFIERS, PaperMethod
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

# The paper has no "unknown". These were set on the train split of WARD and of PKU-Reid.
_LEAST_REACH, _MOST_REACH = 0.11, 0.22
_MOST_OF_RUNNER_UP = 0.8
# A logistic fit on one camera of WARD's train split, against the logarithm of distance over reach.
_LOG_RATIO_AT_REACH, _LOG_RATIO_SLOPE, _LOG_RATIO_LIMITS = 2.2, -4.0, (-6, 6)
# The service's crops are unrelated, so each is a sequence of its own: a person who stands still.
_STILL_VIEWS = 4


class HsvMomentsDescriptor:
    made_by: tuple[str, int, str | None] = hsv_moments.NAME, hsv_moments.VERSION, None
    dimensions = hsv_moments.LENGTH
    max_views = 2000
    prototype_counts = range(esom.UNITS, esom.UNITS + 1)
    describe = staticmethod(hsv_moments.describe)

    def __init__(self, method: PaperMethod) -> None:
        self._method = method

    @staticmethod
    def is_plausible(rows: Vectors) -> bool:
        """Means and variances lie from 0 to 1. A map's units may overshoot that a little."""
        return bool(rows.min() >= -1 and rows.max() <= 2)

    def learn(self, views: Vectors, outfits: Sequence[Outfit]) -> list[Outfit]:
        """As in the paper, one map covers all of a person's clothes."""
        kept = stable_sample(unique_rows(*(outfit.views for outfit in outfits), views), self.max_views)
        if len(outfits) == 1 and np.array_equal(kept, outfits[0].views):
            return list(outfits)
        return [Outfit(*self.made_by, esom.train_map(kept), kept, median_spacing(kept))]

    def rater(self, people: People) -> Scorer:
        return (
            _NearestUnitScorer(people) if self._method == "esom" else _ClassifierScorer(people, self._method)
        )


class _NearestUnitScorer:
    def __init__(self, people: People) -> None:
        self.names = sorted(people)
        self._ensemble = esom.Ensemble(
            [np.concatenate([outfit.prototypes for outfit in people[name]]) for name in self.names]
        )
        # The farthest that a match may be. Where people's own views lie far apart, so will a true match.
        spacing = np.median([outfit.spacing for own in people.values() for outfit in own])
        self._reach = float(np.clip(spacing, _LEAST_REACH, _MOST_REACH))

    def rate(self, vector: Vectors) -> Scores:
        apart = self._ensemble.distances(vector[None])[0]
        best, runner_up = np.partition(np.append(apart, np.inf), 1)[:2]
        is_known = best < min(self._reach, _MOST_OF_RUNNER_UP * runner_up)
        log_ratios = _LOG_RATIO_AT_REACH + _LOG_RATIO_SLOPE * np.log((apart / self._reach).clip(1e-3))
        return Scores(
            1 / (1 + (apart / self._reach) ** 2), log_ratios.clip(*_LOG_RATIO_LIMITS), bool(is_known)
        )


class _ClassifierScorer(_NearestUnitScorer):
    """The classifier ranks the people. It has no "unknown", so the maps rate its winner and must agree."""

    def __init__(self, people: People, method: PaperMethod) -> None:
        super().__init__(people)
        views = [np.concatenate([outfit.views for outfit in people[name]]) for name in self.names]
        self._classifier = CLASSIFIERS[method](views, 0)

    def rate(self, vector: Vectors) -> Scores:
        maps = super().rate(vector)
        values = self._classifier.decide(np.tile(vector, (_STILL_VIEWS, 1)))[-1]
        winner = values.argmax()
        behind = values[winner] - values
        return Scores(
            maps.scores[winner] / (1 + behind),
            np.minimum(maps.log_ratios, maps.log_ratios[winner] - behind).clip(*_LOG_RATIO_LIMITS),
            maps.is_known and bool(maps.scores.argmax() == winner),
        )
