"""Defines the base class of the descriptors that run a network, which learns outfits from their vectors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import cv2
import numpy as np

from whowhere.images import Rgb
from whowhere_services.common.vectors import unit
from whowhere_services.identity.recognition.adapted_scorer import AdaptedScorer, SampledGallery
from whowhere_services.identity.recognition.config import RecognitionConfig
from whowhere_services.identity.recognition.descriptor import (
    Outfit,
    People,
    Scorer,
    Vectors,
    median_spacing,
    stable_sample,
    unique_rows,
)
from whowhere_services.identity.recognition.metric import MAX_WHITENED_LENGTH, Metric
from whowhere_services.identity.recognition.stranger_rule import Threshold

_POWER_ITERATIONS = 10
_KMEANS_ITERATIONS = 10


class NetworkDescriptor(ABC):
    """Implements `Descriptor`, given a network, its metric, and a way to set a gallery's threshold."""

    made_by: tuple[str, int, str | None]
    dimensions: int

    def __init__(self, config: RecognitionConfig) -> None:
        self._config = config
        self.max_views = config.outfits.max_views
        self.prototype_counts = range(1, config.outfits.max_prototypes + 1)

    @abstractmethod
    def describe(self, crop: Rgb) -> Vectors:
        """Return the crop's vector, of shape (dimensions,)."""

    @property
    @abstractmethod
    def metric(self) -> Metric:
        """Return the metric in which this descriptor's vectors are compared."""

    @abstractmethod
    def threshold(self, gallery: SampledGallery) -> Threshold:
        """Return the similarity that about 3 % of strangers reach in this gallery."""

    def is_plausible(self, rows: Vectors) -> bool:
        return bool(self.metric.lengths(rows).max() <= MAX_WHITENED_LENGTH)

    def learn(self, views: Vectors, outfits: Sequence[Outfit]) -> list[Outfit]:
        """Add the views to the outfits that they resemble, and start an outfit for any other clothes."""
        config, kept = self._config.outfits, list(outfits)
        for group in self._split_by_clothes(unique_rows(views)):
            old = self._matching_outfit(group, kept)
            all_views = unique_rows(old.views, group) if old else group
            sample = stable_sample(all_views, config.max_views)
            if old is None or not np.array_equal(sample, old.views):
                prototypes = _prototypes(all_views, config.max_prototypes)
                new = Outfit(*self.made_by, prototypes, sample, median_spacing(sample))
                kept = [*(outfit for outfit in kept if outfit is not old), new]
        return kept

    def scorer(self, people: People) -> Scorer:
        return AdaptedScorer(people, self.metric, self.threshold, self._config)

    def _distance_between_means(self, these: Vectors, those: Vectors) -> float:
        """Return the whitened distance between two means, corrected for the noise of small samples."""
        difference = (these.mean(axis=0) - those.mean(axis=0)) @ self.metric.whitening
        sampling_variance = self._config.outfits.view_variance * (1 / len(these) + 1 / len(those))
        return float(max(difference @ difference - sampling_variance, 0) ** 0.5)

    def _matching_outfit(self, views: Vectors, outfits: Sequence[Outfit]) -> Outfit | None:
        """Return the outfit that has one of the views, or else the nearest one if it is near enough."""
        given = {view.tobytes() for view in views}
        for outfit in outfits:
            if not given.isdisjoint(view.tobytes() for view in outfit.views):
                return outfit

        def distance_to(outfit: Outfit) -> float:
            return self._distance_between_means(views, outfit.views)

        nearest = min(outfits, key=distance_to, default=None)
        return (
            nearest if nearest and distance_to(nearest) < self._config.outfits.same_outfit_distance else None
        )

    def _split_by_clothes(self, views: Vectors) -> list[Vectors]:
        """Split the views along their first principal component, if they show two sets of clothes."""
        config = self._config.outfits
        if len(views) < 2 * config.min_split_views:
            return [views]
        whitened = views @ self.metric.whitening
        centred = whitened - whitened.mean(axis=0)
        # Power iteration finds the first principal component. It starts from the farthest view.
        projections = centred @ centred[np.linalg.norm(centred, axis=1).argmax()]
        for _ in range(_POWER_ITERATIONS):
            projections = centred @ unit(projections @ centred)
        is_with_first_view = projections * projections[0] > 0
        first, second = views[is_with_first_view], views[~is_with_first_view]
        needed = max(config.min_split_views, config.min_split_share * len(views))
        if min(len(first), len(second)) < needed:
            return [views]
        are_different = self._distance_between_means(first, second) > config.other_clothes_distance
        return [first, second] if are_different else [views]


def _prototypes(views: Vectors, count: int) -> Vectors:
    """Return up to `count` k-means centres of the views."""
    if len(views) <= count:
        return views
    # The first clusters are runs of consecutive views, so that the same views always give the same result.
    first_labels = (np.arange(len(views)) * count // len(views)).astype(np.int32)[:, None]
    criteria = cv2.TERM_CRITERIA_MAX_ITER, _KMEANS_ITERATIONS, 0
    _, _, centres = cv2.kmeans(views, count, first_labels, criteria, 1, cv2.KMEANS_USE_INITIAL_LABELS)
    return np.asarray(centres)
