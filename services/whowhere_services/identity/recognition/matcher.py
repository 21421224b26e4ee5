"""Names crops against a snapshot of the gallery."""

from collections.abc import Iterable, Sequence

import numpy as np

from whowhere.errors import UnavailableError
from whowhere.images import Rgb
from whowhere.results import Candidate, Identification
from whowhere_services.identity.recognition import user_network
from whowhere_services.identity.recognition.body_parts.descriptor import BodyPartsDescriptor
from whowhere_services.identity.recognition.config import RecognitionConfig
from whowhere_services.identity.recognition.cues import Cue, CueScorer, combine
from whowhere_services.identity.recognition.descriptor import Descriptor, People, Vectors


class Matcher:
    """Collects each cue's evidence about a crop, and ranks the people by the combined evidence.

    Its people never change, and several threads may use it. Outfits that belong to no cue are ignored.
    """

    def __init__(
        self, cues: Sequence[Cue], people: People, embedder: BodyPartsDescriptor, config: RecognitionConfig
    ) -> None:
        self._embedder, self._config = embedder, config
        known = {descriptor.made_by for cue in cues for descriptor in cue.descriptors}
        self._names = sorted(name for name in people if any(each.made_by in known for each in people[name]))
        self._indices = {name: index for index, name in enumerate(self._names)}
        self._cues = [CueScorer(cue, people, self._indices) for cue in cues]
        self._missing_networks = [
            outfit.weights_hash
            for name in people.keys() - self._indices.keys()
            for outfit in people[name]
            if outfit.descriptor == user_network.NAME
        ]

    def identify(
        self, crops: Iterable[Rgb], expected: Iterable[str] = (), with_signatures: bool = False
    ) -> list[Identification]:
        """Return an answer for each crop. Its candidates are the best people, and those in `expected`.

        A signature is the crop's embedding. There is none while the default descriptor's model is missing.
        """
        if self._missing_networks:
            # Going on would call these people strangers.
            raise UnavailableError(
                "some people were enrolled only with the network whose SHA-256 is "
                f"{self._missing_networks[0]}: set identity.network to that file, or enrol them again"
            )
        with_embedding = with_signatures and self._embedder.is_ready
        wanted = [self._indices[name] for name in expected if name in self._indices]
        return [self._identify(crop, wanted, with_embedding) for crop in crops]

    def _identify(self, crop: Rgb, wanted: list[int], with_embedding: bool) -> Identification:
        vectors: dict[Descriptor, Vectors] = {}
        evidence = []
        for cue in self._cues:
            if own := cue.describe(crop):
                evidence.append(cue.score(own))
                vectors |= own
        scores, log_ratios, accepted = combine(evidence, len(self._names), self._config.stranger_rule)

        best = np.argsort(-scores, kind="stable")[: self._config.candidates].tolist()
        listed = sorted({*best, *wanted}, key=lambda index: (-scores[index], index))
        return Identification(
            self._names[best[0]] if best and best[0] in accepted else None,
            tuple(Candidate(self._names[i], float(scores[i]), float(log_ratios[i])) for i in listed),
            self._embedding(crop, vectors.get(self._embedder)) if with_embedding else None,
        )

    def _embedding(self, crop: Rgb, vector: Vectors | None) -> Vectors:
        """Return the crop's embedding. The network runs only if no cue has made its vector already."""
        return self._embedder.embedding(self._embedder.describe(crop) if vector is None else vector)
