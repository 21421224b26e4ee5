"""Remembers what one track has looked like lately. This is personal data, and is kept in memory only."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere.images import Image
from whowhere_services.common.vectors import unit
from whowhere_services.gateway.identification.config import AppearanceConfig

Embedding = NDArray[np.float32]
"""A unit vector, of shape (dimensions,), that describes a crop. The API calls it a signature."""


class ClearCrop(NamedTuple):
    """The pictures of a person in one frame that are good enough to be enrolled."""

    body: Image
    head: Image | None = None
    """This is None if somebody else's face could be in it."""


class AppearanceHistory:
    """Keeps one track's recent embeddings, to tell new views from repeated ones, and its clear crops."""

    def __init__(self, config: AppearanceConfig) -> None:
        self.mean: Embedding | None = None
        """A moving average of the track's embeddings, in which the last few count most."""
        self._config = config
        self._counted: deque[Embedding] = deque(maxlen=config.kept_embeddings)
        self._clear_crops: deque[tuple[ClearCrop, Embedding | None]] = deque(maxlen=config.kept_crops)

    def add(self, embedding: Embedding | None, clear_crop: ClearCrop | None) -> float:
        """Note a crop's embedding, and return its novelty: 0 for a repeated view, and 1 for a new one.

        A `clear_crop` is kept, in case the track is confirmed. There is no embedding while the identity
        service lacks the network that makes them.
        """
        config = self._config
        if embedding is None:
            if clear_crop:
                self._clear_crops.append((clear_crop, None))
            return config.default_novelty
        similarity = max((float(embedding @ earlier) for earlier in self._counted), default=0.0)
        span = config.copy_similarity - config.new_view_similarity
        novelty = min(max((config.copy_similarity - similarity) / span, 0.0), 1.0)
        if novelty:
            self._counted.append(embedding)
            self.mean = embedding if self.mean is None else unit(2 * self.mean + embedding)
        if clear_crop and (novelty or not self._clear_crops):
            self._clear_crops.append((clear_crop, embedding))
        return novelty

    def reset_novelty(self) -> None:
        """Make every view count as new again, because the track may have passed to somebody else."""
        self._counted.clear()
        # A crop with no embedding could not be told from those of the next person.
        with_embedding = (each for each in self._clear_crops if each[1] is not None)
        self._clear_crops = deque(with_embedding, self._config.kept_crops)

    def clear_crops(self) -> list[ClearCrop]:
        """Return the clear crops of the person who is on the track now, and none from before a swap."""
        return [
            crop
            for crop, embedding in self._clear_crops
            if embedding is None or self.is_same_person(embedding, self.mean)
        ]

    def is_same_person(self, one: Embedding | None, other: Embedding | None) -> bool:
        """Say whether two embeddings both exist, and are similar enough to show one person."""
        return (
            one is not None and other is not None and bool(one @ other >= self._config.same_person_similarity)
        )
