"""Puts Cielniak and Duckett's five classifiers behind one interface."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, Protocol

import numpy as np

from whowhere_services.identity.recognition.baselines import esom
from whowhere_services.identity.recognition.baselines.mlp import MultilayerPerceptron
from whowhere_services.identity.recognition.descriptor import Vectors, distances, squared_norms

PaperMethod = Literal["minimum-distance", "bayes", "feedforward", "elman", "esom"]

# This floor keeps variances above zero. It is about the square of a tenth of a grey level.
_MIN_VARIANCE = 1e-7


class Classifier(Protocol):
    """Chooses among the people on whom it was trained. It has no answer for a stranger."""

    def decide(self, sequence: Vectors) -> Vectors:
        """Map a sequence of shape (views, 18) to values of shape (views, people). The highest value wins."""


def _deviations(people: Sequence[Vectors]) -> Vectors:
    """Return every view minus the mean of its person's views."""
    return np.concatenate([views - views.mean(axis=0) for views in people])


class MinimumDistance:
    """Chooses the person whose mean is nearest (the nearest centroid classifier)."""

    def __init__(self, people: Sequence[Vectors], seed: int) -> None:
        self._means = np.array([views.mean(axis=0) for views in people])
        # Dividing by the pooled variance changes no decision, but makes the values log-likelihoods.
        self._variance = squared_norms(_deviations(people)).mean() / self._means.shape[1] + _MIN_VARIANCE

    def decide(self, sequence: Vectors) -> Vectors:
        return np.asarray(-(distances(sequence, self._means) ** 2) / (2 * self._variance))


class Bayes:
    """Fits a Gaussian to each person (quadratic discriminant analysis).

    A person with prior P, mean m and covariance C gets d(x) = ln P - ln |C| / 2 - (x - m)' inv(C) (x - m) /
    2.
    """

    def __init__(self, people: Sequence[Vectors], seed: int) -> None:
        # The pooled variances count as one more view, which keeps a covariance invertible with few views.
        pooled = np.diag(_deviations(people).var(axis=0, dtype=float) + _MIN_VARIANCE)
        own = [_deviations([views]).astype(float) for views in people]
        covariances = np.array([(rows.T @ rows + pooled) / len(rows) for rows in own])
        counts = np.array([len(views) for views in people])
        self._means = np.array([views.mean(axis=0) for views in people])
        self._inverses = np.linalg.inv(covariances)
        self._offsets = np.log(counts / counts.sum()) - np.linalg.slogdet(covariances)[1] / 2

    def decide(self, sequence: Vectors) -> Vectors:
        differences = sequence - self._means[:, None]
        squared_mahalanobis = (differences @ self._inverses * differences).sum(axis=-1).T
        return np.asarray(self._offsets - squared_mahalanobis / 2, np.float32)


class SomClassifier:
    """Chooses the person whose self-organising map has the nearest unit."""

    def __init__(self, people: Sequence[Vectors], seed: int) -> None:
        self._ensemble = esom.Ensemble([esom.train_map(views, seed) for views in people])

    def decide(self, sequence: Vectors) -> Vectors:
        return -self._ensemble.distances(sequence)


# Each entry trains a classifier from every person's views, in order of time, and a random seed.
CLASSIFIERS: Mapping[PaperMethod, Callable[[Sequence[Vectors], int], Classifier]] = {
    "minimum-distance": MinimumDistance,
    "bayes": Bayes,
    "feedforward": partial(MultilayerPerceptron, hidden=15, is_recurrent=False),
    "elman": partial(MultilayerPerceptron, hidden=12, is_recurrent=True),
    "esom": SomClassifier,
}
