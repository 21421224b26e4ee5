"""Normalises appearance vectors, which the identity service makes and the gateway compares."""

import numpy as np
from numpy.typing import NDArray


def unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scale each vector of an array of shape (..., dimensions) to length 1. A zero vector stays zero."""
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-9))
