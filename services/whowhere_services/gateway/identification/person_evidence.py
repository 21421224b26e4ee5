"""Adds up what one person's crops say for and against each enrolled person.

The sums belong to the person's label, so they go on from one track to the next.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from whowhere.results import Identification
from whowhere_services.gateway.identification.config import EvidenceConfig


@dataclass(frozen=True)
class LogRatioSums:
    """A sum of log-likelihood ratios for each enrolled person, in natural log units. Over 0 is for them."""

    names: Mapping[str, float] = field(default_factory=dict)
    others: float = 0.0
    """The sum for everybody who is not in `names`."""

    def __getitem__(self, name: str) -> float:
        return self.names.get(name, self.others)

    def __add__(self, other: "LogRatioSums") -> "LogRatioSums":
        totals = {name: self[name] + other[name] for name in {**self.names, **other.names}}
        return LogRatioSums(totals, self.others + other.others)

    def bounded(self, limit: float, most_names: int) -> "LogRatioSums":
        """Return the sums cut to within `limit` of 0. Only the names with the highest sums stay listed."""

        def cut(total: float) -> float:
            return min(max(total, -limit), limit)

        listed = sorted(self.names, key=lambda name: -self.names[name])[:most_names]
        return LogRatioSums({name: cut(self.names[name]) for name in listed}, cut(self.others))

    def after(self, renamed: Mapping[str, str], forgotten: Collection[str]) -> "LogRatioSums":
        """Return the sums after changes in the gallery. Two people who were merged keep the higher sum."""
        ascending = sorted(self.names.items(), key=lambda each: each[1])
        kept = {renamed.get(name, name): total for name, total in ascending if name not in forgotten}
        return LogRatioSums(kept, self.others)


@dataclass(frozen=True)
class PersonEvidence:
    """The evidence of a person's clothes."""

    clothes: LogRatioSums = field(default_factory=LogRatioSums)

    @classmethod
    def of_crop(
        cls, answer: Identification, weight: float, config: EvidenceConfig, *, is_clear: bool
    ) -> "PersonEvidence":
        """Return the evidence of one crop. `weight` is 1 for a good crop that shows a new view."""

        def weighted(log_ratio: float) -> float:
            margin = max(log_ratio - config.even_log_ratio, -config.most_mismatch_per_crop)
            # A poor crop counts only for a person, since a poor crop of anybody can resemble nobody.
            return weight * margin if is_clear or margin > 0 else 0.0

        listed = {each.name: weighted(each.log_ratio) for each in answer.candidates}
        return cls(LogRatioSums(listed, weighted(-math.inf)))

    def __add__(self, other: "PersonEvidence") -> "PersonEvidence":
        return PersonEvidence(self.clothes + other.clothes)

    def bounded(self, config: EvidenceConfig) -> "PersonEvidence":
        """Return the evidence within its limits, so that later crops can still turn it round."""
        return PersonEvidence(self.clothes.bounded(config.largest_sum, config.most_names))

    def after(self, renamed: Mapping[str, str], forgotten: Collection[str]) -> "PersonEvidence":
        """Return the evidence after renamings, merges and forgettings in the gallery."""
        return PersonEvidence(self.clothes.after(renamed, forgotten))

    def names(self) -> set[str]:
        """Return every name that the sums list."""
        return set(self.clothes.names)
