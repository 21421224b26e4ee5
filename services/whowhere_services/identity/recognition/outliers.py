"""Finds the crops of an enrolment that are unlike the others, such as those of somebody who walked past."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whowhere_services.identity.recognition.descriptor import Vectors, distances


@dataclass(frozen=True)
class OutlierConfig:
    """Says which crops are left out, by each one's whitened distance to its k-th nearest neighbour.

    k is the size of the smallest group that counts as an outfit, so a second outfit is no outlier. The two
    limits were set on the train splits of WARD and PKU-Reid, with `body-parts` and with OSNet. They leave out
    54 to 99 % of another person's crops, and under 1 % of a person's own.
    """

    min_group_views: int = 5
    """A group needs this many crops to count as an outfit, or half of all crops if that is less."""
    min_group_share: float = 0.2
    """A group also needs this share of the call's crops, from 0 to 0.5."""
    max_distance: float = 12
    """A crop within this distance is always kept. Lower leaves more crops out."""
    max_distance_ratio: float = 1.2
    """So is one within this many times the median distance, since a person's crops may all vary widely."""


def are_outliers(whitened: Vectors, config: OutlierConfig) -> NDArray[np.bool_]:
    """Say which of one person's whitened views, of shape (n, dimensions), are unlike the others."""
    count = len(whitened)
    group = max(min(config.min_group_views, count // 2), math.ceil(config.min_group_share * count), 2)
    if count <= group:
        return np.zeros(count, bool)
    # A view is its own nearest neighbour.
    reach = np.sort(distances(whitened, whitened), axis=1)[:, group - 1]
    return np.asarray(reach > max(config.max_distance, config.max_distance_ratio * float(np.median(reach))))
