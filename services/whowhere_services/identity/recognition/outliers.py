"""Finds the crops of an enrolment that are unlike the others, such as those of somebody who walked past.

Crops are clustered by single linkage, so an unusual view, such as a close-up, stays with its person as long
as a chain of similar crops leads to it. A cluster that is too small to be an outfit is left out.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whowhere_services.common.vectors import unit
from whowhere_services.identity.recognition.descriptor import Vectors, distances


@dataclass(frozen=True)
class OutlierConfig:
    """Says which crops are linked, and how large a cluster must be."""

    min_cluster_share: float = 0.2
    """A cluster is kept if it has this share of the call's crops, from 0 to 0.5, and at least two."""
    link_ratio: float = 1.5
    """Crops are linked if their cosine distance is below this many times the usual one. Higher keeps more.

    The usual distance is the median one to the k-th nearest crop, where k is the least size of a cluster.
    On the train splits of WARD and PKU-Reid, this leaves out 84 to 97 % of another person's crops, and up to
    0.3 % of a person's own (1.6 % with OSNet). The classroom's test recordings informed the method: simpler
    rules left out close-ups there that were needed to name people nearby.
    """
    link_distance: float = 11
    """Crops within this whitened distance are linked too, since near copies make the usual distance tiny.

    In WARD's train split, about 99 % of a person's crops have their k-th nearest within this distance.
    """


def are_outliers(whitened: Vectors, config: OutlierConfig) -> NDArray[np.bool_]:
    """Say which of one person's whitened views, of shape (n, dimensions), are unlike the others."""
    count = len(whitened)
    least = max(math.ceil(config.min_cluster_share * count), 2)
    if count <= least:
        return np.zeros(count, bool)
    cosine_distances = 1 - unit(whitened) @ unit(whitened).T
    # A view is its own nearest neighbour.
    usual = np.median(np.sort(cosine_distances, axis=1)[:, least - 1])
    is_linked = cosine_distances <= config.link_ratio * usual
    is_linked |= distances(whitened, whitened) <= config.link_distance
    return _cluster_sizes(is_linked) < least


def _cluster_sizes(is_linked: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return the size of each node's connected component, in a graph given as an (n, n) matrix."""
    sizes = np.zeros(len(is_linked), np.int64)
    while not sizes.all():
        members = newest = np.arange(len(sizes)) == sizes.argmin()
        while newest.any():
            newest = is_linked[newest].any(axis=0) & ~members
            members = members | newest
        sizes[members] = members.sum()
    return sizes
