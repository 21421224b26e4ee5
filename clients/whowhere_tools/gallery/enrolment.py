"""Cuts crops of labelled people from a recording, in the same way as the gateway cuts them."""

import bisect
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Box, Floats
from whowhere.images import Image, Rgb
from whowhere.readings import Frame, Reading, SensorKind
from whowhere.results import Detection, Detections, Problem, Tracks
from whowhere.results.detections import LIKELY
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.checks.alignment import AlignmentCheck
from whowhere_services.common.checks.images import check_image, is_well_exposed
from whowhere_services.common.orientation import QuarterTurns
from whowhere_services.common.person_view import PersonView, views_of_boxes, views_of_meshes
from whowhere_tools.gallery.labels import Label
from whowhere_tools.sources.playback import Playback

_MAX_CROPS_PER_PERSON = 400
# A label counts for an image within this time of it. A walker moves 0.1 m in it, a fifth of a crop's width.
_MAX_LABEL_OFFSET_NS = 100_000_000
# A track is never exactly on its person. So crops that are cut without the detector are also cut at
# positions with Gaussian noise of this standard deviation.
_TRACK_ERROR_M = 0.08
# This counts the exact crop and the noisy ones.
_CROPS_PER_LABEL = 3
# A detected box belongs to a label if it overlaps the label's projected box by at least this much, which is
# the usual intersection over union for a match. With less, it is often a neighbour's.
_MIN_OVERLAP = 0.5
# Seen from the side, a body is about 0.33 m wide, which is this share of the projected width. A near person
# who walks past the camera would otherwise never reach that overlap.
_SIDE_VIEW_WIDTH_SHARE = 0.6
# It must also overlap that label's box by this much more than any other label's.
_MIN_OVERLAP_MARGIN = 0.1
# A detected person stands in front of a label if they are nearer to the camera by the depth of a body, and by
# this many standard deviations of their estimated range.
_BODY_DEPTH_M = 0.4
_RANGE_DEVIATIONS = 1.5


class _EvenSample:
    """Keeps a bounded, evenly spaced sample of a sequence whose length is not known in advance.

    Whenever the sample is full, every second crop is dropped and the stride doubles.
    """

    def __init__(self) -> None:
        self.crops: list[Image] = []
        self._offered, self._stride = 0, 1

    def offer(self, crop: Image) -> None:
        if self._offered % self._stride == 0:
            self.crops.append(crop)
        self._offered += 1
        if len(self.crops) == _MAX_CROPS_PER_PERSON:
            self.crops, self._stride = self.crops[::2], 2 * self._stride


def crops_by_person(
    readings: Iterable[Reading | Problem],
    labels: Sequence[Label],
    report: Callable[[Problem], None],
    detect: Callable[[Image], Detections] | None = None,
    on_hidden: Callable[[str], None] = lambda person: None,
) -> dict[str, list[Image]]:
    """Return the clear crops of each labelled person. A person with none has an empty list.

    The crops are the boxes that `detect` finds at the labelled positions. For a person whom it never
    finds, they are cut where the labelled position projects into the image. A crop is left out if
    anybody stands in front of its person, labelled or not, and `on_hidden` is then called with the name.
    A camera that sees people elsewhere than at their labels raises InvalidInputError.
    """
    detected = {label.person: _EvenSample() for label in labels}
    projected = {label.person: _EvenSample() for label in labels}
    playback, rng = Playback(readings, report), np.random.default_rng(0)
    alignments = defaultdict[str, AlignmentCheck](AlignmentCheck)
    for frame, frame_labels in _labelled_frames(playback, labels):
        pixels = playback.pixels(frame)
        if pixels is None:
            continue
        playback.check(frame)
        # A dark or washed-out image shows no clothes. Its crops would match everybody in the same light.
        if check_image(frame.kind, pixels):
            continue
        as_mounted = playback.rig.camera_model(
            playback.rig.calibration_of(frame), frame.stamp_ns, pixels.shape[1], pixels.shape[0]
        )
        turns = QuarterTurns.of(as_mounted.mount)
        camera, pixels = as_mounted.turned(turns), turns.pixels(pixels)
        positions = np.array([(label.x, label.y) for label in frame_labels])
        found: list[Detection] = []
        if detect and camera.is_upright:
            everybody = detect(Image.lossless(pixels) if turns else frame.image).people
            found = [each for each in everybody if each.score >= LIKELY]
        alignments[frame.sensor].add(frame.stamp_ns, camera, found, [_as_scan(frame.stamp_ns, positions)])
        views = _match_detections(found, camera, positions)
        _add_clear_crops(detected, frame_labels, views, pixels)
        expected = _expected_views(found, camera, positions)
        for label, view, expectation in zip(frame_labels, views, expected, strict=True):
            if (seen := view or expectation) and seen.hidden and not seen.is_unhidden:
                on_hidden(label.person)
        if not all(detected[label.person].crops for label in frame_labels):
            for error in [(0, 0), *rng.normal(0, _TRACK_ERROR_M, (_CROPS_PER_LABEL - 1, 2))]:
                _add_clear_crops(
                    projected, frame_labels, _expected_views(found, camera, positions + error), pixels
                )
    if misaligned := [name for name, check in alignments.items() if check.finding]:
        raise InvalidInputError(
            f"the camera {misaligned[0]!r} sees people elsewhere than the labels put them, so its crops "
            "could show the wrong person; find its mount and clock offset with `whowhere calibrate`, and "
            "check that x and y are in the replay's frame"
        )
    return {person: sample.crops or projected[person].crops for person, sample in detected.items()}


