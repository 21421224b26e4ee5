"""Provides the metric in which a network's vectors are compared (within-class covariance normalisation).

Whitening by the covariance of one person's views shrinks the directions in which pose, light and background
move a vector. A Euclidean distance after whitening is a Mahalanobis distance before it. Every descriptor
scales its vectors so that those of people have a whitened length of 10 to 20.
"""

from functools import cached_property

import numpy as np

from whowhere.geometry import Floats
from whowhere_services.identity.recognition.descriptor import Vectors

# No crop gives a longer whitened vector. Harsh test patterns reach 35.
MAX_WHITENED_LENGTH = 60
_MAX_BLOCK_ROWS = 64


def inverse_root(covariance: Vectors) -> Vectors:
    """Return the matrix W with W' C W = I, from the Cholesky factor of the covariance C.

    W is upper triangular, so a whitened vector's first components depend only on the input's first
    components.
    """
    return np.asarray(_triangular_inverse(np.linalg.cholesky(covariance.astype(float))).T, np.float32)


def _triangular_inverse(lower: Floats) -> Floats:
    """Invert a lower triangular matrix by blocks. It takes a quarter of the time of a general inverse."""
    if len(lower) <= _MAX_BLOCK_ROWS:
        return np.asarray(np.linalg.inv(lower))
    half, inverse = len(lower) // 2, np.zeros_like(lower)
    first = inverse[:half, :half] = _triangular_inverse(lower[:half, :half])
    second = inverse[half:, half:] = _triangular_inverse(lower[half:, half:])
    inverse[half:, :half] = -second @ lower[half:, :half] @ first
    return inverse


class Metric:
    """Holds the covariance of any one person's views over poses, light, cameras and backgrounds."""

    def __init__(self, covariance: Vectors) -> None:
        self._covariance = covariance

    @classmethod
    def euclidean(cls, dimensions: int) -> "Metric":
        """Return the metric for vectors that need no whitening."""
        return cls(np.eye(dimensions, dtype=np.float32))

    @cached_property
    def whitening(self) -> Vectors:
        """Return the whitening matrix that no gallery affects. Use it as `rows @ W`."""
        return inverse_root(self._covariance)

    def gallery_whitening(self, deviations: Vectors, half_weight_views: int) -> Vectors:
        """Return the whitening matrix for one gallery, whose own covariance is added to the general one.

        `deviations` has shape (views, dimensions), and holds each view minus the mean of its outfit.
        """
        return inverse_root(
            self._covariance + deviations.T @ deviations / (len(deviations) + half_weight_views)
        )

    def lengths(self, rows: Vectors) -> Vectors:
        """Return the distance of each row from the average person, after whitening."""
        return np.asarray(np.linalg.norm(rows @ self.whitening, axis=-1))
