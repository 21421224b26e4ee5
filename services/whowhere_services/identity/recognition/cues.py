"""Defines cues, which are independent kinds of evidence about who a crop shows, and adds up their evidence.

These cues look at every crop, and the only one today is the clothes. To match with another, write a
`Descriptor` and give `Recogniser` a `Cue` with it. The gallery stores a cue's vectors as outfits of that
descriptor, so the stored format stays the same. A new cue also needs a way to enrol. Faces are looked for
only on request and can overrule the clothes, so `faces/matcher.py` adds their evidence afterwards.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere.images import Rgb
from whowhere_services.identity.recognition import stranger_rule
from whowhere_services.identity.recognition.descriptor import Descriptor, People, Scorer, Vectors


class Evidence(NamedTuple):
    """Holds what one cue, or all cues together, say about one crop. Arrays have shape (people,)."""

    scores: NDArray[np.floating]
    """Each person's score lies from 0 to 1, and is higher for a better match."""
    log_ratios: NDArray[np.floating]
    """Each is ln(p(crop | person) / p(crop | stranger)). A 0 says nothing for or against the person."""
    accepted: frozenset[int]
    """These people, given by their index, match well enough to be named."""


@dataclass(frozen=True)
class Cue:
    """Lists the descriptors in which the gallery may store one kind of evidence, such as the clothes.

    The descriptors of one cue all look at the same thing, so their evidence must not be added up. Each
    person gets the best result among them.
    """

    descriptors: tuple[Descriptor, ...]


class CueScorer:
    """Scores crops against the outfits that a gallery stores for one cue."""

    def __init__(self, cue: Cue, people: People, indices: Mapping[str, int]) -> None:
        """`indices` gives the place of each name in the arrays of the evidence."""
        self._people_count = len(indices)
        self._scorers: dict[Descriptor, Scorer] = {}
        self._indices: dict[Descriptor, NDArray[np.int64]] = {}
        for descriptor in cue.descriptors:
            if own := _outfits_of(descriptor, people):
                scorer = self._scorers[descriptor] = descriptor.scorer(own)
                self._indices[descriptor] = np.array([indices[name] for name in scorer.names])

    def describe(self, crop: Rgb) -> dict[Descriptor, Vectors]:
        """Return the crop's vector in each descriptor that has outfits. The cue abstains if there is none.

        A descriptor with no outfits is never run, so it costs nothing and needs no model.
        """
        vectors = {descriptor: descriptor.describe(crop) for descriptor in self._scorers}
        return {descriptor: vector for descriptor, vector in vectors.items() if vector is not None}

    def score(self, vectors: Mapping[Descriptor, Vectors]) -> Evidence:
        """Score the result of `describe`. Anybody with no outfit to compare gets 0 in both arrays."""
        scores, log_ratios = np.zeros(self._people_count), np.full(self._people_count, -np.inf)
        accepted = set()
        for descriptor, vector in vectors.items():
            result, indices = self._scorers[descriptor].score(vector), self._indices[descriptor]
            scores[indices] = np.maximum(scores[indices], result.scores)
            log_ratios[indices] = np.maximum(log_ratios[indices], result.log_ratios)
            if result.is_known:
                accepted.add(int(indices[result.scores.argmax()]))
        log_ratios[log_ratios == -np.inf] = 0
        return Evidence(scores, log_ratios, frozenset(accepted))


def _outfits_of(descriptor: Descriptor, people: People) -> People:
    """Return the outfits that this descriptor made, for each person who has any."""
    own = {name: [each for each in people[name] if each.made_by == descriptor.made_by] for name in people}
    return {name: outfits for name, outfits in own.items() if outfits}


def combine(
    evidence: Sequence[Evidence], people_count: int, rule: stranger_rule.StrangerRuleConfig
) -> Evidence:
    """Add up the evidence of the cues that did not abstain, as independent observations (naive Bayes).

    A cue that is alone keeps its own scores and its own decision. Otherwise, the stranger rule decides on
    the sum of the log-likelihood ratios.
    """
    if not evidence:
        return Evidence(np.zeros(people_count), np.zeros(people_count), frozenset())
    if len(evidence) == 1:
        return evidence[0]
    total = np.sum([each.log_ratios for each in evidence], axis=0)
    result = stranger_rule.decide_on_log_ratios(total, rule)
    accepted = frozenset([int(result.scores.argmax())] if result.is_known else [])
    return Evidence(result.scores, result.log_ratios, accepted)
