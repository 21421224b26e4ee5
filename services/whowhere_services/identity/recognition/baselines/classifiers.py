"""Cielniak and Duckett's five classifiers, behind one interface."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, Protocol

import numpy as np

from whowhere_services.identity.recognition.baselines import esom
from whowhere_services.identity.recognition.baselines.mlp import MultilayerPerceptron
from whowhere_services.identity.recognition.descriptor import Vectors, distances, squared_norms

PaperMethod = Literal["minimum-distance", "bayes", "feedforward", "elman", "esom"]

# A tenth of a grey level, squared: no feature is ever surer than that.
_MIN_VARIANCE = 1e-7


class Classifier(Protocol):
    def decide(self, sequence: Vectors) -> Vectors:
        """For each view of one sequence, a value for each person. The highest wins."""


def _deviations(people: Sequence[Vectors]) -> Vectors:
    return np.concatenate([views - views.mean(axis=0) for views in people])


class MinimumDistance:
    def __init__(self, people: Sequence[Vectors], seed: int) -> None:
        self._means = np.array([views.mean(axis=0) for views in people])
        # This changes no decision, and makes the values log-likelihoods.
        self._variance = squared_norms(_deviations(people)).mean() / self._means.shape[1] + _MIN_VARIANCE

    def decide(self, sequence: Vectors) -> Vectors:
        return np.asarray(-(distances(sequence, self._means) ** 2) / (2 * self._variance))


class Bayes:
    """d(x) = ln P - ln |C| / 2 - (x - m)' inv(C) (x - m) / 2, with each person's P, m and C."""

    def __init__(self, people: Sequence[Vectors], seed: int) -> None:
        # One more view, with everybody's variances, keeps a covariance regular however few the views are.
        usual = np.diag(_deviations(people).var(axis=0, dtype=float) + _MIN_VARIANCE)
        own = [_deviations([views]).astype(float) for views in people]
        covariances = np.array([(rows.T @ rows + usual) / len(rows) for rows in own])
        counts = np.array([len(views) for views in people])
        self._means = np.array([views.mean(axis=0) for views in people])
        self._inverses = np.linalg.inv(covariances)
        self._offsets = np.log(counts / counts.sum()) - np.linalg.slogdet(covariances)[1] / 2

    def decide(self, sequence: Vectors) -> Vectors:
        apart = sequence - self._means[:, None]
        return np.asarray(self._offsets - (apart @ self._inverses * apart).sum(axis=-1).T / 2, np.float32)


class SomClassifier:
    def __init__(self, people: Sequence[Vectors], seed: int) -> None:
        self._ensemble = esom.Ensemble([esom.train_map(views, seed) for views in people])

    def decide(self, sequence: Vectors) -> Vectors:
        return -self._ensemble.distances(sequence)


# Each is trained on every person's views, in order of time, and a seed.
CLASSIFIERS: Mapping[PaperMethod, Callable[[Sequence[Vectors], int], Classifier]] = {
    "minimum-distance": MinimumDistance,
    "bayes": Bayes,
    "feedforward": partial(MultilayerPerceptron, hidden=15, is_recurrent=False),
    "elman": partial(MultilayerPerceptron, hidden=12, is_recurrent=True),
    "esom": SomClassifier,
}
