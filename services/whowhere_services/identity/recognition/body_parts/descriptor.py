"""Describes a crop with a network that finds five body parts, and learns outfits from such vectors."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import cv2
import numpy as np

from whowhere.images import Rgb
from whowhere_services.common.vectors import unit
from whowhere_services.identity.models import BODY_PARTS
from whowhere_services.identity.recognition.body_parts.preprocessing import COMPONENTS, PARTS, network_inputs
from whowhere_services.identity.recognition.body_parts.scorer import AdaptedScorer
from whowhere_services.identity.recognition.body_parts.whitening import (
    MAX_WHITENED_LENGTH,
    generic_whitening,
    whitened_lengths,
)
from whowhere_services.identity.recognition.config import OutfitConfig, RecognitionConfig
from whowhere_services.identity.recognition.descriptor import (
    Outfit,
    People,
    Scorer,
    Vectors,
    median_spacing,
    stable_sample,
    unique_rows,
)
from whowhere_services.runtime.models.registry import OnnxRuntime

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# An embedding keeps this many principal components of each body part.
_EMBEDDING_COMPONENTS = 48
_POWER_ITERATIONS = 10
_KMEANS_ITERATIONS = 10


class BodyPartsDescriptor:
    """Implements the default `Descriptor`. A vector has 128 principal components for each of 5 body parts."""

    dimensions = PARTS * COMPONENTS

    def __init__(self, runtime: OnnxRuntime, config: RecognitionConfig) -> None:
        self._config = config
        self.max_views = config.outfits.max_views
        self.prototype_counts = range(1, config.outfits.max_prototypes + 1)
        self.made_by: tuple[str, int, str | None] = BODY_PARTS.name, BODY_PARTS.version, BODY_PARTS.digest
        self._runtime = runtime
        self._loading = threading.Lock()
        self._session: InferenceSession | None = None
        if self.is_ready:
            self._network()

    @property
    def is_ready(self) -> bool:
        """Say whether the network is loaded, or its file is there to load."""
        return self._session is not None or BODY_PARTS.path.is_file()

    def _network(self) -> "InferenceSession":
        """Load the network on first need, so that a model that is fetched later needs no restart."""
        with self._loading:
            self._session = self._session or self._runtime.load(BODY_PARTS)
            return self._session

    def describe(self, crop: Rgb) -> Vectors:
        """Return the crop's vector, of shape (640,), as the mean over its two network inputs."""
        (parts,) = self._network().run(None, {"pixels": network_inputs(crop)})
        return np.asarray(parts.mean(axis=0).ravel())

    @staticmethod
    def embedding(vector: Vectors) -> Vectors:
        """Reduce a vector to a unit vector of shape (240,) that no gallery affects.

        The API calls this a signature. The gateway uses it to compare crops with each other.
        """
        by_part = (vector @ generic_whitening()).reshape(PARTS, -1)
        return unit(by_part[:, :_EMBEDDING_COMPONENTS].ravel())

    @staticmethod
    def is_plausible(rows: Vectors) -> bool:
        return bool(whitened_lengths(rows).max() <= MAX_WHITENED_LENGTH)

    def learn(self, views: Vectors, outfits: Sequence[Outfit]) -> list[Outfit]:
        """Add the views to the outfits that they resemble, and start an outfit for any other clothes."""
        config, kept = self._config.outfits, list(outfits)
        for group in _split_by_clothes(unique_rows(views), config):
            old = _matching_outfit(group, kept, config)
            all_views = unique_rows(old.views, group) if old else group
            sample = stable_sample(all_views, config.max_views)
            if old is None or not np.array_equal(sample, old.views):
                prototypes = _prototypes(all_views, config.max_prototypes)
                new = Outfit(*self.made_by, prototypes, sample, median_spacing(sample))
                kept = [*(outfit for outfit in kept if outfit is not old), new]
        return kept

    def scorer(self, people: People) -> Scorer:
        return AdaptedScorer(people, self._config.scorer, self._config.stranger_rule)


def _distance_between_means(these: Vectors, those: Vectors, config: OutfitConfig) -> float:
    """Return the whitened distance between two means, corrected for the noise of small samples."""
    difference = (these.mean(axis=0) - those.mean(axis=0)) @ generic_whitening()
    sampling_variance = config.view_variance * (1 / len(these) + 1 / len(those))
    return float(max(difference @ difference - sampling_variance, 0) ** 0.5)


def _matching_outfit(views: Vectors, outfits: Sequence[Outfit], config: OutfitConfig) -> Outfit | None:
    """Return the outfit that already has one of the views, or else the nearest one if it is near enough."""
    given = {view.tobytes() for view in views}
    for outfit in outfits:
        if not given.isdisjoint(view.tobytes() for view in outfit.views):
            return outfit

    def distance_to(outfit: Outfit) -> float:
        return _distance_between_means(views, outfit.views, config)

    nearest = min(outfits, key=distance_to, default=None)
    return nearest if nearest and distance_to(nearest) < config.same_outfit_distance else None


def _split_by_clothes(views: Vectors, config: OutfitConfig) -> list[Vectors]:
    """Split the views along their first principal component, if they show two sets of clothes."""
    if len(views) < 2 * config.min_split_views:
        return [views]
    whitened = views @ generic_whitening()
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
    are_different = _distance_between_means(first, second, config) > config.other_clothes_distance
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
