"""A Bayes filter for one track's identity, and the step that keeps one name from being on two tracks."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from whowhere.results import Candidate
from whowhere_services.gateway.identification.config import BeliefConfig

_PROPAGATION_ROUNDS = 12


@dataclass
class IdentityBelief:
    """A probability distribution over the enrolled people and "stranger". Its three parts add up to 1."""

    config: BeliefConfig
    names: dict[str, float]
    """The probability of each enrolled person who has been a candidate for this track."""
    stranger: float
    others: float
    """The probability that the enrolled people who are not in `names` share."""
    enrolled: int = 0
    """The number of people in the gallery at the last update."""

    @classmethod
    def prior(cls, config: BeliefConfig) -> "IdentityBelief":
        """Return the belief about a track that has not been cropped yet."""
        return cls(config, {}, config.stranger_prior, 1 - config.stranger_prior)

    def copy(self) -> "IdentityBelief":
        """Return a belief that can be changed without changing this one."""
        return replace(self, names=dict(self.names))

    def update(
        self, candidates: Sequence[Candidate], enrolled: int, weight: float, *, is_clear: bool = True
    ) -> None:
        """Apply Bayes' rule for one crop. `weight` is 1 for a crop that is clear and shows a new view."""
        self.decay_to_prior(self.config.swap_probability_per_crop * weight)
        log_ratios = {each.name: each.log_ratio for each in candidates}
        for name in (name for name in log_ratios if name not in self.names):
            self.names[name] = self.others / max(enrolled - len(self.names), 1)
            self.others -= self.names[name]
        if len(self.names) >= enrolled:
            self.others = 0.0
        # People who are not among the candidates resemble the crop less than all who are.
        unlisted = min([0.0, *log_ratios.values()]) - 1
        self.names = {
            name: p * self._likelihood(log_ratios.get(name, unlisted), weight, is_clear)
            for name, p in self.names.items()
        }
        self.others *= self._likelihood(unlisted, weight, is_clear)
        self.enrolled = enrolled
        self._normalise()

    def decay_to_prior(self, probability: float) -> None:
        """Allow that, with this probability, the track is now anybody at all."""
        stranger = self.config.stranger_prior
        each = (1 - stranger) / max(self.enrolled, len(self.names), 1)
        names = dict.fromkeys(self.names, each)
        others = max(1 - stranger - each * len(names), 0)
        self.mix(IdentityBelief(self.config, names, stranger, others), probability)

    def mix(self, other: "IdentityBelief", probability: float) -> None:
        """Allow that, with this probability, `other` is the right belief about the track."""

        def mixed(own: float, theirs: float) -> float:
            return own + probability * (theirs - own)

        self.names = {
            name: mixed(self.names.get(name, 0), other.names.get(name, 0))
            for name in {**self.names, **other.names}
        }
        self.stranger, self.others = mixed(self.stranger, other.stranger), mixed(self.others, other.others)
        self._normalise()

    def forget(self, names: Collection[str]) -> None:
        """Remove these people, and give their probability back to the prior."""
        removed = sum(self.names.pop(name, 0) for name in names)
        self.stranger += removed * self.config.stranger_prior
        self.others += removed * (1 - self.config.stranger_prior)

    def rename(self, new_names: Mapping[str, str]) -> None:
        """Follow renamings and merges in the gallery. The probabilities of people who were merged add up."""
        before, self.names = self.names, {}
        for name, p in before.items():
            present = new_names.get(name, name)
            self.names[present] = self.names.get(present, 0) + p

    def _likelihood(self, log_ratio: float, weight: float, is_clear: bool) -> float:
        """Return how much likelier a crop is for an enrolled person than for a stranger.

        It is a mixture of two cases: the gallery knows this side of the person, or it does not.
        """
        config = self.config
        familiar = math.exp(min(log_ratio - config.resemblance_offset, config.largest_log_ratio))
        negative_part = min(max(log_ratio, -2 * config.largest_log_ratio), 0)
        unfamiliar = math.exp(config.unfamiliar_view_slope * negative_part)
        mixture = familiar + config.unfamiliar_view_probability * (unfamiliar - familiar)
        if mixture < 1 and not is_clear:
            weight *= config.unclear_mismatch_weight
        return math.pow(mixture, config.evidence_gain * weight)

    def _normalise(self) -> None:
        for name in sorted(self.names, key=lambda name: -self.names[name])[self.config.most_names :]:
            self.others += self.names.pop(name)
        total = self.stranger + self.others + sum(self.names.values())
        self.names = {name: p / total for name, p in self.names.items()}
        self.stranger, self.others = self.stranger / total, self.others / total


def assignment_marginals(beliefs: Mapping[int, IdentityBelief]) -> dict[int, tuple[str, float]]:
    """Return each track's likeliest name and its probability, given that a person is on one track at most.

    These are the assignment's marginal probabilities, by loopy belief propagation (Williams and Lau, 2014).
    """
    names = sorted({name for belief in beliefs.values() for name, p in belief.names.items() if p > 1e-3})
    if not names:
        return {}
    # Every array has the shape (tracks, names). The odds are those of each name against having none of them.
    odds = np.array([[belief.names.get(name, 0) for name in names] for belief in beliefs.values()])
    odds /= np.array([belief.stranger + belief.others + 1e-6 for belief in beliefs.values()])[:, None]
    name_to_track = np.ones_like(odds)
    for _ in range(_PROPAGATION_ROUNDS):
        support = odds * name_to_track
        track_to_name = odds / (1 + support.sum(axis=1, keepdims=True) - support)
        name_to_track = 1 / (1 + track_to_name.sum(axis=0) - track_to_name)
    support = odds * name_to_track
    marginals = support / (1 + support.sum(axis=1, keepdims=True))
    return {
        track: (names[row.argmax()], float(row.max())) for track, row in zip(beliefs, marginals, strict=True)
    }
