"""Gives strangers anonymous labels, and recognises one who comes back. Nothing of this is stored."""

from collections.abc import Collection
from dataclasses import dataclass

from whowhere_services.common.vectors import unit
from whowhere_services.gateway.identification.appearance import Embedding
from whowhere_services.gateway.identification.config import StrangerMemoryConfig


@dataclass
class _Stranger:
    embedding: Embedding
    last_seen_ns: int


class StrangerMemory:
    """Remembers the appearance behind each label, such as "stranger 3", for some minutes."""

    def __init__(self, config: StrangerMemoryConfig) -> None:
        self._config = config
        self._by_label: dict[str, _Stranger] = {}
        """The stranger who was seen longest ago comes first."""
        self._label_count = 0

    def recall(self, embedding: Embedding | None, stamp_ns: int, in_use: Collection[str]) -> str:
        """Return the label of the absent stranger who clearly looked like this, or an empty string."""
        self.expire(stamp_ns)
        if embedding is None:
            return ""
        ranked = sorted(
            ((float(embedding @ each.embedding), label) for label, each in self._by_label.items()),
            reverse=True,
        )
        nobody = -1.0, ""
        (best, label), (runner_up, _) = [*ranked, nobody, nobody][:2]
        is_clear = best >= max(self._config.return_similarity, runner_up + self._config.return_margin)
        return label if is_clear and label not in in_use else ""

    def assign_label(self, embedding: Embedding | None, stamp_ns: int, in_use: Collection[str]) -> str:
        """Return the label that `recall` finds, or else a new one."""
        if not (label := self.recall(embedding, stamp_ns, in_use)):
            self._label_count += 1
            label = f"stranger {self._label_count}"
        if embedding is not None:
            self.remember(label, embedding, stamp_ns)
        return label

    def remember(self, label: str, embedding: Embedding, stamp_ns: int) -> None:
        """Add a sighting to the moving average of a stranger's appearance."""
        earlier = self._by_label.pop(label, None)
        average = unit(4 * earlier.embedding + embedding) if earlier else embedding
        self._by_label[label] = _Stranger(average, stamp_ns)
        if len(self._by_label) > self._config.most_strangers:
            del self._by_label[next(iter(self._by_label))]

    def forget(self, label: str) -> None:
        """Forget one stranger. Their label is never given again."""
        self._by_label.pop(label, None)

    def forget_all(self) -> None:
        """Forget every stranger. Their labels are never given again."""
        self._by_label.clear()

    def expire(self, stamp_ns: int) -> None:
        """Forget the strangers who have not been seen for too long."""
        self._by_label = {
            label: each
            for label, each in self._by_label.items()
            if abs(stamp_ns - each.last_seen_ns) < self._config.remembered_ns
        }
