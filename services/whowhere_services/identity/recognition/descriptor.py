"""Defines outfits, and the interfaces of the descriptors that make them and the scorers that match them.

A view is the vector that a descriptor gives for one crop.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from whowhere.images import Rgb

Vectors = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Outfit:
    """Holds what the gallery keeps of one person in one set of clothes. It never changes.

    Its vectors are as the descriptor gave them, before any whitening.
    """

    descriptor: str
    version: int
    weights_hash: str | None
    prototypes: Vectors
    """These cluster centres summarise the views. The shape is (prototypes, dimensions)."""
    views: Vectors
    """This bounded sample of the views is in their order of arrival. The shape is (views, dimensions)."""
    spacing: float
    """This says how much the views vary; see `median_spacing`."""
    is_summary: bool = False
    """If this is set, the outfit came from `summary`, and must not be stored."""

    def summary(self) -> "Outfit":
        """Return a copy that is a ninth of the size, for matching in a large gallery.

        Its only view is the mean, and its prototypes have half the precision.
        """
        if self.is_summary:
            return self
        return replace(
            self, prototypes=self.prototypes.astype(np.float16), views=self.mean[None], is_summary=True
        )

    @property
    def dimensions(self) -> int:
        return int(self.prototypes.shape[1])

    @cached_property
    def mean(self) -> Vectors:
        """Return the mean of the views, of shape (dimensions,)."""
        return np.asarray(self.views.mean(axis=0))

    @property
    def made_by(self) -> tuple[str, int, str | None]:
        """Return the descriptor's name, its version and the hash of its weights, which identify it."""
        return self.descriptor, self.version, self.weights_hash


People = Mapping[str, Sequence[Outfit]]
"""This maps each name to the person's outfits."""


class Scores(NamedTuple):
    """Holds a scorer's result for one crop. The arrays have shape (people,), in the order of its names."""

    scores: Vectors
    """Each lies from 0 to 1, and is 0.5 at the threshold for a name. It is not a probability."""
    log_ratios: Vectors
    """Each is the log-likelihood ratio ln(p(crop | person) / p(crop | stranger))."""
    is_known: bool
    """This is true if the crop gets the best person's name, and false if it is a stranger."""


class Scorer(Protocol):
    """Scores vectors of one descriptor against a fixed set of people."""

    @property
    def names(self) -> Sequence[str]: ...

    def score(self, vector: Vectors) -> Scores:
        """Score one crop's vector, of shape (dimensions,), against every person."""


class Descriptor(Protocol):
    """Turns crops into vectors, learns outfits from those vectors, and makes scorers for the outfits."""

    made_by: tuple[str, int, str | None]
    """Each outfit records this name, version and hash of the weights."""
    dimensions: int
    max_views: int
    prototype_counts: range
    """An outfit of this descriptor has one of these numbers of prototypes."""

    def describe(self, crop: Rgb) -> Vectors:
        """Return the crop's vector, of shape (dimensions,)."""

    def is_plausible(self, rows: Vectors) -> bool:
        """Say whether some crop could have given each of these vectors, of shape (n, dimensions)."""

    def learn(self, views: Vectors, outfits: Sequence[Outfit]) -> list[Outfit]:
        """Return a person's outfits after adding these views, of shape (n, dimensions).

        All of `outfits` are of this descriptor. An outfit that does not change is returned as the same
        object.
        """

    def scorer(self, people: People) -> Scorer:
        """Return a scorer for these people. Each has at least one outfit, and only of this descriptor."""


def squared_norms(rows: Vectors) -> Vectors:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def distances(these: Vectors, those: Vectors, those_squared_norms: Vectors | None = None) -> Vectors:
    """Return the Euclidean distances between rows of shapes (n, d) and (m, d), with shape (n, m)."""
    if those_squared_norms is None:
        those_squared_norms = squared_norms(those)
    squared = squared_norms(these)[:, None] - 2 * these @ those.T + those_squared_norms
    return np.asarray(np.sqrt(squared.clip(0)))


def neighbour_mask(count: int) -> NDArray[np.bool_]:
    """Return a (count, count) mask of the pairs of views within a quarter of the sequence of each other."""
    return np.triu(np.tri(count, k=count // 4, dtype=bool), -(count // 4))


def median_spacing(views: Vectors) -> float:
    """Return the median distance from a view to the nearest other one.

    Views that are close in order are skipped, since they are often near copies from one walk.
    """
    apart = np.where(neighbour_mask(len(views)), np.inf, distances(views, views))
    return float(np.median(apart.min(axis=1))) if len(views) > 1 else 0.0


def unique_rows(*parts: Vectors) -> Vectors:
    """Concatenate the rows without repeats, so that enrolling the same crops again changes nothing."""
    by_content = {row.tobytes(): row for row in np.concatenate(parts, dtype=np.float32)}
    return np.array(list(by_content.values()))


def stable_sample(views: Vectors, limit: int) -> Vectors:
    """Keep the `limit` views with the lowest checksums, in their order (bottom-k sampling).

    Old and new views have the same chance, and views that were dropped before cannot change the result.
    """
    checksums = [zlib.crc32(view.tobytes()) for view in views]
    return np.asarray(views[np.sort(np.argsort(checksums, kind="stable")[:limit])])
