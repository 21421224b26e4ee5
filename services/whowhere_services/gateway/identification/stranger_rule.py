"""The rule by which a track is called a stranger.

"Stranger" raises alarms, so having no name is not enough. Two conditions must both hold:

1. The track's belief gives "stranger" a high probability.
2. Several clear crops have each been unlike everybody in the gallery.

The second is needed because the belief also drifts towards "stranger" when an enrolled person is seen badly,
or resembles their outfits only faintly. Such a track stays undecided.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from whowhere.results import Candidate
from whowhere_services.gateway.identification.config import DecisionConfig


@dataclass
class StrangerRule:
    """Gathers one track's evidence for the second condition, and applies both."""

    config: DecisionConfig
    dissimilarity: float = 0.0
    """The weighted sum, over the track's crops, of minus the best candidate's log-likelihood ratio."""

    def add_crop(
        self, candidates: Sequence[Candidate], quality: float, novelty: float, *, is_clear: bool
    ) -> None:
        """Add one crop's evidence. Its `quality` and `novelty` are weights from 0 to 1."""
        config = self.config
        best = max([-config.most_dissimilarity_per_crop, *(each.log_ratio for each in candidates)])
        # A poor crop counts only if it resembles somebody, since a poor crop of anybody can resemble nobody.
        if is_clear or best > 0:
            total = self.dissimilarity - quality * max(novelty, config.least_novelty) * best
            # The sum is bounded, so that it can turn round soon if the track passes to another person.
            threshold = config.stranger_dissimilarity
            self.dissimilarity = min(max(total, -threshold), 2 * threshold)

    def is_stranger(self, probability: float, *, was_stranger: bool) -> bool:
        """Decide, given the belief's probability of "stranger". An earlier verdict needs less to last."""
        config = self.config
        if was_stranger:
            return probability >= config.keeping_probability and self.dissimilarity > 0
        return (
            probability >= config.deciding_probability and self.dissimilarity >= config.stranger_dissimilarity
        )
