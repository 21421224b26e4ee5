"""What tracks and strangers have looked like. It is kept in memory only."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whowhere.images import Image
from whowhere_services.common.vectors import unit

Embedding = NDArray[np.float32]

# Dot products of signatures: above the first, two crops are copies; under the second, they are new views.
_COPY, _NEW_VIEW = 0.98, 0.85
SAME_PERSON = 0.7
_USUAL_NOVELTY = 0.5
_KEPT_SIGNATURES, _KEPT_CROPS = 8, 24

_REMEMBERED_NS = 10 * 60 * 10**9
_MOST_STRANGERS = 100
# A returning stranger must resemble their own memory this much, and by so much more than anybody else's.
_RETURNED, _LEAD = 0.78, 0.05


class AppearanceHistory:
    """One track's recent crops."""

    def __init__(self) -> None:
        self.mean: Embedding | None = None
        self._counted: deque[Embedding] = deque(maxlen=_KEPT_SIGNATURES)
        self._clear: deque[tuple[Image, Embedding | None]] = deque(maxlen=_KEPT_CROPS)

    def add(self, signature: Embedding | None, crop: Image | None) -> float:
        """How new this view is, from 0 to 1. A `crop` is kept, in case the track is confirmed.

        There is no signature while the identity service lacks the network that makes them.
        """
        if signature is None:
            if crop:
                self._clear.append((crop, None))
            return _USUAL_NOVELTY
        alike = max((float(signature @ earlier) for earlier in self._counted), default=0.0)
        novelty = min(max((_COPY - alike) / (_COPY - _NEW_VIEW), 0.0), 1.0)
        if novelty:
            self._counted.append(signature)
            self.mean = signature if self.mean is None else unit(2 * self.mean + signature)
        if crop and (novelty or not self._clear):
            self._clear.append((crop, signature))
        return novelty

    def count_anew(self) -> None:
        """After the track may have moved to somebody else, an old view is evidence again."""
        self._counted.clear()
        # Nothing could tell these crops from those of the next person.
        self._clear = deque((each for each in self._clear if each[1] is not None), _KEPT_CROPS)

    def crops(self) -> list[Image]:
        """Of the person who is on the track now: those from before a swap look different."""
        mean = self.mean
        return [crop for crop, own in self._clear if own is None or mean is None or own @ mean >= SAME_PERSON]


@dataclass
class _Stranger:
    look: Embedding
    seen_ns: int


class StrangerMemory:
    """Anonymous labels, which last for ten minutes after a stranger was last seen."""

    def __init__(self) -> None:
        self._known: dict[str, _Stranger] = {}
        self._count = 0

    def recall(self, look: Embedding | None, stamp_ns: int, in_use: Collection[str]) -> str:
        """Return the label of the absent stranger who looked like this, or an empty text."""
        self.expire(stamp_ns)
        if look is None:
            return ""
        alike = sorted(
            ((float(look @ each.look), label) for label, each in self._known.items()), reverse=True
        )
        (best, label), (runner_up, _) = [*alike, (-1.0, ""), (-1.0, "")][:2]
        return "" if best < max(_RETURNED, runner_up + _LEAD) or label in in_use else label

    def label(self, look: Embedding | None, stamp_ns: int, in_use: Collection[str]) -> str:
        """Return the label of the absent stranger who looked like this, or a new one."""
        if not (label := self.recall(look, stamp_ns, in_use)):
            self._count += 1
            label = f"stranger {self._count}"
        if look is not None:
            self.saw(label, look, stamp_ns)
        return label

    def forget(self, label: str) -> None:
        self._known.pop(label, None)

    def forget_all(self) -> None:
        """No label is given again afterwards."""
        self._known.clear()

    def saw(self, label: str, look: Embedding, stamp_ns: int) -> None:
        earlier = self._known.pop(label, None)
        self._known[label] = _Stranger(unit(4 * earlier.look + look) if earlier else look, stamp_ns)
        if len(self._known) > _MOST_STRANGERS:
            del self._known[next(iter(self._known))]

    def expire(self, stamp_ns: int) -> None:
        self._known = {
            label: each
            for label, each in self._known.items()
            if abs(stamp_ns - each.seen_ns) < _REMEMBERED_NS
        }
