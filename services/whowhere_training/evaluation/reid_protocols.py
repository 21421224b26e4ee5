"""Splits labelled crops into those to enrol and those to query, and scores a method on such splits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere_services.identity.recognition.baselines.classifiers import CLASSIFIERS
from whowhere_services.identity.recognition.descriptor import Descriptor, People, Vectors

Flags = NDArray[np.bool_]
Numbers = NDArray[np.int64]

_ENROLLED_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Labels:
    """Holds the number of each crop's person and camera, in arrays of shape (crops,).

    The crops are in order of person, camera and time. Each split is given as masks over the crops.
    """

    people: Numbers
    cameras: Numbers

    def random_split(self, seed: int) -> Flags:
        """Return a mask that enrols a random 30 % of each person's crops, as the paper does."""
        rng, enrolled = np.random.default_rng(seed), np.zeros(len(self.people), bool)
        for own in _groups(self.people):
            enrolled[_first_share(rng.permutation(own))] = True
        return enrolled

    def later_frames(self) -> Iterator[tuple[Flags, Flags]]:
        """Yield masks to enrol and to query for each camera: each person's first 30 %, and the rest."""
        early = np.zeros(len(self.people), bool)
        for own in _groups(self.people * len(self.cameras) + self.cameras):
            early[_first_share(own)] = True
        for camera in np.unique(self.cameras):
            yield (self.cameras == camera) & early, (self.cameras == camera) & ~early

    def another_camera(self) -> Iterator[tuple[Flags, Flags]]:
        """Yield masks to enrol and to query for each camera: its own crops, and its people's other crops."""
        for camera in np.unique(self.cameras):
            enrolled = self.cameras == camera
            yield enrolled, ~enrolled & np.isin(self.people, self.people[enrolled])


def _groups(keys: Numbers) -> list[Numbers]:
    return [np.flatnonzero(keys == key) for key in np.unique(keys)]


def _first_share(rows: Numbers) -> Numbers:
    return rows[: math.ceil(_ENROLLED_SHARE * len(rows))]


class Answers(NamedTuple):
    """Holds the result of each query, in arrays of shape (queries,). `truth` and `best` number people."""

    truth: Numbers
    best: Numbers
    score: Vectors
    is_named: Flags
    is_enrolled: Flags


def _concatenated(answers: Sequence[Answers]) -> Answers:
    return Answers(*(np.concatenate(column) for column in zip(*answers, strict=True)))


@dataclass(frozen=True)
class Outcome:
    """Holds one method's answers under one protocol."""

    closed: Answers
    """These are the closed-set answers, with everybody enrolled."""
    open: Answers
    """These are the open-set answers, with each half of the people enrolled in turn."""

    def figures(self) -> dict[str, float]:
        """Return the rank-1 accuracy, the enrolled named rightly and the strangers named, in percent."""
        truth, best, _, is_named, is_enrolled = self.open
        shares = {
            "rank1": self.closed.truth == self.closed.best,
            "named": (is_named & (truth == best))[is_enrolled],
            "strangers_named": is_named[~is_enrolled],
        }
        return {name: 100 * float(flags.mean()) if len(flags) else math.nan for name, flags in shares.items()}


@dataclass(frozen=True, eq=False)
class Trial:
    """Scores one method on one set of crops, whose vectors have shape (crops, dimensions)."""

    method: str
    descriptor: Descriptor
    vectors: Vectors
    labels: Labels

    def random_split_accuracy(self, seed: int) -> float:
        """Return the percentage right on a random split. Each person's crops are queried as one sequence."""
        enrolled, people = self.labels.random_split(seed), self.labels.people
        make_classifier = next((make for name, make in CLASSIFIERS.items() if name == self.method), None)
        if make_classifier is None:
            best = self._query(self._gallery(enrolled), ~enrolled).best
        else:
            own = [people == person for person in np.unique(people)]
            classifier = make_classifier([self.vectors[rows & enrolled] for rows in own], seed)
            sequences = (self.vectors[rows & ~enrolled] for rows in own)
            best = np.concatenate([classifier.decide(each).argmax(1) for each in sequences if len(each)])
        return 100 * float(np.mean(best == people[~enrolled]))

    def as_served(self, splits: Sequence[tuple[Flags, Flags]]) -> Outcome:
        """Query each crop by itself, as the service does, on each pair of masks to enrol and to query."""
        closed, halves = [], []
        for enrolled, queried in splits:
            gallery = self._gallery(enrolled)
            closed.append(self._query(gallery, queried))
            for half in filter(None, (list(gallery)[::2], list(gallery)[1::2])):
                halves.append(self._query({name: gallery[name] for name in half}, queried))
        return Outcome(_concatenated(closed), _concatenated(halves))

    def _gallery(self, enrolled: Flags) -> People:
        people = self.labels.people
        return {
            str(person): self.descriptor.learn(self.vectors[enrolled & (people == person)], [])
            for person in np.unique(people[enrolled])
        }

    def _query(self, gallery: People, queried: Flags) -> Answers:
        scorer = self.descriptor.scorer(gallery)
        numbers, truth = np.array(list(map(int, scorer.names))), self.labels.people[queried]
        results = [scorer.score(vector) for vector in self.vectors[queried]]
        scores = np.array([each.scores for each in results])
        is_named = np.array([each.is_known for each in results])
        return Answers(truth, numbers[scores.argmax(1)], scores.max(1), is_named, np.isin(truth, numbers))