def _as_scan(stamp_ns: int, positions: Floats) -> Tracks:
    """Present labelled positions, of shape (N, 2), as a laser's detections that are certain and moving."""
    return Tracks(stamp_ns, "", (), range_detections=np.hstack([positions, np.ones_like(positions)]))


def _add_clear_crops(
    samples: Mapping[str, _EvenSample],
    labels: Sequence[Label],
    views: Sequence[PersonView | None],
    pixels: Rgb,
) -> None:
    for label, view in zip(labels, views, strict=True):
        if view and view.is_unhidden and is_well_exposed(crop := view.crop(pixels)):
            samples[label.person].offer(Image.lossless(crop))


def _is_in_front(detection: Detection, camera: CameraModel, position: Floats) -> bool:
    """Say whether a detected person is clearly nearer to the camera than a position, x and y in metres."""
    lens = camera.base.apply(np.array([[camera.mount.x, camera.mount.y]]))[0, :2]
    seen = camera.observation(detection)
    lead = math.dist(position, lens) - math.dist((seen.x, seen.y), lens)
    # Nearly all of the variance lies along the camera's ray.
    return lead > max(_BODY_DEPTH_M, _RANGE_DEVIATIONS * math.sqrt(seen.xx + seen.yy))


def _expected_views(
    found: Sequence[Detection], camera: CameraModel, positions: Floats
) -> list[PersonView | None]:
    """Project a person at each position, hidden by the others and by the detected people in front."""
    size = camera.intrinsics.width, camera.intrinsics.height
    detected = views_of_boxes([each.box for each in found], *size)
    views = camera.views(positions.tolist())
    for index, view in enumerate(views):
        in_front = [
            other.mesh
            for each, other in zip(found, detected, strict=True)
            if view and other and _is_in_front(each, camera, positions[index])
        ]
        if view and in_front:
            *_, behind = views_of_meshes([*in_front, view.mesh], range(len(in_front) + 1), *size)
            views[index] = max(view, behind or view, key=attrgetter("hidden"))
    return views


def _overlap(expected: PersonView, box: Box) -> float:
    """Return a box's intersection over union with a projected person, from the front or from the side."""
    midline = expected.mesh.mean(axis=1, keepdims=True)
    narrow = midline + _SIDE_VIEW_WIDTH_SHARE * (expected.mesh - midline)
    side_view = Box(*narrow.min(axis=(0, 1)).tolist(), *narrow.max(axis=(0, 1)).tolist())
    return max(box.overlap(expected.box), box.overlap(side_view.intersection(expected.box)))


def _match_detections(
    found: Sequence[Detection], camera: CameraModel, positions: Floats
) -> list[PersonView | None]:
    """Return, for each position, the view of the detected person who stands there, or None if in doubt.

    `positions` is (N, 2): x and y in metres, in the coordinate frame of the tracks.
    """
    if not (boxes := [each.box for each in found]):
        return [None] * len(positions)
    views = views_of_boxes(boxes, camera.intrinsics.width, camera.intrinsics.height)
    expected = camera.views(positions.tolist())
    overlaps = np.array([[_overlap(view, box) if view else 0 for box in boxes] for view in expected])
    matches: list[PersonView | None] = []
    for row, best in enumerate(overlaps.argmax(axis=1).tolist()):
        overlap = overlaps[row, best]
        # The label itself is always counted.
        is_unambiguous = (overlaps[:, best] > overlap - _MIN_OVERLAP_MARGIN).sum() == 1
        # The box of somebody who hides the labelled person lies just where theirs would.
        is_theirs = overlap >= _MIN_OVERLAP and not _is_in_front(found[best], camera, positions[row])
        matches.append(views[best] if is_theirs and is_unambiguous else None)
    return matches


def _labelled_frames(playback: Playback, labels: Sequence[Label]) -> Iterator[tuple[Frame, list[Label]]]:
    """Yield each colour frame that has labels, with each person's label that is nearest to it in time."""
    by_person = defaultdict(list)
    for label in sorted(labels):
        by_person[label.person].append(label)
    is_paired = False
    for moment in playback.moments:
        for frame in moment:
            if isinstance(frame, Frame) and frame.kind is SensorKind.COLOR:
                nearest = (
                    _nearest_label(person_labels, frame.stamp_ns) for person_labels in by_person.values()
                )
                frame_labels = [
                    each for each in nearest if abs(each.stamp_ns - frame.stamp_ns) <= _MAX_LABEL_OFFSET_NS
                ]
                if frame_labels:
                    is_paired = True
                    yield frame, frame_labels
                else:
                    # A gap in the labels would otherwise be reported as a camera that fell silent.
                    playback.check(frame)
    if not is_paired:
        raise InvalidInputError("no label's stamp_ns lies within 0.1 s of a colour frame of the recording")


def _nearest_label(person_labels: Sequence[Label], stamp_ns: int) -> Label:
    """Return the label that is nearest to a stamp. The labels must be sorted by time."""
    index = bisect.bisect(person_labels, stamp_ns, key=attrgetter("stamp_ns"))
    return min(person_labels[max(index - 1, 0) : index + 1], key=lambda label: abs(label.stamp_ns - stamp_ns))
