"""The default descriptor: a network finds five body parts, and describes each without its background."""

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

_MOST_VIEWS, _MOST_PROTOTYPES = 64, 16
_SIGNATURE_COMPONENTS = 48
# Whitened distances between means. One outfit's are about 5 on one camera and 8 on two; two people's are 12.
_SAME_OUTFIT, _OTHER_CLOTHES = 8, 11
# The whitened variance of one view about its mean.
_VIEW_VARIANCE = 80
# Fewer odd views than this, or than this share, are likelier mistakes than other clothes.
_LEAST_VIEWS, _LEAST_SHARE = 5, 0.2


class BodyPartsDescriptor:
    dimensions = PARTS * COMPONENTS
    max_views = _MOST_VIEWS
    prototype_counts = range(1, _MOST_PROTOTYPES + 1)

    def __init__(self, runtime: OnnxRuntime) -> None:
        self.made_by: tuple[str, int, str | None] = BODY_PARTS.name, BODY_PARTS.version, BODY_PARTS.digest
        self._runtime = runtime
        self._loading = threading.Lock()
        self._session: InferenceSession | None = None
        if self.is_ready:
            self._network()

    @property
    def is_ready(self) -> bool:
        return self._session is not None or BODY_PARTS.path.is_file()

    def _network(self) -> "InferenceSession":
        """A model that is fetched after the start needs no restart."""
        with self._loading:
            self._session = self._session or self._runtime.load(BODY_PARTS)
            return self._session

    def describe(self, crop: Rgb) -> Vectors:
        (parts,) = self._network().run(None, {"pixels": network_inputs(crop)})
        return np.asarray(parts.mean(axis=0).ravel())

    @staticmethod
    def embedding(vector: Vectors) -> Vectors:
        return unit((vector @ generic_whitening()).reshape(PARTS, -1)[:, :_SIGNATURE_COMPONENTS].ravel())

    @staticmethod
    def is_plausible(rows: Vectors) -> bool:
        return bool(whitened_lengths(rows).max() <= MAX_WHITENED_LENGTH)

    def learn(self, views: Vectors, outfits: Sequence[Outfit]) -> list[Outfit]:
        kept = list(outfits)
        for group in _split_by_clothes(unique_rows(views)):
            old = _matching_outfit(group, kept)
            sample = stable_sample(unique_rows(old.views, group) if old else group, _MOST_VIEWS)
            if old is None or not np.array_equal(sample, old.views):
                prototypes = _prototypes(unique_rows(old.views, group) if old else group)
                new = Outfit(*self.made_by, prototypes, sample, median_spacing(sample))
                kept = [*(outfit for outfit in kept if outfit is not old), new]
        return kept

    def rater(self, people: People) -> Scorer:
        return AdaptedScorer(people)


def _distance_between_means(these: Vectors, those: Vectors) -> float:
    """How far apart two sets of views lie, less what chance adds when they are few."""
    gap = (these.mean(axis=0) - those.mean(axis=0)) @ generic_whitening()
    return float(max(gap @ gap - _VIEW_VARIANCE * (1 / len(these) + 1 / len(those)), 0) ** 0.5)


def _matching_outfit(views: Vectors, outfits: Sequence[Outfit]) -> Outfit | None:
    """The outfit that already has one of the views, or else the most alike if it is alike enough."""
    given = {view.tobytes() for view in views}
    for outfit in outfits:
        if not given.isdisjoint(view.tobytes() for view in outfit.views):
            return outfit
    best = min(outfits, key=lambda outfit: _distance_between_means(views, outfit.views), default=None)
    return best if best and _distance_between_means(views, best.views) < _SAME_OUTFIT else None


def _split_by_clothes(views: Vectors) -> list[Vectors]:
    """One folder may show a person in several sets of clothes."""
    if len(views) >= 2 * _LEAST_VIEWS:
        whitened = views @ generic_whitening()
        centred = whitened - whitened.mean(axis=0)
        # Power iteration finds the direction in which the views differ most.
        along = centred @ centred[np.linalg.norm(centred, axis=1).argmax()]
        for _ in range(10):
            along = centred @ unit(along @ centred)
        sides = along * along[0] > 0
        first, second = views[sides], views[~sides]
        is_even = min(len(first), len(second)) >= max(_LEAST_VIEWS, _LEAST_SHARE * len(views))
        if is_even and _distance_between_means(first, second) > _OTHER_CLOTHES:
            return [first, second]
    return [views]


def _prototypes(views: Vectors) -> Vectors:
    """By k-means, started from stretches of the sequence so that the same views give the same result."""
    if len(views) <= _MOST_PROTOTYPES:
        return views
    stretches = (np.arange(len(views)) * _MOST_PROTOTYPES // len(views)).astype(np.int32)[:, None]
    rounds = cv2.TERM_CRITERIA_MAX_ITER, 10, 0
    return np.asarray(
        cv2.kmeans(views, _MOST_PROTOTYPES, stretches, rounds, 1, cv2.KMEANS_USE_INITIAL_LABELS)[2]
    )
