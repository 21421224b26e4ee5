"""Crops of labelled people, cut from a recording just as the gateway cuts them."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats
from whowhere.images import Image, Rgb
from whowhere.readings import Frame, Reading, SensorKind
from whowhere.results import Detections, Problem
from whowhere.results.detections import LIKELY
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.checks.images import check_image, is_well_exposed
from whowhere_services.common.orientation import QuarterTurns
from whowhere_services.common.person_view import PersonView, views_of_boxes
from whowhere_tools.gallery.labels import Label
from whowhere_tools.sources.playback import Playback

_MOST_CROPS = 400
# A walker moves 0.1 m in this time: a fifth of a crop's width.
_FARTHEST_LABEL_NS = 100_000_000
# A track is never exactly on its person, so the maps also learn crops that are off by this much.
_TRACK_ERROR_M = 0.08
_CROPS_PER_LABEL = 3
# A box must fit its label this well, and this much better than any other label.
_LEAST_OVERLAP, _OVERLAP_LEAD = 0.35, 0.1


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
    readings: Iterable[Reading | Problem],
    labels: Sequence[Label],
    report: Callable[[Problem], None],
    detect: Callable[[Image], Detections] | None = None,
) -> dict[str, list[Image]]:
    """Each person's clear views. A person with none has an empty list.

    They are cut by the boxes that `detect` finds where the labels say. For a person whom it never finds,
    they are cut where the labels project.
    """
    detected, projected = ({label.person: _EvenSample() for label in labels} for _ in range(2))
    playback, rng = Playback(readings, report), np.random.default_rng(0)
    for frame, there in _labelled_frames(playback, labels):
        pixels = playback.pixels(frame)
        if pixels is None:
            continue
        playback.check(frame)
        # Crops that show no clothes would make an outfit that fits everybody in the same bad light.
        if check_image(frame.kind, pixels):
            continue
        as_mounted = playback.rig.camera(frame.stamp_ns, pixels.shape[1], pixels.shape[0])
        turns = QuarterTurns.of(as_mounted.mount)
        camera, pixels = as_mounted.turned(turns), turns.pixels(pixels)
        places = np.array([(label.x, label.y) for label in there])
        if detect and camera.is_upright:
            found = detect(Image.lossless(pixels) if turns else frame.image)
            _offer(detected, there, _detected(found, camera, places), pixels)
        if not all(detected[label.person].crops for label in there):
            for error in [(0, 0), *rng.normal(0, _TRACK_ERROR_M, (_CROPS_PER_LABEL - 1, 2))]:
                _offer(projected, there, camera.views((places + error).tolist()), pixels)
    return {person: sample.crops or projected[person].crops for person, sample in detected.items()}


def _offer(
    samples: Mapping[str, _EvenSample],
    labels: Sequence[Label],
    views: Sequence[PersonView | None],
    pixels: Rgb,
) -> None:
    for label, view in zip(labels, views, strict=True):
        if view and view.is_clear and is_well_exposed(crop := view.crop(pixels)):
            samples[label.person].offer(Image.lossless(crop))


def _detected(found: Detections, camera: CameraModel, places: Floats) -> list[PersonView | None]:
    """For each place, the detected person who is clearly the one that stands there."""
    boxes = [each.box for each in found.people if each.score >= LIKELY]
    if not boxes:
        return [None] * len(places)
    views = views_of_boxes(boxes, camera.intrinsics.width, camera.intrinsics.height)
    cards = camera.views(places.tolist())
    overlaps = np.array([[card.box.overlap(box) if card else 0 for box in boxes] for card in cards])
    return [
        views[best]
        if overlaps[row, best] >= _LEAST_OVERLAP
        and (overlaps[:, best] > overlaps[row, best] - _OVERLAP_LEAD).sum() == 1
        else None
        for row, best in enumerate(overlaps.argmax(axis=1).tolist())
    ]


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
