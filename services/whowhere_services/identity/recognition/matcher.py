"""A gallery at one moment, ready to name crops."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from whowhere.images import Rgb
from whowhere.results import Candidate, Identification
from whowhere_services.identity.recognition.body_parts.descriptor import BodyPartsDescriptor
from whowhere_services.identity.recognition.config import RecognitionConfig
from whowhere_services.identity.recognition.descriptor import Descriptor, Scorer


class Matcher:
    """It never changes, and several threads may use it."""

    def __init__(
        self, scorers: Mapping[Descriptor, Scorer], embedder: BodyPartsDescriptor, config: RecognitionConfig
    ) -> None:
        self._config = config
        self._scorers = scorers
        self._embedder = embedder
        self._names = sorted({name for rater in scorers.values() for name in rater.names})
        self._places = {name: place for place, name in enumerate(self._names)}
        self._columns = [np.array([self._places[name] for name in each.names]) for each in scorers.values()]

    @property
    def names(self) -> Collection[str]:
        """Everybody who can be matched."""
        return self._places.keys()

    def identify(
        self, crops: Iterable[Rgb], expected: Iterable[str] = (), with_signatures: bool = False
    ) -> list[Identification]:
        """Candidates are the five most alike, and all of `expected` who are enrolled.

        There are no signatures while the default descriptor's model is missing.
        """
        with_signatures = with_signatures and self._embedder.is_ready
        wanted = [self._places[name] for name in expected if name in self._places]
        return [self._identify(crop, wanted, with_signatures) for crop in crops]

    def _identify(self, crop: Rgb, wanted: list[int], with_signature: bool) -> Identification:
        scores, log_ratios = np.full((2, len(self._names)), -np.inf)
        named = set()
        needed = {*self._scorers, self._embedder} if with_signature else self._scorers
        vectors = {descriptor: descriptor.describe(crop) for descriptor in needed}
        for (descriptor, rater), columns in zip(self._scorers.items(), self._columns, strict=True):
            result = rater.rate(vectors[descriptor])
            scores[columns] = np.maximum(scores[columns], result.scores)
            log_ratios[columns] = np.maximum(log_ratios[columns], result.log_ratios)
            if result.is_known:
                named.add(int(columns[result.scores.argmax()]))
        best = np.argsort(-scores, kind="stable")[: self._config.candidates].tolist()
        places = sorted({*best, *wanted}, key=lambda place: (-scores[place], place))
        return Identification(
            self._names[best[0]] if best and best[0] in named else None,
            tuple(Candidate(self._names[at], float(scores[at]), float(log_ratios[at])) for at in places),
            self._embedder.embedding(vectors[self._embedder]) if with_signature else None,
        )
