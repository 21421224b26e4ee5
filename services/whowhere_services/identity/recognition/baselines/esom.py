"""Implements Cielniak and Duckett's ensemble of self-organising maps (ESOM), one for each person."""

from collections.abc import Sequence

import numpy as np
from minisom import MiniSom

from whowhere_services.identity.recognition.baselines.hsv_moments import LENGTH
from whowhere_services.identity.recognition.descriptor import Vectors, distances, squared_norms

_SIDE = 5
UNITS = _SIDE**2
_TRAINING_STEPS = 1000


def train_map(views: Vectors, seed: int = 0) -> Vectors:
    """Train a 5x5 hexagonal map, and return its units with shape (25, 18). Equal views give equal maps."""
    som = MiniSom(_SIDE, _SIDE, LENGTH, topology="hexagonal", random_seed=seed)
    som.random_weights_init(views)
    som.train(views, _TRAINING_STEPS, random_order=True)
    return np.asarray(som.get_weights(), np.float32).reshape(-1, LENGTH)


class Ensemble:
    """Finds each person's nearest unit, for all people at once."""

    def __init__(self, units: Sequence[Vectors]) -> None:
        """`units` holds, for each person, the units of their maps."""
        self._units = np.concatenate(units)
        self._squared_norms = squared_norms(self._units)
        self._starts = np.cumsum([0, *map(len, units[:-1])])

    def distances(self, vectors: Vectors) -> Vectors:
        """Return the distances to each person's nearest unit, with shape (vectors, people)."""
        return np.minimum.reduceat(distances(vectors, self._units, self._squared_norms), self._starts, axis=1)
