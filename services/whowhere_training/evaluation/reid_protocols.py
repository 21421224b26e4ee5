"""Ways to split labelled views into those that are enrolled and those that are asked about."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere_services.identity.recognition.baselines.classifiers import CLASSIFIERS
from whowhere_services.identity.recognition.descriptor import Descriptor, People, Vectors
from whowhere_services.identity.recognition.recogniser import Method

Flags = NDArray[np.bool_]
Numbers = NDArray[np.int64]

_ENROLLED_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Labels:
    """The number of each crop's person and camera. Crops are in order of person, camera and time."""

    people: Numbers
    cameras: Numbers

    def random_split(self, seed: int) -> Flags:
        rng, enrolled = np.random.default_rng(seed), np.zeros(len(self.people), bool)
        for own in _groups(self.people):
            enrolled[_first_share(rng.permutation(own))] = True
        return enrolled

    def later_frames(self) -> Iterator[tuple[Flags, Flags]]:
        early = np.zeros(len(self.people), bool)
        for own in _groups(self.people * len(self.cameras) + self.cameras):
            early[_first_share(own)] = True
        for camera in np.unique(self.cameras):
            yield (self.cameras == camera) & early, (self.cameras == camera) & ~early

    def another_camera(self) -> Iterator[tuple[Flags, Flags]]:
        for camera in np.unique(self.cameras):
            enrolled = self.cameras == camera
            yield enrolled, ~enrolled & np.isin(self.people, self.people[enrolled])


def _groups(keys: Numbers) -> list[Numbers]:
    return [np.flatnonzero(keys == key) for key in np.unique(keys)]


def _first_share(rows: Numbers) -> Numbers:
    return rows[: math.ceil(_ENROLLED_SHARE * len(rows))]


class Answers(NamedTuple):
    """One entry for each crop that was asked about."""

    truth: Numbers
    best: Numbers
    score: Vectors
    is_named: Flags
    is_enrolled: Flags


@dataclass(frozen=True)
class Outcome:
    closed: Answers
    """With everybody enrolled."""
    open: Answers
    """With each half of the people enrolled in turn."""

    def figures(self) -> dict[str, float]:
        """In percent."""
        truth, best, _, is_named, is_enrolled = self.open
        shares = {
            "rank1": self.closed.truth == self.closed.best,
            "named": (is_named & (truth == best))[is_enrolled],
            "strangers_named": is_named[~is_enrolled],
        }
        return {name: 100 * float(flags.mean()) if len(flags) else math.nan for name, flags in shares.items()}


@dataclass(frozen=True, eq=False)
class Trial:
    """One method on one set of crops."""

    method: Method
    descriptor: Descriptor
    vectors: Vectors
    labels: Labels

    def random_split_accuracy(self, seed: int) -> float:
        """Percent right on a random split. Each person's crops are asked about as one sequence."""
        enrolled, people = self.labels.random_split(seed), self.labels.people
        if self.method == "body-parts":
            best = self._query(self._gallery(enrolled), ~enrolled).best
        else:
            own = [people == person for person in np.unique(people)]
            classifier = CLASSIFIERS[self.method]([self.vectors[rows & enrolled] for rows in own], seed)
            sequences = (self.vectors[rows & ~enrolled] for rows in own)
            best = np.concatenate([classifier.decide(each).argmax(1) for each in sequences if len(each)])
        return 100 * float(np.mean(best == people[~enrolled]))

    def as_served(self, splits: Sequence[tuple[Flags, Flags]]) -> Outcome:
        """Crop by crop, as the service answers."""
        closed, halves = [], []
        for enrolled, queried in splits:
            gallery = self._gallery(enrolled)
            closed.append(self._query(gallery, queried))
            for half in filter(None, (list(gallery)[::2], list(gallery)[1::2])):
                halves.append(self._query({name: gallery[name] for name in half}, queried))
        return Outcome(*(Answers(*map(np.concatenate, zip(*each, strict=True))) for each in (closed, halves)))

    def _gallery(self, enrolled: Flags) -> People:
        people = self.labels.people
        return {
            str(person): self.descriptor.learn(self.vectors[enrolled & (people == person)], [])
            for person in np.unique(people[enrolled])
        }

    def _query(self, gallery: People, queried: Flags) -> Answers:
        scorer = self.descriptor.rater(gallery)
        numbers, truth = np.array(list(map(int, scorer.names))), self.labels.people[queried]
        results = [scorer.rate(vector) for vector in self.vectors[queried]]
        scores = np.array([each.scores for each in results])
        is_named = np.array([each.is_known for each in results])
        return Answers(truth, numbers[scores.argmax(1)], scores.max(1), is_named, np.isin(truth, numbers))
