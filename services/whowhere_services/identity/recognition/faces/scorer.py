"""Compares a face with the enrolled faces."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whowhere.results.identifications import Face
from whowhere_services.identity.recognition.descriptor import People, Vectors
from whowhere_services.identity.recognition.faces.config import FaceConfig
from whowhere_services.identity.recognition.faces.descriptor import FaceDescriptor, FaceView


@dataclass(frozen=True)
class FaceEvidence:
    """Holds what one face says. Each array has shape (people with a face,), in the order of `indices`."""

    face: Face
    best: list[str]
    """These are the most similar people, best first."""
    indices: dict[str, int]
    scores: Vectors
    """Each lies from 0 to 1, and is 0.5 at the threshold for a name."""
    log_ratios: Vectors
    is_ruled_out: NDArray[np.bool_]

    def score_of(self, name: str) -> float:
        return float(self.scores[self.indices[name]]) if name in self.indices else 0.0

    def log_ratio_of(self, name: str) -> float:
        return float(self.log_ratios[self.indices[name]]) if name in self.indices else 0.0

    def rules_out(self, name: str) -> bool:
        """Say whether the face is clear, and is not this person's enrolled face."""
        return name in self.indices and bool(self.is_ruled_out[self.indices[name]])

    def best_of_the_rest(self, listed: Iterable[str]) -> float:
        """Return the highest log-likelihood ratio of anybody else, or a low one if there is nobody."""
        rest = np.delete(self.log_ratios, [self.indices[name] for name in listed if name in self.indices])
        return float(rest.max(initial=self.log_ratios.min(initial=0)))


class FaceScorer:
    """Scores faces against a fixed set of people. A person's similarity is that of their nearest view."""

    def __init__(self, people: People, config: FaceConfig) -> None:
        self._config = config
        views = {
            name: np.concatenate(own)
            for name, outfits in people.items()
            if (own := [each.views for each in outfits if each.made_by == FaceDescriptor.made_by])
        }
        self._names = sorted(views)
        self.indices = {name: index for index, name in enumerate(self._names)}
        nothing = np.empty((0, FaceDescriptor.dimensions), np.float32)
        self._views = np.concatenate([nothing, *(views[name] for name in self._names)])
        self._first_views = np.cumsum([0, *(len(views[name]) for name in self._names)])[:-1]
        crowding = math.log(max(len(self._views) / config.small_gallery_views, 1))
        self._threshold = config.name_similarity + crowding / config.log_ratio_per_similarity

    def score(self, view: FaceView, count: int) -> FaceEvidence:
        """Score one face. The evidence names the `count` most similar people."""
        config = self._config
        similarities = np.maximum.reduceat(self._views @ view.vector, self._first_views)
        # Only the best few are sorted, since sorting a large gallery takes longer than scoring it.
        needed = min(max(count, 2), len(similarities))
        nearest = np.argpartition(-similarities, needed - 1)[:needed].tolist()
        order = sorted(nearest, key=lambda index: (-similarities[index], index))
        first, second, *_ = *similarities[order], -1, -1
        is_named = first > self._threshold and first - second > config.min_lead
        is_clear = view.weight >= config.clear_weight
        log_ratios = config.log_ratio_per_similarity * (similarities - config.even_similarity)
        return FaceEvidence(
            Face(view.weight, is_clear, self._names[order[0]] if is_named else None),
            [self._names[index] for index in order[:count]],
            self.indices,
            # With a quarter of the slope, good matches do not all round to 1.
            1 / (1 + np.exp(-config.log_ratio_per_similarity / 4 * (similarities - self._threshold))),
            view.weight * log_ratios.clip(*config.log_ratio_limits),
            is_clear & (similarities < config.other_face_similarity),
        )
