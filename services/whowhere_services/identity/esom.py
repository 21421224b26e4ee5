"""Cielniak and Duckett's ensemble of self-organising maps: one map a person, and the nearest unit wins."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from minisom import MiniSom

from whowhere.results import Candidate, Identification
from whowhere_services.identity.features import LENGTH, Vectors

_SIDE = 5
_TRAINING_STEPS = 1000
_CANDIDATES = 5

# The paper has no "unknown". These were set on the train split of WARD and of PKU-Reid; see docs/methods.md.
_LEAST_REACH, _MOST_REACH = 0.11, 0.22
_MOST_OF_RUNNER_UP = 0.8


class Map(NamedTuple):
    units: Vectors
    spacing: float
    """How much the person's looks vary: the median distance from a view to the nearest distinct one."""


def train_map(views: Vectors) -> Map:
    """A 5x5 hexagonal map, one row a unit. The same views give the same map."""
    som = MiniSom(_SIDE, _SIDE, LENGTH, topology="hexagonal", random_seed=0)
    som.random_weights_init(views)
    som.train(views, _TRAINING_STEPS, random_order=True)
    # Views that are close in order are often near copies from one walk.
    near_copies = np.triu(np.tri(len(views), k=len(views) // 4, dtype=bool), -(len(views) // 4))
    apart = np.where(near_copies, np.inf, _distances(views, views, _squares(views)))
    spacing = np.median(apart.min(axis=1)) if len(views) > 1 else 0
    return Map(np.asarray(som.get_weights(), np.float32).reshape(-1, LENGTH), float(spacing))


def _squares(rows: Vectors) -> Vectors:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _distances(these: Vectors, those: Vectors, those_squares: Vectors) -> Vectors:
    squared = _squares(these)[:, None] - 2 * these @ those.T + those_squares
    return np.asarray(np.sqrt(squared.clip(0)))


class Ensemble:
    def __init__(self, maps: Mapping[str, Map]) -> None:
        self._names = sorted(maps)
        self._units = np.array([maps[name].units for name in self._names], np.float32).reshape(-1, LENGTH)
        self._unit_squares = _squares(self._units)
        # The farthest that a match may be. Where people's own views lie far apart, so will a true match.
        spacing = np.median([each.spacing for each in maps.values()] or [0])
        self._reach = float(np.clip(spacing, _LEAST_REACH, _MOST_REACH))

    def identify(self, vector: Vectors) -> Identification:
        if not self._names:
            return Identification(None, ())
        to_units = _distances(vector[None], self._units, self._unit_squares)
        distances = to_units.reshape(len(self._names), -1).min(axis=1)
        best = np.argsort(distances, kind="stable")[:_CANDIDATES]
        runner_up = distances[best[1]] if len(best) > 1 else np.inf
        is_known = distances[best[0]] < min(self._reach, _MOST_OF_RUNNER_UP * runner_up)
        scores = 1 / (1 + (distances[best] / self._reach) ** 2)
        candidates = tuple(
            Candidate(self._names[i], score) for i, score in zip(best, scores.tolist(), strict=True)
        )
        return Identification(candidates[0].name if is_known else None, candidates)
