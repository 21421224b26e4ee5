"""Serves a trained multiclassifier, as a wrapper around another detector."""

from contextlib import suppress
from dataclasses import replace

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere.readings import SensorKind
from whowhere.results import Detections
from whowhere_services.detector.baselines.multiclassifier.model import Multiclassifier
from whowhere_services.detector.detector import DetectionMethod
from whowhere_services.detector.request_images import RequestImages


class MulticlassifierDetector:
    """Takes `present` from a multiclassifier, and the boxes from the detector that it wraps.

    If the images hold none of the model's cues, the wrapped detector's answer is returned unchanged.
    """

    enough_color_pixels = None
    """The model was trained on images that were decoded at their full size."""

    def __init__(self, model: Multiclassifier, wrapped: DetectionMethod) -> None:
        self._model = model
        self._wrapped = wrapped

    def check(self) -> None:
        """Let the wrapped detector load its network. The multiclassifier can also answer without it."""
        with suppress(UnavailableError):
            self._wrapped.check()

    def detect(self, images: RequestImages) -> Detections:
        """Return the wrapped detector's people, with the model's answer to whether anybody is present."""
        try:
            return self._detect(images)
        except InvalidInputError as error:
            # The model refuses a thermal image whose unit is not the one that it was trained on.
            images.leave_out(SensorKind.THERMAL, error)
            return self._detect(images)

    def _detect(self, images: RequestImages) -> Detections:
        try:
            found = self._wrapped.detect(images)
        except UnavailableError:
            present = self._model.present(images.pixels)
            if present is None:
                raise
            # The model gives no boxes. `blind` tells the caller that the empty list of people means nothing.
            return Detections(present, blind=True, count=int(present))
        present = self._model.present(images.pixels, found.score)
        if present is None:
            return found
        return replace(found, present=present, count=max(found.count, 1) if present else 0)
