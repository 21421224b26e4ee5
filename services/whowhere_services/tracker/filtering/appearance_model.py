"""Remembers what each confirmed track looks like, so that association can tell near people apart.

The tracker on the floor and the tracker in pixels both use it. The embeddings are personal data: they stay in
memory, and go when their track does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whowhere.geometry import Floats
from whowhere.results.identifications import Signature
from whowhere_services.common.pose2d import Indices
from whowhere_services.common.vectors import unit
from whowhere_services.tracker.config.camera import AppearanceConfig


class _Appearance(NamedTuple):
    mean: Signature
    samples: int


class AppearanceModel:
    """Keeps a running mean of the embeddings of each track, by the track's number."""

    def __init__(self, config: AppearanceConfig) -> None:
        self._config = config
        self._by_number: dict[int, _Appearance] = {}

    def similarities(self, numbers: Indices, embeddings: Sequence[Signature | None]) -> Floats:
        """Return the dot products of the tracks' and detections' embeddings, of shape (tracks, detections).

        A pair of which either has no embedding gets the neutral similarity.
        """
        similarities = np.full((len(numbers), len(embeddings)), self._config.neutral_similarity)
        described = [(column, each) for column, each in enumerate(embeddings) if each is not None]
        for row, number in enumerate(numbers.tolist() if described else ()):
            for column, embedding in described:
                if (known := self._comparable(number, embedding)) is not None:
                    similarities[row, column] = known.mean @ embedding
        return similarities

    def log_ratios(self, similarities: Floats) -> Floats:
        """Convert similarities to ln p(embedding | this track) - ln p(embedding | anybody)."""
        config = self._config
        ratios = config.log_ratio_slope * (similarities - config.neutral_similarity)
        return np.clip(ratios, -config.max_log_ratio, config.max_log_ratio)

    def update(self, matches: Sequence[int], embeddings: Sequence[Signature | None]) -> None:
        """Learn from detections. `matches` has the number of the track that took each, or 0."""
        for number, embedding in zip(matches, embeddings, strict=True):
            if number and embedding is not None:
                mean, samples = self._comparable(number, embedding) or _Appearance(embedding, 0)
                rate = max(1 / (samples + 1), self._config.learning_rate)
                self._by_number[number] = _Appearance(unit(mean + rate * (embedding - mean)), samples + 1)

    def keep_only(self, numbers: Indices) -> None:
        """Forget the appearance of every track that has ended."""
        if self._by_number:
            for ended in self._by_number.keys() - numbers.tolist():
                del self._by_number[ended]

    def _comparable(self, number: int, embedding: Signature) -> _Appearance | None:
        """Return a track's appearance, unless it has none, or another descriptor made it."""
        known = self._by_number.get(number)
        return known if known and known.mean.shape == embedding.shape else None
