"""Adds up what one track's crops say of each enrolled person, while it surely follows the same person.

The belief trusts a track's latest crops most, so a few against the light take its name away. These sums let
the name last through them.
"""

from whowhere.results import Identification
from whowhere_services.gateway.identification.config import IdentificationConfig
from whowhere_services.gateway.identification.person_evidence import LogRatioSums


class NameSupport:
    """Keeps the sums of one track. They start again at any sign that it has passed to somebody else."""

    def __init__(self, config: IdentificationConfig) -> None:
        self.sums = LogRatioSums()
        self._config = config
        self._last_crop_ns = 0
        self._swap_probability = 0.0

    def add(self, stamp_ns: int, answer: Identification, evidence: LogRatioSums, *, is_clear: bool) -> None:
        """Add the evidence of one crop's clothes, which was made from this answer."""
        decision, limits = self._config.decision, self._config.evidence
        if stamp_ns - self._last_crop_ns > decision.holding_gap_ns:
            self.clear()
        self._last_crop_ns = stamp_ns
        totals = (self.sums + evidence).names
        if is_clear:
            possible = (
                each.name for each in answer.candidates if each.log_ratio >= decision.holding_log_ratio
            )
            totals = {name: totals[name] for name in possible}
        supported = LogRatioSums({name: total for name, total in totals.items() if total > 0})
        self.sums = supported.bounded(limits.largest_sum, limits.most_names)

    def note_possible_swap(self, probability: float) -> None:
        """Note that the track may have passed to somebody else."""
        self._swap_probability += probability
        if self._swap_probability > self._config.evidence.most_swap_probability:
            self.clear()

    def clear(self) -> None:
        """Start again."""
        self.sums, self._swap_probability = LogRatioSums(), 0.0
