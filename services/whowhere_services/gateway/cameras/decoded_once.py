"""Lets the steps that work on one colour frame share its decoded pixels."""

from dataclasses import dataclass, field

from whowhere.images import Pixels
from whowhere.readings import Frame
from whowhere_services.runtime.decoding import LARGE_PIXELS

_JPEG_START = b"\xff\xd8"
# A JPEG is decoded at a smaller size only if at least both of its sides can be halved.
_LEAST_REDUCTION = 4


@dataclass(frozen=True)
class DecodedOnce(Frame):
    """A frame that keeps its pixels. They are large, so it must not outlive the frame's processing."""

    _kept: list[Pixels] = field(default_factory=list, repr=False, compare=False)

    @classmethod
    def of(cls, frame: Frame) -> "DecodedOnce":
        return cls(frame.stamp_ns, frame.image, frame.kind, frame.sensor)

    def pixels(self, enough: int | None = None) -> Pixels:
        """Return what `Frame.pixels` does. A reduced JPEG is cheap and differs, so that is decoded anew."""
        count = self.image.pixel_count()
        may_be_reduced = enough and count >= _LEAST_REDUCTION * enough
        if count > LARGE_PIXELS or (may_be_reduced and self.image.message.file.startswith(_JPEG_START)):
            return super().pixels(enough)
        if not self._kept:
            self._kept.append(super().pixels())
        return self._kept[0]
