"""Crops of labelled people, cut from a recording just as the gateway cuts them."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.images import Image
from whowhere.readings import Frame, Reading, SensorKind
from whowhere.results import Problem
from whowhere_tools.labels import Label
from whowhere_tools.playback import Playback

_MOST_CROPS = 400
# A walker moves 0.1 m in this time: a fifth of a crop's width.
_FARTHEST_LABEL_NS = 100_000_000
# A track is never exactly on its person, so the maps also learn crops that are off by this much.
_TRACK_ERROR_M = 0.08
_CROPS_PER_LABEL = 3


class _EvenSample:
    """A bounded sample of a sequence of unknown length, in its order."""

    def __init__(self) -> None:
        self.crops: list[Image] = []
        self._offered, self._stride = 0, 1

    def offer(self, crop: Image) -> None:
        if self._offered % self._stride == 0:
            self.crops.append(crop)
        self._offered += 1
        if len(self.crops) == _MOST_CROPS:
            self.crops, self._stride = self.crops[::2], 2 * self._stride


def crops_by_person(
    readings: Iterable[Reading | Problem], labels: Sequence[Label], report: Callable[[Problem], None]
) -> dict[str, list[Image]]:
    """Each person's clear views. A person with none has an empty list."""
    samples = {label.person: _EvenSample() for label in labels}
    playback, rng = Playback(readings, report), np.random.default_rng(0)
    for frame, there in _labelled_frames(playback, labels):
        pixels = playback.pixels(frame)
        if pixels is None:
            continue
        camera = playback.rig.camera(frame.stamp_ns, pixels.shape[1], pixels.shape[0])
        for dx, dy in [(0, 0), *rng.normal(0, _TRACK_ERROR_M, (_CROPS_PER_LABEL - 1, 2))]:
            views = camera.views([(label.x + dx, label.y + dy) for label in there])
            for label, view in zip(there, views, strict=True):
                if view and view.is_clear:
                    samples[label.person].offer(view.crop(pixels))
    return {person: sample.crops for person, sample in samples.items()}


def _labelled_frames(playback: Playback, labels: Sequence[Label]) -> Iterator[tuple[Frame, list[Label]]]:
    by_person = defaultdict(list)
    for label in sorted(labels):
        by_person[label.person].append(label)
    is_paired = False
    for moment in playback.moments:
        for frame in moment:
            if isinstance(frame, Frame) and frame.kind is SensorKind.COLOR:
                nearest = (_nearest(own, frame.stamp_ns) for own in by_person.values())
                if there := [
                    each for each in nearest if abs(each.stamp_ns - frame.stamp_ns) <= _FARTHEST_LABEL_NS
                ]:
                    is_paired = True
                    yield frame, there
    if not is_paired:
        raise InvalidInputError("no label's stamp_ns lies within 0.1 s of a colour frame of the recording")


def _nearest(own: Sequence[Label], stamp_ns: int) -> Label:
    index = bisect.bisect(own, stamp_ns, key=attrgetter("stamp_ns"))
    return min(own[max(index - 1, 0) : index + 1], key=lambda label: abs(label.stamp_ns - stamp_ns))
