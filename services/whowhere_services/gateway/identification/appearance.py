"""Remembers what one track has looked like lately. This is personal data, and is kept in memory only."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere.images import Image
from whowhere_services.common.vectors import unit
from whowhere_services.gateway.identification.config import TrackAppearanceConfig

Embedding = NDArray[np.float32]
"""A unit vector, of shape (dimensions,), that describes a crop. The API calls it a signature."""


class ClearCrop(NamedTuple):
    """The pictures of a person in one frame that are good enough to be enrolled."""

    body: Image
    head: Image | None = None
    """This is None if somebody else's face could be in it."""


@dataclass
class _KeptCrop:
    crop: ClearCrop
    embedding: Embedding | None
    label: str = ""
    """The label that the track had after this crop, if any."""


class AppearanceHistory:
    """Keeps one track's recent embeddings, to tell new views from repeated ones, and its clear crops."""

    def __init__(self, config: TrackAppearanceConfig) -> None:
        self.mean: Embedding | None = None
        """A moving average of the track's embeddings, in which the last few count most."""
        self._config = config
        self._counted: deque[Embedding] = deque(maxlen=config.kept_embeddings)
        self._clear_crops: deque[_KeptCrop] = deque(maxlen=config.kept_crops)

    def add(self, embedding: Embedding | None, clear_crop: ClearCrop | None) -> float:
        """Note a crop's embedding, and return its novelty: 0 for a repeated view, and 1 for a new one.

        A `clear_crop` is kept, in case the track is confirmed. There is no embedding while the identity
        service lacks the network that makes them.
        """
        config = self._config
        if embedding is None:
            if clear_crop:
                self._clear_crops.append(_KeptCrop(clear_crop, None))
            return config.default_novelty
        similarity = max((float(embedding @ earlier) for earlier in self._counted), default=0.0)
        span = config.copy_similarity - config.new_view_similarity
        novelty = min(max((config.copy_similarity - similarity) / span, 0.0), 1.0)
        if novelty:
            self._counted.append(embedding)
            self.mean = embedding if self.mean is None else unit(2 * self.mean + embedding)
        if clear_crop and (novelty or not self._clear_crops):
            self._clear_crops.append(_KeptCrop(clear_crop, embedding))
        return novelty

    def reset_novelty(self) -> None:
        """Make every view count as new again, because the track may have passed to somebody else."""
        self._counted.clear()
        # A crop with no embedding could not be told from those of the next person.
        with_embedding = (each for each in self._clear_crops if each.embedding is not None)
        self._clear_crops = deque(with_embedding, self._config.kept_crops)

    def note_label(self, crop: ClearCrop, label: str) -> None:
        """Note the label that the track has after the crop that was added last."""
        if self._clear_crops and self._clear_crops[-1].crop is crop:
            self._clear_crops[-1].label = label

    def clear_crops(self, label: str) -> list[ClearCrop]:
        """Return the clear crops of the person who is on the track now, and none from before a swap.

        Those are the crops that look like the latest ones, or were taken under the track's present label.
        """
        return [
            each.crop
            for each in self._clear_crops
            if each.embedding is None
            or (label and each.label == label)
            or self.is_same_person(each.embedding, self.mean)
        ]

    def is_same_person(self, one: Embedding | None, other: Embedding | None) -> bool:
        """Say whether two embeddings both exist, and are similar enough to show one person."""
        return (
            one is not None and other is not None and bool(one @ other >= self._config.same_person_similarity)
        )
