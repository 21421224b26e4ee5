"""What the gallery keeps of a person in one set of clothes, and the interface of the code that makes it."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from whowhere.images import Rgb

Vectors = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Outfit:
    """Its vectors are as the descriptor gave them, before any learned metric. It never changes."""

    descriptor: str
    version: int
    weights_hash: str | None
    prototypes: Vectors
    views: Vectors
    """A bounded sample of the views that made the prototypes, in the order in which they came."""
    spacing: float
    """How much the looks vary: the median distance from a view to the nearest distinct one."""

    @property
    def dimensions(self) -> int:
        return int(self.prototypes.shape[1])

    @cached_property
    def mean(self) -> Vectors:
        return np.asarray(self.views.mean(axis=0))

    @property
    def made_by(self) -> tuple[str, int, str | None]:
        return self.descriptor, self.version, self.weights_hash


People = Mapping[str, Sequence[Outfit]]


class Scores(NamedTuple):
    """Of one crop, for each of a rater's names."""

    scores: Vectors
    log_ratios: Vectors
    is_known: bool
    """Whether the best score earns a name."""


class Scorer(Protocol):
    @property
    def names(self) -> Sequence[str]: ...

    def rate(self, vector: Vectors) -> Scores: ...


class Descriptor(Protocol):
    """One way to turn crops into vectors, with the ways to learn and to match those."""

    made_by: tuple[str, int, str | None]
    dimensions: int
    max_views: int
    prototype_counts: range

    def describe(self, crop: Rgb) -> Vectors | None:
        """Return a vector of shape (dimensions,), or None to abstain, if the crop shows nothing to go by."""

    def is_plausible(self, rows: Vectors) -> bool:
        """Say whether some crop could have given each of these vectors."""

    def learn(self, views: Vectors, outfits: Sequence[Outfit]) -> list[Outfit]:
        """All of `outfits` are of this descriptor. One that does not change is given back itself."""

    def rater(self, people: People) -> Scorer:
        """Everybody has at least one outfit, and only outfits of this descriptor."""


def squared_norms(rows: Vectors) -> Vectors:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def distances(these: Vectors, those: Vectors, those_squared_norms: Vectors | None = None) -> Vectors:
    known = squared_norms(those) if those_squared_norms is None else those_squared_norms
    return np.asarray(np.sqrt((squared_norms(these)[:, None] - 2 * these @ those.T + known).clip(0)))


def neighbour_mask(count: int) -> NDArray[np.bool_]:
    """Views that are close in order are often near copies from one walk."""
    return np.triu(np.tri(count, k=count // 4, dtype=bool), -(count // 4))


def median_spacing(views: Vectors) -> float:
    apart = np.where(neighbour_mask(len(views)), np.inf, distances(views, views))
    return float(np.median(apart.min(axis=1))) if len(views) > 1 else 0.0


def unique_rows(*parts: Vectors) -> Vectors:
    """Equal views count once, so a repeated call changes nothing."""
    return np.array(list({row.tobytes(): row for row in np.concatenate(parts, dtype=np.float32)}.values()))


def stable_sample(views: Vectors, most: int) -> Vectors:
    """Keep the views with the lowest checksums, in their order.

    Old and new views have the same chance, and views that were dropped before cannot change the result.
    """
    checksums = [zlib.crc32(view.tobytes()) for view in views]
    return np.asarray(views[np.sort(np.argsort(checksums, kind="stable")[:most])])
