"""Finds people by background subtraction, which is Cielniak and Duckett's method for a fixed camera."""

import math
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

# A stream's background starts as the mean of this many images, as in the paper.
_BACKGROUND_FRAMES = 5
# Images are shrunk until no side has more pixels than this, which bounds the time and the memory.
_MAX_SIDE = 400
# A pixel has changed if it differs by more than this many times the noise. The noise is the median difference
# of the background's own images, which people in those images hardly affect.
_NOISE_MARGIN = 4.0
# The threshold is at least this many grey levels. Still or compressed images can show no noise at all, while
# shadows and flicker remain.
_MIN_THRESHOLD = 25.0
# The background follows slow changes of the light with this time constant.
_LIGHT_TIME_CONSTANT_S = 5.0
# Each pixel of a new background starts with this credit. See `BackgroundModel._update`.
_FIRST_CREDIT_S = 0.5
# A pixel's credit is capped here, so a person who stands still becomes background after at most this time.
_MAX_CREDIT_S = 60.0
# If more than this share of the image changes, the lights or the camera have changed, and the answer is
# blind.
_MAX_CHANGED_SHARE = 0.6
# The credit is then capped here, so the new view becomes the background within this time.
_CREDIT_WHEN_BLIND_S = 2.0
# A region whose height over its width is below this is not a person.
_MIN_ASPECT = 0.7
# A region whose height over its width is above this is not a person.
_MAX_ASPECT = 8.0
# Below this height over width, a region's score is lowered in proportion.
_FULL_ASPECT = 2.0
# A morphological opening with this kernel removes specks of noise from the mask of changed pixels.
_OPENING_KERNEL = np.ones((3, 3), np.uint8)


def _downscaled(image: Rgb) -> Pixels:
    """Return the image as float32, shrunk by the smallest whole factor that brings it within `_MAX_SIDE`."""
    height, width = image.shape[:2]
    factor = math.ceil(max(height, width) / _MAX_SIDE)
    size = max(width // factor, 1), max(height // factor, 1)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.float32)


class BackgroundModel:
    """Holds the mean of some images of an empty view, and the threshold that their noise sets."""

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
        """Return the people in the image, and update the background for the time since the last one."""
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
        """Return each pixel's distance from the background in grey levels, in its most changed channel."""
        by_channel = cv2.absdiff(small, self._mean)
        return np.asarray(np.maximum(np.maximum(by_channel[..., 0], by_channel[..., 1]), by_channel[..., 2]))

    def _update(self, small: Pixels, changed: Mask, elapsed_s: float, max_credit_s: float) -> None:
        """Update each pixel of the background by a running majority vote.

        A pixel gains seconds of credit while the image matches it, and loses them while the image differs.
        When its credit is used up, it takes the image's value. So a person in the first images soon fades
        from the background, and a person who stops later is slow to become a part of it. Pixels that match
        also follow slow changes of the light, by an exponential moving average.
        """
        self._credit_s += elapsed_s * (1 - 2 * changed.astype(np.float32))
        cv2.copyTo(small, (self._credit_s < 0).view(np.uint8), self._mean)
        self._credit_s.clip(0, max_credit_s, out=self._credit_s)
        rate = 1 - np.exp(-elapsed_s / _LIGHT_TIME_CONSTANT_S)
        cv2.accumulateWeighted(small, self._mean, rate, (~changed).view(np.uint8))

    def _as_person(self, mask: Mask, region: Region) -> Detection | None:
        """Return the region as a detection in the full image's pixels, if it has the shape of a person.

        Its score is the share of its pixels that changed, lowered if the box is not tall and narrow.
        """
        (rows, columns), (scale_y, scale_x) = region, np.divide(self.shape[:2], mask.shape).tolist()
        box = Box(columns.start * scale_x, rows.start * scale_y, columns.stop * scale_x, rows.stop * scale_y)
        aspect = box.height / box.width
        if not _MIN_ASPECT <= aspect <= _MAX_ASPECT:
            return None
        return Detection(box, float(mask[region].mean()) * min(aspect / _FULL_ASPECT, 1.0))


class FixedCamera:
    """Finds people in one fixed camera's stream, and keeps that camera's background.

    It is blind while it learns the background from the first images, and again when their size changes.
    """

    def __init__(self) -> None:
        self._first_images: list[Rgb] = []
        self._background: BackgroundModel | None = None
        self._stamp_ns = 0

    def detect(self, image: Rgb, stamp_ns: int) -> Detections:
        """Return the people in the stream's next image. `stamp_ns` is on the camera's clock."""
        # The step is bounded, so the background still ages when the stamps stand still, and ages only a
        # little when they jump.
        elapsed_s, self._stamp_ns = min(max((stamp_ns - self._stamp_ns) / 1e9, 0.01), 1.0), stamp_ns
        if self._background and self._background.shape == image.shape:
            return self._background.detect(image, elapsed_s)
        self._first_images = [*(first for first in self._first_images if first.shape == image.shape), image]
        if len(self._first_images) == _BACKGROUND_FRAMES:
            self._background, self._first_images = BackgroundModel(self._first_images), []
        return Detections(present=False, blind=True)
