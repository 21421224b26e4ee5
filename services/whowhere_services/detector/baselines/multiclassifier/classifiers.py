"""Defines the fitted classifiers, which are plain arrays.

Each is called with flattened images, shape (n, pixels) in uint8, and returns whether each shows somebody,
shape (n,). The names of their fields are keys in the model file, so they must not change.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from whowhere.images import Pixels
from whowhere_services.detector.baselines.multiclassifier.transforms import Grey

Answers = NDArray[np.bool_]
Indices = NDArray[np.intp]


def centred(rows: Grey) -> NDArray[np.float32]:
    """Return the grey levels less 128. They are then so small that float32 holds a dot product exactly."""
    return rows.astype(np.float32) - 128


def nearest(products: Pixels, squares: Pixels) -> Indices:
    """Return the index of each row's nearest example, by Euclidean distance.

    `products`, shape (rows, examples), holds their dot products, and `squares` the examples' squared lengths.
    """
    return np.asarray((products - squares.astype(np.float64) / 2).argmax(axis=1))


def quantised(rows: Grey, cuts: Grey) -> Grey:
    """Return each pixel's level, which is how many of its `cuts`, shape (levels - 1, pixels), it is above.

    The result has one more column, of zeros. The Bayesian network uses it for a pixel that has no parent.
    """
    levels = np.zeros((len(rows), rows.shape[1] + 1), np.uint8)
    for cut in cuts:
        levels[:, :-1] += rows > cut
    return levels


@dataclass(frozen=True, eq=False)
class NearestNeighbour:
    """Gives the answer of the nearest training example (1-NN)."""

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
    """Says "present" where `squared . x**2 + linear . x + bias > 0`, for the centred grey levels x.

    Gaussian naive Bayes has this form, and so has a linear SVM, with `squared` all zero.
    """

    squared: Pixels
    linear: Pixels
    bias: Pixels

    def __call__(self, rows: Grey) -> Answers:
        levels = centred(rows)
        return np.asarray(np.square(levels) @ self.squared + levels @ self.linear + self.bias > 0)


@dataclass(frozen=True, eq=False)
class BayesianNetwork:
    """Classifies with a Bayesian network over the quantised pixels.

    Only the class's Markov blanket is kept: the pixels that are its children, and each one's other parent.
    """

    cuts: Grey
    children: Indices
    parents: Indices
    log_odds: Pixels
    """Its axes are the child, the level of the child's parent, and the child's own level."""
    prior: Pixels

    def __call__(self, rows: Grey) -> Answers:
        levels, count = quantised(rows, self.cuts), len(self.cuts) + 1
        tables = self.log_odds.reshape(len(self.children), count, count)
        terms = tables[np.arange(len(tables)), levels[:, self.parents], levels[:, self.children]]
        return np.asarray(terms.sum(axis=1) + self.prior > 0)


@dataclass(frozen=True, eq=False)
class DecisionTree:
    """Classifies with a decision tree. Each array has one entry for each node, and node 0 is the root.

    A node compares one pixel with its threshold, and leads to the node `darker` or `brighter`. A leaf leads
    to itself.
    """

    pixel: Indices
    threshold: Pixels
    darker: Indices
    brighter: Indices
    present: Answers

    def __call__(self, rows: Grey) -> Answers:
        next_node = np.where(rows[:, self.pixel] <= self.threshold, self.darker, self.brighter)
        # This is pointer jumping: each round doubles the steps taken. The number of rounds is fixed, so even
        # a damaged tree with a cycle ends.
        for _ in range(len(self.pixel).bit_length()):
            next_node = np.take_along_axis(next_node, next_node, axis=1)
        return self.present.reshape(len(self.pixel))[next_node[:, 0]]


Classifier = NearestNeighbour | QuadraticClassifier | BayesianNetwork | DecisionTree

# The classifiers have the names and the order of the paper's tables.
CLASSIFIERS: dict[str, type[Classifier]] = {
    "BN": BayesianNetwork,
    "NB": QuadraticClassifier,
    "C4.5": DecisionTree,
    "K-NN": NearestNeighbour,
    "SVM": QuadraticClassifier,
}
