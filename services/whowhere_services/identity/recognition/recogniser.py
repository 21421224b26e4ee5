"""Provides the entry point of recognition, which learns outfits from crops and makes matchers for them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from whowhere.errors import InvalidInputError, LimitError
from whowhere.images import Rgb
from whowhere_services.identity.recognition.baselines.cielniak import HsvMomentsDescriptor
from whowhere_services.identity.recognition.baselines.classifiers import PaperMethod
from whowhere_services.identity.recognition.body_parts.descriptor import BodyPartsDescriptor
from whowhere_services.identity.recognition.config import DEFAULT_CONFIG, RecognitionConfig
from whowhere_services.identity.recognition.descriptor import Descriptor, Outfit, People, Vectors
from whowhere_services.identity.recognition.faces.descriptor import FaceDescriptor
from whowhere_services.identity.recognition.faces.matcher import PersonMatcher
from whowhere_services.identity.recognition.matcher import Matcher
from whowhere_services.identity.recognition.network_descriptor import NetworkDescriptor
from whowhere_services.identity.recognition.outliers import are_outliers
from whowhere_services.identity.recognition.user_network import UserNetworkDescriptor
from whowhere_services.runtime.models.registry import OnnxRuntime

Method = Literal[PaperMethod, "body-parts"]
DEFAULT_METHOD: Method = "body-parts"

# No descriptor gives a value beyond this, and squares of larger ones could overflow.
_MAX_VALUE = 100


class TooManyOutfitsError(LimitError):
    """A person would have more outfits than the gallery allows. None is ever dropped to make room."""


def _learned(
    descriptor: Descriptor | FaceDescriptor, views: Vectors, outfits: Sequence[Outfit]
) -> list[Outfit]:
    own = [outfit for outfit in outfits if outfit.made_by == descriptor.made_by]
    return [each for each in outfits if each not in own] + descriptor.learn(views, own)


class Recogniser:
    """Learns, merges and checks outfits, and prepares galleries for matching.

    Several threads may use it. A person's outfits are always in order of age, with the oldest first.
    """

    def __init__(
        self,
        method: Method = DEFAULT_METHOD,
        runtime: OnnxRuntime | None = None,
        config: RecognitionConfig = DEFAULT_CONFIG,
        network: Path | None = None,
    ) -> None:
        """`network` is the user's own ONNX file, which then makes the new outfits in place of `method`.

        If the default descriptor's model is missing, only the calls that need it fail.
        """
        self._config = config
        runtime = runtime or OnnxRuntime()
        self._body_parts = BodyPartsDescriptor(runtime, config)
        moments = HsvMomentsDescriptor("esom" if method == "body-parts" else method, config.baselines)
        self._clothes: list[Descriptor] = [self._body_parts, moments]
        self.descriptor: NetworkDescriptor | HsvMomentsDescriptor = (
            self._body_parts if method == "body-parts" else moments
        )
        """New outfits are made with this descriptor. Stored ones match in the descriptor that made them."""
        if network:
            self.descriptor = UserNetworkDescriptor(network, runtime, config)
            self._clothes.append(self.descriptor)
        self.faces = FaceDescriptor(runtime, config.faces)
        self._descriptors: dict[object, Descriptor | FaceDescriptor] = {self.faces.made_by: self.faces}
        self._descriptors |= {each.made_by: each for each in self._clothes}

    def preload(self) -> None:
        """Load the default descriptor's network, which the first crop would otherwise wait for."""
        self._body_parts.preload()

    def describe(self, crops: Iterable[Rgb]) -> Vectors:
        """Return the crops' views, of shape (crops, dimensions). This slow step needs no gallery."""
        views = [self.descriptor.describe(crop) for crop in crops]
        if not views:
            raise InvalidInputError("enrolling needs at least one crop")
        return np.array(views)

    def learn(self, views: Vectors, outfits: Sequence[Outfit]) -> list[Outfit]:
        """Return a person's outfits after adding views. An unchanged outfit stays the same object."""
        return self._within_limit(_learned(self.descriptor, views, outfits))

    def learn_face(self, views: Vectors, outfits: Sequence[Outfit]) -> list[Outfit]:
        """Return a person's outfits after adding views of their face, which `faces` has described."""
        return self._within_limit(_learned(self.faces, views, outfits))

    def learn_taught(self, views: Vectors, taught: Sequence[Outfit]) -> list[Outfit]:
        """Return the outfits that a person's face has taught, after adding views of their clothes."""
        return _learned(self.descriptor, views, taught)[-self._config.max_taught_outfits :]

    def are_unlike_the_others(self, views: Vectors) -> NDArray[np.bool_]:
        """Say which of one person's views should not be learned. The paper's methods learn them all."""
        if isinstance(self.descriptor, HsvMomentsDescriptor):
            return np.zeros(len(views), bool)
        return are_outliers(views @ self.descriptor.metric.whitening, self._config.outliers)

    def shows(self, outfit: Outfit, views: Vectors) -> bool:
        """Say whether these views from `describe` show the outfit's clothes, and so would join it."""
        return outfit not in _learned(self.descriptor, views, [outfit])

    def rebuilt(self, outfit: Outfit, views: Vectors) -> list[Outfit]:
        """Return what is left of an outfit if it keeps only these of its views."""
        return self._descriptors[outfit.made_by].learn(views, []) if len(views) else []

    def merged(self, outfits: Sequence[Outfit]) -> list[Outfit]:
        """Return the outfits without repeats, as those of one person."""
        kept: dict[object, Outfit] = {}
        for outfit in outfits:
            kept.setdefault((outfit.made_by, outfit.views.tobytes()), outfit)
        return self._within_limit(list(kept.values()))

    def check(self, outfit: Outfit) -> None:
        """Refuse an imported outfit that none of the descriptors could have made."""
        descriptor = self._descriptors.get(outfit.made_by)
        what = f"an outfit of descriptor {outfit.descriptor[:40]!r}, version {outfit.version},"
        if descriptor is None:
            raise InvalidInputError(f"{what} was made by code or weights that this release does not have")
        counts = descriptor.prototype_counts, range(1, descriptor.max_views + 1)
        for rows, allowed in zip((outfit.prototypes, outfit.views), counts, strict=True):
            if rows.shape[1:] != (descriptor.dimensions,) or len(rows) not in allowed:
                raise InvalidInputError(f"{what} has vectors of the wrong number or length")
            is_in_range = np.abs(rows).max() <= _MAX_VALUE and 0 <= outfit.spacing <= _MAX_VALUE
            if not (is_in_range and descriptor.is_plausible(rows)):
                raise InvalidInputError(f"{what} holds a number that is out of range")

    def can_match_summaries(self, made_by: tuple[str, int, str | None]) -> bool:
        """Say whether this descriptor needs the views of only some outfits; see `Outfit.summary`."""
        return isinstance(self._descriptors.get(made_by), NetworkDescriptor)

    def matcher(self, people: People) -> PersonMatcher:
        """Prepare a gallery for matching. Outfits of a descriptor that this release lacks are left out."""
        clothes = Matcher(self._clothes, people, self._body_parts, self._config)
        return PersonMatcher(clothes, self.faces, people, self._config)

    def _within_limit(self, outfits: list[Outfit]) -> list[Outfit]:
        if len(outfits) > (limit := self._config.max_outfits_per_person):
            raise TooManyOutfitsError(
                f"{len(outfits)} outfits of one person is past the limit of {limit}; "
                "`whowhere people outfits` lists them, so that you can remove some"
            )
        return outfits
