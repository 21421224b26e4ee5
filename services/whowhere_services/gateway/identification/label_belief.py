"""A Bayes filter for which of a stream's labelled people one track is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

# A label that is less likely than this is dropped, so that a belief stays short.
_NEGLIGIBLE = 1e-7


@dataclass
class LabelBelief:
    """A probability distribution over labels. Its three parts add up to 1."""

    labels: dict[str, float] = field(default_factory=dict)
    newcomer: float = 0.0
    """The probability that the track is somebody who has no label yet."""
    anybody: float = 1.0
    """The probability that the crops so far say nothing about who is on the track now."""

    def copy(self) -> "LabelBelief":
        """Return a belief that can be changed without changing this one."""
        return replace(self, labels=dict(self.labels))

    def likeliest(self) -> tuple[str, float]:
        """Return the likeliest label and its probability, or an empty label if there is none."""
        return max(self.labels.items(), key=lambda each: each[1], default=("", 0.0))

    def update(self, prior: Mapping[str, float], log_ratios: Mapping[str, float]) -> None:
        """Apply Bayes' rule for one crop.

        `prior` is the probability that anybody is each labelled person, and what it leaves is a newcomer's.
        `log_ratios` say how much likelier the crop is for each label than for a newcomer.
        """
        for label, share in prior.items():
            self.labels[label] = self.labels.get(label, 0) + self.anybody * share
        self.labels = {label: p * math.exp(log_ratios.get(label, 0)) for label, p in self.labels.items()}
        self.newcomer += self.anybody * (1 - sum(prior.values()))
        self.anybody = 0.0
        self._scale(1 / (self.newcomer + sum(self.labels.values())))
        self.labels = {label: p for label, p in self.labels.items() if p > _NEGLIGIBLE}

    def decay(self, probability: float) -> None:
        """Allow that, with this probability, the track is now anybody at all."""
        self._scale(1 - probability)
        self.anybody += probability

    def mix(self, other: "LabelBelief", probability: float) -> None:
        """Allow that, with this probability, `other` is the right belief about the track."""
        self._scale(1 - probability)
        for label, p in other.labels.items():
            self.labels[label] = self.labels.get(label, 0) + probability * p
        self.newcomer += probability * other.newcomer
        self.anybody += probability * other.anybody

    def limit(self, label: str, most: float) -> None:
        """Lower a label's probability to `most`, because another track has the rest of it."""
        if self.labels.get(label, 0) > most:
            del self.labels[label]
            self.anybody += _NEGLIGIBLE
            self._scale((1 - most) / (self.anybody + self.newcomer + sum(self.labels.values())))
            self.labels[label] = most

    def drop(self, label: str) -> None:
        """Remove a label whose person is no longer remembered."""
        self.anybody += self.labels.pop(label, 0)

    def _scale(self, factor: float) -> None:
        self.labels = {label: factor * p for label, p in self.labels.items()}
        self.newcomer, self.anybody = factor * self.newcomer, factor * self.anybody
