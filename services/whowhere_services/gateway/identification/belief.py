"""Who each track is: a distribution over the enrolled people and "stranger"."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from whowhere.results import Candidate

_STRANGER_PRIOR = 0.5
# These four were chosen on tracks made from train splits; see docs/methods/fusion.md.
# A stranger who resembles somebody does so in every crop, and that must not add up to a name.
_RESEMBLANCE = 1.7
# People often turn a side to the camera that the gallery has not seen. Such a crop says little against them.
_UNFAMILIAR_SHARE, _UNFAMILIAR_SLOPE = 0.3, 0.3
_GAIN = 1.6
# No crop is trusted further than this, in natural logarithms.
_STRONGEST = 5.0
# The chance that a track has moved to another person since its last crop. It lets evidence revise a name.
_SWAP = 0.01
_MOST_NAMES = 8
_PROPAGATIONS = 12


@dataclass
class IdentityBelief:
    """Probabilities that add up to 1. `others` is shared by the enrolled people who are not in `names`."""

    names: dict[str, float] = field(default_factory=dict)
    stranger: float = _STRANGER_PRIOR
    others: float = 1 - _STRANGER_PRIOR
    enrolled: int = 0

    def weigh(self, candidates: Sequence[Candidate], enrolled: int, weight: float) -> None:
        """Bayes' rule for one crop, which counts `weight` of a clear and new one."""
        self.doubt(_SWAP * weight)
        ratios = {each.name: each.log_ratio for each in candidates}
        for name in (name for name in ratios if name not in self.names):
            self.names[name] = self.others / max(enrolled - len(self.names), 1)
            self.others -= self.names[name]
        if len(self.names) >= enrolled:
            self.others = 0.0

        def likelihood(log_ratio: float) -> float:
            familiar = math.exp(min(log_ratio - _RESEMBLANCE, _STRONGEST))
            unfamiliar = math.exp(_UNFAMILIAR_SLOPE * min(max(log_ratio, -2 * _STRONGEST), 0))
            return math.pow(familiar + _UNFAMILIAR_SHARE * (unfamiliar - familiar), _GAIN * weight)

        # Those who are not listed are less alike than all who are.
        unlisted = min([0.0, *ratios.values()]) - 1
        self.names = {name: p * likelihood(ratios.get(name, unlisted)) for name, p in self.names.items()}
        self.others *= likelihood(unlisted)
        self.enrolled = enrolled
        self._normalise()

    def doubt(self, chance: float) -> None:
        """With this chance, the track is now anybody."""
        each = (1 - _STRANGER_PRIOR) / max(self.enrolled, len(self.names), 1)
        prior = dict.fromkeys(self.names, each)
        self.blend(
            IdentityBelief(prior, _STRANGER_PRIOR, max(1 - _STRANGER_PRIOR - each * len(prior), 0)), chance
        )

    def blend(self, other: "IdentityBelief", chance: float) -> None:
        """With this chance, `other` is what holds."""

        def mixed(own: float, theirs: float) -> float:
            return own + chance * (theirs - own)

        self.names = {
            name: mixed(self.names.get(name, 0), other.names.get(name, 0))
            for name in {**self.names, **other.names}
        }
        self.stranger, self.others = mixed(self.stranger, other.stranger), mixed(self.others, other.others)
        self._normalise()

    def forget(self, names: Collection[str]) -> None:
        """Give the belief in people who have left the gallery back to the prior."""
        gone = sum(self.names.pop(name, 0) for name in names)
        self.stranger += gone * _STRANGER_PRIOR
        self.others += gone * (1 - _STRANGER_PRIOR)

    def rename(self, new_names: Mapping[str, str]) -> None:
        """Follow renamings and merges in the gallery. The beliefs in two people who were merged add up."""
        before, self.names = self.names, {}
        for name, p in before.items():
            present = new_names.get(name, name)
            self.names[present] = self.names.get(present, 0) + p

    def _normalise(self) -> None:
        for name in sorted(self.names, key=lambda name: -self.names[name])[_MOST_NAMES:]:
            self.others += self.names.pop(name)
        total = self.stranger + self.others + sum(self.names.values())
        self.names = {name: p / total for name, p in self.names.items()}
        self.stranger, self.others = self.stranger / total, self.others / total


def assignment_marginals(beliefs: Mapping[int, IdentityBelief]) -> dict[int, tuple[str, float]]:
    """Each track's likeliest name and its probability, given that a person is on one track at most.

    These are the marginals of the assignment, by belief propagation (Williams and Lau, 2014).
    """
    names = sorted({name for belief in beliefs.values() for name, p in belief.names.items() if p > 1e-3})
    if not names:
        return {}
    odds = np.array([[belief.names.get(name, 0) for name in names] for belief in beliefs.values()])
    odds /= np.array([belief.stranger + belief.others + 1e-6 for belief in beliefs.values()])[:, None]
    free = np.ones_like(odds)
    for _ in range(_PROPAGATIONS):
        support = odds * free
        claims = odds / (1 + support.sum(axis=1, keepdims=True) - support)
        free = 1 / (1 + claims.sum(axis=0) - claims)
    support = odds * free
    shares = support / (1 + support.sum(axis=1, keepdims=True))
    return {
        track: (names[row.argmax()], float(row.max())) for track, row in zip(beliefs, shares, strict=True)
    }
