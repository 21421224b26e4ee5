"""Adds up what one person's crops say for and against each enrolled person.

The sums belong to the person's label, so they go on from one track to the next.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from whowhere.results import Identification
from whowhere_services.gateway.identification.config import EvidenceConfig, FaceConfig, IdentificationConfig
from whowhere_services.gateway.identification.face_answers import FaceAnswer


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
    """The evidence of a person's clothes and of their face. Each is only about people who have that enrolled.

    The two are kept apart, so that many crops of new clothes cannot outvote a few faces.
    """

    clothes: LogRatioSums = field(default_factory=LogRatioSums)
    face: LogRatioSums = field(default_factory=LogRatioSums)

    @classmethod
    def of_clothes(
        cls, answer: Identification, weight: float, config: EvidenceConfig, *, is_clear: bool
    ) -> "PersonEvidence":
        """Return the evidence of one crop's clothes. `weight` is 1 for a good crop that shows a new view."""

        def weighted(log_ratio: float) -> float:
            margin = max(log_ratio - config.even_log_ratio, -config.most_mismatch_per_crop)
            # A poor crop counts only for a person, since a poor crop of anybody can resemble nobody.
            return weight * margin if is_clear or margin > 0 else 0.0

        listed = {each.name: weighted(each.log_ratio) for each in answer.candidates}
        return cls(clothes=LogRatioSums(listed, weighted(-math.inf)))

    @classmethod
    def of_face(cls, answer: FaceAnswer, config: FaceConfig) -> "PersonEvidence":
        """Return the evidence of one face."""

        def weighted(log_ratio: float) -> float:
            if log_ratio > 0:
                return max(log_ratio - answer.weight * config.resemblance_offset, 0)
            share = 1 if answer.is_clear or answer.name else config.unclear_mismatch_weight
            return share * max(log_ratio, -config.most_mismatch_per_face)

        listed = {name: weighted(each) for name, each in answer.log_ratios.items()}
        return cls(face=LogRatioSums(listed, min(weighted(answer.others_log_ratio), 0)))

    def __add__(self, other: "PersonEvidence") -> "PersonEvidence":
        """Add later evidence. A face that matches a person cancels what earlier faces said against them.

        A turned or covered face often fails to match its owner, and seldom matches anybody else.
        """
        forgiven = {name: max(self.face[name], 0) for name, total in other.face.names.items() if total > 0}
        face = LogRatioSums({**self.face.names, **forgiven}, self.face.others)
        return PersonEvidence(self.clothes + other.clothes, face + other.face)

    def bounded(self, config: IdentificationConfig, enrolled: int) -> "PersonEvidence":
        """Return the evidence within its limits, so that later crops can still turn it round."""
        most_names = config.evidence.most_names
        return PersonEvidence(
            self.clothes.bounded(config.evidence.largest_sum, most_names),
            self.face.bounded(config.faces.largest_sum + math.log(max(enrolled, 1)), most_names),
        )

    def after(self, renamed: Mapping[str, str], forgotten: Collection[str]) -> "PersonEvidence":
        """Return the evidence after renamings, merges and forgettings in the gallery."""
        return PersonEvidence(self.clothes.after(renamed, forgotten), self.face.after(renamed, forgotten))

    def names(self) -> set[str]:
        """Return every name that the sums list."""
        return {*self.clothes.names, *self.face.names}
