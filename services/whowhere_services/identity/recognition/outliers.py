"""Finds the crops of an enrolment that are unlike the others, such as those of somebody who walked past."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whowhere_services.identity.recognition.descriptor import Vectors


@dataclass(frozen=True)
class OutlierConfig:
    """Says which crops are left out. A similarity is the cosine between two embeddings of `body-parts`.

    A crop's *support* is its similarity to the least similar member of the smallest group that counts as an
    outfit, made of its nearest neighbours. The two limits on it were set on the train splits of WARD and
    PKU-Reid. They leave out 95 and 67 % of another person's crops, and up to 0.2 and 1 % of a person's own.
    """

    min_group_views: int = 5
    """A group needs this many crops to count as an outfit, or half of all crops if that is less."""
    min_group_share: float = 0.2
    """A group also needs this share of the call's crops, from 0 to 0.5."""
    min_support: float = 0.5
    """A crop with this much support is always kept. Higher leaves more crops out."""
    max_support_gap: float = 0.2
    """So is a crop whose support is within this of the median, since a person's crops may all vary."""


def are_outliers(embeddings: Vectors, config: OutlierConfig) -> NDArray[np.bool_]:
    """Say which of one person's crops are unlike the others. `embeddings` is (n, d), of unit vectors."""
    count = len(embeddings)
    group = max(min(config.min_group_views, count // 2), math.ceil(config.min_group_share * count), 2)
    if count <= group:
        return np.zeros(count, bool)
    # A crop is its own nearest neighbour.
    support = np.sort(embeddings @ embeddings.T, axis=1)[:, -group]
    return np.asarray(support < min(config.min_support, np.median(support) - config.max_support_gap))
