"""Cielniak and Duckett's fixed-camera method: people are what differs from the background."""

from collections.abc import Iterable

import cv2
import numpy as np

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.geometry import Box
from whowhere.images import Pixels, Rgb
from whowhere.results import Detection, Detections
from whowhere_services.detector.baselines import histograms
from whowhere_services.detector.baselines.histograms import Mask, Region

_BACKGROUND_FRAMES = 5
_MAX_SIDE = 400
# In grey levels. Still or compressed frames can show no noise at all, while shadows and flicker remain.
_MIN_THRESHOLD = 25.0
# Times the median of the background frames' own differences, which people in them hardly move.
_NOISE_MARGIN = 4.0
_LIGHT_TIME_CONSTANT_S = 5.0
_FIRST_CREDIT_S, _MAX_CREDIT_S = 0.5, 60.0
# More change than this is the lights or a moved camera, and not people. The background then gives way soon.
_MAX_CHANGED_SHARE, _CREDIT_WHEN_BLIND_S = 0.6, 2.0
# Height over width.
_MIN_ASPECT, _FULL_ASPECT, _MAX_ASPECT = 0.7, 2.0, 8.0
_OPENING_KERNEL = np.ones((3, 3), np.uint8)


def _downscaled(image: Rgb) -> Pixels:
    height, width = image.shape[:2]
    factor = -(-max(height, width) // _MAX_SIDE)
    size = max(width // factor, 1), max(height // factor, 1)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.float32)


class BackgroundModel:
    """The mean of some frames, and the threshold that their noise sets."""

    def __init__(self, images: Iterable[Rgb]) -> None:
        shapes = set()
        small: list[Pixels] = []
        for image in images:
            limits.at_most(limits.BACKGROUND_FRAMES, len(small) + 1, "background frames")
            shapes.add(image.shape)
            small.append(_downscaled(image))
        if len(shapes) != 1:
            raise InvalidInputError("the background must be one or more frames, all of one size")
        self.shape = shapes.pop()
        self._mean = np.mean(small, axis=0)
        self._credit_s = np.full(self._mean.shape[:2], _FIRST_CREDIT_S, np.float32)
        noise = np.median([self._difference(image)[::2, ::2] for image in small])
        self._threshold = max(_NOISE_MARGIN * float(noise), _MIN_THRESHOLD)

    def detect(self, image: Rgb, elapsed_s: float = 0.0) -> Detections:
        """Find the people, and let the background age by `elapsed_s`."""
        if image.shape != self.shape:
            sizes = *image.shape[1::-1], *self.shape[1::-1]
            raise InvalidInputError("the frame is {}x{}, but its background is {}x{}".format(*sizes))
        small = _downscaled(image)
        changed = self._difference(small) > self._threshold
        mask = cv2.morphologyEx(changed.view(np.uint8), cv2.MORPH_OPEN, _OPENING_KERNEL).astype(bool)
        is_blind = bool(mask.mean() > _MAX_CHANGED_SHARE)
        self._update(small, changed, elapsed_s, _CREDIT_WHEN_BLIND_S if is_blind else _MAX_CREDIT_S)
        if is_blind:
            return Detections(present=False, blind=True)
        people = [found for region in histograms.regions(mask) if (found := self._as_person(mask, region))]
        people.sort(key=lambda found: -found.score)
        return Detections(
            bool(people), tuple(people), count=len(people), score=people[0].score if people else 0
        )

    def _difference(self, small: Pixels) -> Pixels:
        by_channel = cv2.absdiff(small, self._mean)
        return np.asarray(np.maximum(np.maximum(by_channel[..., 0], by_channel[..., 1]), by_channel[..., 2]))

    def _update(self, small: Pixels, changed: Mask, elapsed_s: float, max_credit_s: float) -> None:
        """A running majority vote: a pixel earns time while it matches, and is replaced once that is spent.

        So somebody in the first frames soon fades from the background, and one who stops is slow to join it.
        """
        self._credit_s += elapsed_s * (1 - 2 * changed.astype(np.float32))
        cv2.copyTo(small, (self._credit_s < 0).view(np.uint8), self._mean)
        self._credit_s.clip(0, max_credit_s, out=self._credit_s)
        rate = 1 - np.exp(-elapsed_s / _LIGHT_TIME_CONSTANT_S)
        cv2.accumulateWeighted(small, self._mean, rate, (~changed).view(np.uint8))

    def _as_person(self, mask: Mask, region: Region) -> Detection | None:
        (rows, columns), (scale_y, scale_x) = region, np.divide(self.shape[:2], mask.shape).tolist()
        box = Box(columns.start * scale_x, rows.start * scale_y, columns.stop * scale_x, rows.stop * scale_y)
        aspect = box.height / box.width
        if not _MIN_ASPECT <= aspect <= _MAX_ASPECT:
            return None
        return Detection(box, float(mask[region].mean()) * min(aspect / _FULL_ASPECT, 1.0))


class FixedCamera:
    """One camera's stream. It is blind while it learns the background from the first frames of each size."""

    def __init__(self) -> None:
        self._first_images: list[Rgb] = []
        self._background: BackgroundModel | None = None
        self._stamp_ns = 0

    def detect(self, image: Rgb, stamp_ns: int) -> Detections:
        # Bounded, so that the background still ages, and only a little, when stamps stand still or leap.
        elapsed_s, self._stamp_ns = min(max((stamp_ns - self._stamp_ns) / 1e9, 0.01), 1.0), stamp_ns
        if self._background and self._background.shape == image.shape:
            return self._background.detect(image, elapsed_s)
        self._first_images = [*(first for first in self._first_images if first.shape == image.shape), image]
        if len(self._first_images) == _BACKGROUND_FRAMES:
            self._background, self._first_images = BackgroundModel(self._first_images), []
        return Detections(present=False, blind=True)
