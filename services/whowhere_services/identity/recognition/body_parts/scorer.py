"""Matching in a metric, and against a threshold, that the gallery itself sets."""

from itertools import compress

import numpy as np
from numpy.typing import NDArray

from whowhere_services.common.vectors import unit
from whowhere_services.identity.recognition.body_parts.whitening import (
    MAX_WHITENED_LENGTH,
    whitened_lengths,
    whitening,
)
from whowhere_services.identity.recognition.descriptor import People, Scores, Vectors, squared_norms

# So many outfits teach the metric, however large the gallery.
_MAX_METRIC_SAMPLES = 48
# In the train splits of WARD and PKU-Reid, no view lies 1.4 times as far from the average person as is usual.
_MOST_TIMES_USUAL = 2
_LONGEST_OF_A_PERSON = 20
# Only so many outfits, the most alike by their means, are matched prototype by prototype.
_SHORTLIST = 6

# The likeness that about 3 % of strangers reach is _BASE, plus each weight times its cue.
_BASE, _SPREAD_WEIGHT, _VARIETY_WEIGHT = -0.6, 0.55, -0.06
# The fit saw no cues beyond these.
_SPREADS, _VARIETIES = (1.75, 2.6), (2.8, 4.8)
# Where there is one outfit, the centre lies halfway to it, which lowers every likeness.
_ALONE = -0.04
# A name must lead by this much likeness.
_LEAD = 0.04
# A likeness at the threshold is e to this power times likelier for the person than for a stranger.
_LOG_RATIO_AT_THRESHOLD = 2.5
_LOG_RATIO_PER_LIKENESS = 22.0
_LARGEST_LOG_RATIO = 8.0
# In a larger gallery a stranger has more chances of a double, and a name needs more.
_SMALL_GALLERY = 20


def _are_usual(lengths: Vectors) -> NDArray[np.bool_]:
    """Say which of the outfits' whitened lengths are like the others'."""
    usual = float(np.quantile(lengths, 0.5, method="lower"))
    return np.asarray(
        lengths <= min(max(_MOST_TIMES_USUAL * usual, _LONGEST_OF_A_PERSON), MAX_WHITENED_LENGTH)
    )


class AdaptedScorer:
    """A likeness is the mean of two cosines: to an outfit's mean, and to its nearest prototype."""

    def __init__(self, people: People) -> None:
        self.names = sorted(people)
        self._outfits = [outfit for name in self.names for outfit in people[name]]
        self._starts = np.cumsum([0, *(len(people[name]) for name in self.names[:-1])])
        means = np.array([outfit.mean for outfit in self._outfits])
        # An outfit that is unlike any person's is matched, but has no say in how the others are.
        is_usual = _are_usual(whitened_lengths(means))
        usual = list(compress(self._outfits, is_usual)) or self._outfits
        metric_samples = usual[:: -(-len(usual) // _MAX_METRIC_SAMPLES)]
        lengths = np.sqrt([np.mean(whitened_lengths(each.views) ** 2) for each in metric_samples])
        metric_samples = list(compress(metric_samples, _are_usual(lengths))) or metric_samples
        deviations = [outfit.views - outfit.mean for outfit in metric_samples]
        self._whitening = whitening(deviations)

        # What all here have in common says nothing. Zero, the average person, counts as one more outfit.
        self._centre = means[is_usual].sum(axis=0) / (is_usual.sum() + 1).astype(np.float32)
        self._means = unit(self._transformed(means))
        self._prototypes: dict[int, Vectors] = {}

        views = np.concatenate([outfit.views for outfit in metric_samples])
        # Strangers score higher where the views lie far from the centre, and where each outfit's are alike.
        spread = np.log(squared_norms(self._transformed(views)).clip(1e-9)).mean() / 2
        variety = np.log(squared_norms(np.concatenate(deviations)).mean().clip(1e-9))
        self._threshold = float(
            _BASE
            + _SPREAD_WEIGHT * np.clip(spread, *_SPREADS)
            + _VARIETY_WEIGHT * np.clip(variety, *_VARIETIES)
            + _ALONE * (len(usual) == 1)
        )
        self._crowding = max(float(np.log(len(self.names) / _SMALL_GALLERY)), 0) / _LOG_RATIO_PER_LIKENESS

    def _transformed(self, rows: Vectors) -> Vectors:
        return np.asarray((rows - self._centre) @ self._whitening)

    def _similarities(self, vector: Vectors) -> Vectors:
        """For each person, of their best outfit."""
        direction = unit(self._transformed(vector))
        found = self._means @ direction
        for at in np.argsort(-found)[:_SHORTLIST].tolist():
            if at not in self._prototypes:
                self._prototypes[at] = unit(self._transformed(self._outfits[at].prototypes))
            found[at] = (found[at] + (self._prototypes[at] @ direction).max()) / 2
        return np.maximum.reduceat(found, self._starts)

    def rate(self, vector: Vectors) -> Scores:
        similarities = self._similarities(vector)
        runner_up, best = np.sort(np.append(similarities, -1))[-2:]
        margins = similarities - self._threshold
        log_ratios = _LOG_RATIO_AT_THRESHOLD + _LOG_RATIO_PER_LIKENESS * margins
        # At half the ratios' slope, the scores of good matches still differ in their first digits.
        scores = 1 / (1 + np.exp(-_LOG_RATIO_PER_LIKENESS / 2 * (margins - self._crowding)))
        is_known = scores.max() > 0.5 and best - runner_up > _LEAD
        return Scores(scores, log_ratios.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO), bool(is_known))
