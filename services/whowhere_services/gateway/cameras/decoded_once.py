"""Lets the steps that work on one colour frame share its decoded pixels."""

from dataclasses import dataclass, field

from whowhere.images import Pixels
from whowhere.readings import Frame
from whowhere_services.runtime.decoding import LARGE_PIXELS


@dataclass(frozen=True)
class DecodedOnce(Frame):
    """A frame that keeps its pixels. They are large, so it must not outlive the frame's processing."""

    _kept: list[Pixels] = field(default_factory=list, repr=False, compare=False)

    @classmethod
    def of(cls, frame: Frame) -> "DecodedOnce":
        return cls(frame.stamp_ns, frame.image, frame.kind, frame.sensor)

    def pixels(self, enough: int | None = None) -> Pixels:
        """Return the pixels at the size that crops are cut from, however few would be `enough`."""
        if not self._kept:
            self._kept.append(super().pixels(LARGE_PIXELS))
        return self._kept[0]
