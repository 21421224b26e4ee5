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
_LONGEST_SIDE = 400
# In grey levels. Still or compressed frames can show no noise at all, while shadows and flicker remain.
_LEAST_THRESHOLD = 25.0
# Times the median of the background frames' own differences, which people in them hardly move.
_NOISE_MARGIN = 4.0
_LIGHT_TIME_CONSTANT_S = 5.0
_FIRST_CREDIT_S, _MOST_CREDIT_S = 0.5, 60.0
# More change than this is the lights or a moved camera, and not people. The background then gives way soon.
_MOST_CHANGE, _CREDIT_WHEN_BLIND_S = 0.6, 2.0
# Height over width.
_LEAST_ASPECT, _FULL_ASPECT, _MOST_ASPECT = 0.7, 2.0, 8.0
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def _shrunk(frame: Rgb) -> Pixels:
    height, width = frame.shape[:2]
    factor = -(-max(height, width) // _LONGEST_SIDE)
    size = max(width // factor, 1), max(height // factor, 1)
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA).astype(np.float32)


class Background:
    """The mean of some frames, and the threshold that their noise sets."""

    def __init__(self, frames: Iterable[Rgb]) -> None:
        shapes = set()
        small: list[Pixels] = []
        for frame in frames:
            limits.at_most(limits.BACKGROUND_FRAMES, len(small) + 1, "background frames")
            shapes.add(frame.shape)
            small.append(_shrunk(frame))
        if len(shapes) != 1:
            raise InvalidInputError("the background must be one or more frames, all of one size")
        self.shape = shapes.pop()
        self._mean = np.mean(small, axis=0)
        self._credit_s = np.full(self._mean.shape[:2], _FIRST_CREDIT_S, np.float32)
        noise = np.median([self._difference(frame)[::2, ::2] for frame in small])
        self._threshold = max(_NOISE_MARGIN * float(noise), _LEAST_THRESHOLD)

    def detect(self, frame: Rgb, elapsed_s: float = 0.0) -> Detections:
        """Find the people, and let the background age by `elapsed_s`."""
        if frame.shape != self.shape:
            sizes = *frame.shape[1::-1], *self.shape[1::-1]
            raise InvalidInputError("the frame is {}x{}, but its background is {}x{}".format(*sizes))
        small = _shrunk(frame)
        changed = self._difference(small) > self._threshold
        mask = cv2.morphologyEx(changed.view(np.uint8), cv2.MORPH_OPEN, _NEIGHBOURS).astype(bool)
        is_blind = bool(mask.mean() > _MOST_CHANGE)
        self._follow(small, changed, elapsed_s, _CREDIT_WHEN_BLIND_S if is_blind else _MOST_CREDIT_S)
        if is_blind:
            return Detections(present=False, blind=True)
        people = [found for region in histograms.regions(mask) if (found := self._as_person(mask, region))]
        people.sort(key=lambda found: -found.score)
        return Detections(
            bool(people), tuple(people), count=len(people), score=people[0].score if people else 0
        )

    def _difference(self, small: Pixels) -> Pixels:
        apart = cv2.absdiff(small, self._mean)
        return np.asarray(np.maximum(np.maximum(apart[..., 0], apart[..., 1]), apart[..., 2]))

    def _follow(self, small: Pixels, changed: Mask, elapsed_s: float, most_credit_s: float) -> None:
        """A running majority vote: a pixel earns time while it matches, and is replaced once that is spent.

        So somebody in the first frames soon fades from the background, and one who stops is slow to join it.
        """
        self._credit_s += elapsed_s * (1 - 2 * changed.astype(np.float32))
        cv2.copyTo(small, (self._credit_s < 0).view(np.uint8), self._mean)
        self._credit_s.clip(0, most_credit_s, out=self._credit_s)
        rate = 1 - np.exp(-elapsed_s / _LIGHT_TIME_CONSTANT_S)
        cv2.accumulateWeighted(small, self._mean, rate, (~changed).view(np.uint8))

    def _as_person(self, mask: Mask, region: Region) -> Detection | None:
        (rows, columns), (down, across) = region, np.divide(self.shape[:2], mask.shape).tolist()
        box = Box(columns.start * across, rows.start * down, columns.stop * across, rows.stop * down)
        aspect = box.height / box.width
        if not _LEAST_ASPECT <= aspect <= _MOST_ASPECT:
            return None
        return Detection(box, float(mask[region].mean()) * min(aspect / _FULL_ASPECT, 1.0))


class FixedCamera:
    """One camera's stream. It is blind while it learns the background from the first frames of each size."""

    def __init__(self) -> None:
        self._first_frames: list[Rgb] = []
        self._background: Background | None = None
        self._stamp_ns = 0

    def detect(self, frame: Rgb, stamp_ns: int) -> Detections:
        # Bounded, so that the background still ages, and only a little, when stamps stand still or leap.
        elapsed_s, self._stamp_ns = min(max((stamp_ns - self._stamp_ns) / 1e9, 0.01), 1.0), stamp_ns
        if self._background and self._background.shape == frame.shape:
            return self._background.detect(frame, elapsed_s)
        self._first_frames = [*(first for first in self._first_frames if first.shape == frame.shape), frame]
        if len(self._first_frames) == _BACKGROUND_FRAMES:
            self._background, self._first_frames = Background(self._first_frames), []
        return Detections(present=False, blind=True)
