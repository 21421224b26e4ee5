"""The fitted classifiers, as plain arrays. Each says of each row of grey levels if somebody is there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from whowhere.images import Pixels
from whowhere_services.detector.baselines.multiclassifier.transforms import Grey

Answers = NDArray[np.bool_]
Indices = NDArray[np.intp]


def centred(rows: Grey) -> NDArray[np.float32]:
    """Small enough that float32 holds the product of two rows exactly."""
    return rows.astype(np.float32) - 128


def nearest(products: Pixels, squares: Pixels) -> Indices:
    """Each row's nearest example, from its products with them and their squared lengths."""
    return np.asarray((products - squares.astype(np.float64) / 2).argmax(axis=1))


def quantised(rows: Grey, cuts: Grey) -> Grey:
    """How many of its cuts each pixel is above. A last column of zeros stands for "no parent"."""
    levels = np.zeros((len(rows), rows.shape[1] + 1), np.uint8)
    for cut in cuts:
        levels[:, :-1] += rows > cut
    return levels


@dataclass(frozen=True, eq=False)
class NearestNeighbour:
    examples: Grey
    present: Answers

    @cached_property
    def _centred(self) -> tuple[Pixels, Pixels]:
        examples = centred(self.examples)
        return examples, np.square(examples).sum(axis=1)

    def __call__(self, rows: Grey) -> Answers:
        examples, squares = self._centred
        return self.present.reshape(len(examples))[nearest(centred(rows) @ examples.T, squares)]


@dataclass(frozen=True, eq=False)
class QuadraticClassifier:
    """Present where a polynomial of the centred levels is above 0."""

    squared: Pixels
    linear: Pixels
    bias: Pixels

    def __call__(self, rows: Grey) -> Answers:
        levels = centred(rows)
        return np.asarray(np.square(levels) @ self.squared + levels @ self.linear + self.bias > 0)


@dataclass(frozen=True, eq=False)
class BayesianNetwork:
    """The class's Markov blanket: its children, and each one's other parent."""

    cuts: Grey
    children: Indices
    parents: Indices
    log_odds: Pixels
    """By child, its parent's level, and its own."""
    prior: Pixels

    def __call__(self, rows: Grey) -> Answers:
        levels, count = quantised(rows, self.cuts), len(self.cuts) + 1
        tables = self.log_odds.reshape(len(self.children), count, count)
        terms = tables[np.arange(len(tables)), levels[:, self.parents], levels[:, self.children]]
        return np.asarray(terms.sum(axis=1) + self.prior > 0)


@dataclass(frozen=True, eq=False)
class DecisionTree:
    """A decision tree, by node. A leaf leads to itself."""

    pixel: Indices
    threshold: Pixels
    darker: Indices
    brighter: Indices
    present: Answers

    def __call__(self, rows: Grey) -> Answers:
        next_node = np.where(rows[:, self.pixel] <= self.threshold, self.darker, self.brighter)
        # Each round doubles the steps taken, so even a damaged tree ends.
        for _ in range(len(self.pixel).bit_length()):
            next_node = np.take_along_axis(next_node, next_node, axis=1)
        return self.present.reshape(len(self.pixel))[next_node[:, 0]]


Classifier = NearestNeighbour | QuadraticClassifier | BayesianNetwork | DecisionTree

# In the order of the paper's tables.
CLASSIFIERS: dict[str, type[Classifier]] = {
    "BN": BayesianNetwork,
    "NB": QuadraticClassifier,
    "C4.5": DecisionTree,
    "K-NN": NearestNeighbour,
    "SVM": QuadraticClassifier,
}
