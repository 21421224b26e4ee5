"""Names crops by their clothes, against a snapshot of the gallery. `faces/matcher.py` adds the faces."""

from collections.abc import Iterable, Sequence

import numpy as np

from whowhere.errors import UnavailableError
from whowhere.images import Rgb
from whowhere.results import Candidate, Identification
from whowhere_services.identity.recognition import user_network
from whowhere_services.identity.recognition.body_parts.descriptor import BodyPartsDescriptor
from whowhere_services.identity.recognition.config import RecognitionConfig
from whowhere_services.identity.recognition.descriptor import Descriptor, People, Scorer, Vectors


class Matcher:
    """Scores a crop in each descriptor that the gallery has outfits of, and ranks the people.

    The descriptors all look at the same clothes, so their evidence must not be added up. Each person gets the
    best of their results. The people never change, and several threads may use one matcher.
    """

    def __init__(
        self,
        descriptors: Sequence[Descriptor],
        people: People,
        embedder: BodyPartsDescriptor,
        config: RecognitionConfig,
    ) -> None:
        self._embedder, self._config = embedder, config
        # A descriptor with no outfits is never run, so it costs nothing and needs no model.
        self._scorers: dict[Descriptor, Scorer] = {
            descriptor: descriptor.scorer(own)
            for descriptor in descriptors
            if (own := _outfits_of(descriptor, people))
        }
        self._names = sorted({name for scorer in self._scorers.values() for name in scorer.names})
        self._indices = {name: index for index, name in enumerate(self._names)}
        self._indices_of = {
            descriptor: np.array([self._indices[name] for name in scorer.names])
            for descriptor, scorer in self._scorers.items()
        }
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
            # Without their network, these people would be reported as strangers.
            raise UnavailableError(
                "some people were enrolled only with the network whose SHA-256 is "
                f"{self._missing_networks[0]}: set identity.network to that file, or enrol them again"
            )
        with_embedding = with_signatures and self._embedder.is_ready
        wanted = [self._indices[name] for name in expected if name in self._indices]
        return [self._identify(crop, wanted, with_embedding) for crop in crops]

    def _identify(self, crop: Rgb, wanted: list[int], with_embedding: bool) -> Identification:
        vectors = {descriptor: descriptor.describe(crop) for descriptor in self._scorers}
        scores, log_ratios = np.zeros(len(self._names)), np.full(len(self._names), -np.inf)
        accepted = set()
        for descriptor, vector in vectors.items():
            result, indices = self._scorers[descriptor].score(vector), self._indices_of[descriptor]
            scores[indices] = np.maximum(scores[indices], result.scores)
            log_ratios[indices] = np.maximum(log_ratios[indices], result.log_ratios)
            if result.is_known:
                accepted.add(int(indices[result.scores.argmax()]))

        best = np.argsort(-scores, kind="stable")[: self._config.candidates].tolist()
        listed = sorted({*best, *wanted}, key=lambda index: (-scores[index], index))
        return Identification(
            self._names[best[0]] if best and best[0] in accepted else None,
            tuple(Candidate(self._names[i], float(scores[i]), float(log_ratios[i])) for i in listed),
            self._embedding(crop, vectors.get(self._embedder)) if with_embedding else None,
        )

    def _embedding(self, crop: Rgb, vector: Vectors | None) -> Vectors:
        """Return the crop's embedding. The network runs only if its vector has not been made already."""
        return self._embedder.embedding(self._embedder.describe(crop) if vector is None else vector)


def _outfits_of(descriptor: Descriptor, people: People) -> People:
    """Return the outfits that this descriptor made, for each person who has any."""
    own = {name: [each for each in people[name] if each.made_by == descriptor.made_by] for name in people}
    return {name: outfits for name, outfits in own.items() if outfits}
