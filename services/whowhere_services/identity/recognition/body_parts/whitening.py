"""Which differences between two crops matter: those that views of one person do not show."""

from functools import cache

import numpy as np

from whowhere_services.identity.models import WEIGHTS
from whowhere_services.identity.recognition.descriptor import Vectors

# The variance that every direction is taken to have at least.
_VARIANCE_FLOOR = 0.3
# Whitened, crops of people have lengths of 10 to 20, and harsh test patterns reach 35.
MAX_WHITENED_LENGTH = 60


@cache
def _generic_covariance() -> Vectors:
    """Of one person's views anywhere: other poses, light, cameras and backgrounds."""
    with np.load(WEIGHTS / "metric.npz") as shipped:
        nuisances = shipped["nuisances"].astype(np.float32)
    return np.asarray(
        nuisances.T @ nuisances + _VARIANCE_FLOOR * np.eye(nuisances.shape[1], dtype=np.float32)
    )


def _inverse_root(covariance: Vectors) -> Vectors:
    """Triangular, so a whitened vector's first components depend only on the first components given."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance.astype(float))).T, np.float32)


@cache
def generic_whitening() -> Vectors:
    """A matrix to multiply rows by. No gallery affects it."""
    return _inverse_root(_generic_covariance())


def gallery_whitening(deviations: Vectors, half_weight_views: int) -> Vectors:
    """Return the whitening matrix for one gallery, whose own covariance is added to the shipped one.

    `deviations` has shape (views, 640), and holds each view minus the mean of its outfit.
    """
    return _inverse_root(
        _generic_covariance() + deviations.T @ deviations / (len(deviations) + half_weight_views)
    )


def whitened_lengths(rows: Vectors) -> Vectors:
    """Return how far each row lies from the average person, by a measure that no gallery affects."""
    return np.asarray(np.linalg.norm(rows @ generic_whitening(), axis=-1))
