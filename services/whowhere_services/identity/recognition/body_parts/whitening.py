"""Provides the metric in which vectors are compared (within-class covariance normalisation).

Whitening by the covariance of one person's views shrinks the directions in which pose, light and background
move a vector. A Euclidean distance after whitening is a Mahalanobis distance before it.
"""

from functools import cache

import numpy as np

from whowhere_services.identity.models import WEIGHTS
from whowhere_services.identity.recognition.descriptor import Vectors

# This variance is added in every direction. It is part of the shipped metric and no tuning value, since every
# whitened distance in the configuration is measured with it.
_VARIANCE_FLOOR = 0.3
# No crop gives a longer whitened vector. Crops of people give 10 to 20, and harsh test patterns reach 35.
MAX_WHITENED_LENGTH = 60


@cache
def _generic_covariance() -> Vectors:
    """Return the shipped covariance of one person's views over poses, light, cameras and backgrounds."""
    with np.load(WEIGHTS / "metric.npz") as shipped:
        nuisances = shipped["nuisances"].astype(np.float32)
    return np.asarray(
        nuisances.T @ nuisances + _VARIANCE_FLOOR * np.eye(nuisances.shape[1], dtype=np.float32)
    )


def _inverse_root(covariance: Vectors) -> Vectors:
    """Return the matrix W with W' C W = I, from the Cholesky factor of the covariance C.

    W is upper triangular, so a whitened vector's first components depend only on the input's first
    components.
    """
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance.astype(float))).T, np.float32)


@cache
def generic_whitening() -> Vectors:
    """Return the whitening matrix that no gallery affects. Its shape is (640, 640); use it as `rows @ W`."""
    return _inverse_root(_generic_covariance())


def gallery_whitening(deviations: Vectors, half_weight_views: int) -> Vectors:
    """Return the whitening matrix for one gallery, whose own covariance is added to the shipped one.

    `deviations` has shape (views, 640), and holds each view minus the mean of its outfit.
    """
    return _inverse_root(
        _generic_covariance() + deviations.T @ deviations / (len(deviations) + half_weight_views)
    )


def whitened_lengths(rows: Vectors) -> Vectors:
    """Return the distance of each row from the average person, after the generic whitening."""
    return np.asarray(np.linalg.norm(rows @ generic_whitening(), axis=-1))
