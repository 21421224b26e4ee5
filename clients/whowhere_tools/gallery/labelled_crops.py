"""Cuts the crops of everybody in a recording, and groups them by the labels that a replay gives."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from whowhere.geometry import Box
from whowhere.images import Image, Rgb
from whowhere.readings import Frame, SensorKind
from whowhere.results import Detection, People
from whowhere.results.detections import LIKELY
from whowhere_services.common.checks.calibrations import impossible_mount
from whowhere_services.common.checks.images import check_image, is_well_exposed
from whowhere_services.common.orientation import QuarterTurns
from whowhere_services.common.person_view import PersonView, cut_out, views_of_boxes
from whowhere_services.common.sampling import even_sample
from whowhere_tools.gallery.labelled_recording import Detect
from whowhere_tools.sources.playback import Playback

# Crops of one person that are closer in time than this are near copies.
_LEAST_PERIOD_NS = 150_000_000
# This many of a person's frames are tried at most. An outfit keeps 64 views, and some frames give no crop.
_MOST_FRAMES_PER_LABEL = 100
# A detection is a labelled person's if their boxes have this intersection over union.
_LEAST_OVERLAP = 0.5
# Any detection from this score on can hide a person, as in the gateway.
_LEAST_SCORE = 0.25
# A crop is shrunk to this height. That is enough for a descriptor, and for the user to see who it is.
_MOST_HEIGHT_PX = 256
_JPEG_QUALITY = 95

FrameKey = tuple[str, int]
"""A camera's name, and the stamp of one of its frames."""
BoxesByFrame = Mapping[FrameKey, Mapping[str, Box]]
"""For each frame, the box of each label in it."""


class Crop(NamedTuple):
    """A JPEG picture of one person, and the stamp of its frame."""

    stamp_ns: int
    image: Image


def boxes_to_cut(results: Iterable[People]) -> BoxesByFrame:
    """Return a sample of each labelled person's boxes, evenly spread over a replay that names nobody."""
    by_label = defaultdict[str, list[tuple[FrameKey, Box]]](list)
    last_ns: dict[tuple[str, str], int] = {}
    for result in results:
        for person in (each for each in result.people if each.label and each.track.seen):
            for camera, box in person.track.boxes.items():
                stamp_ns, before_ns = result.image_stamps_ns[camera], last_ns.get((person.label, camera))
                if before_ns is None or abs(stamp_ns - before_ns) >= _LEAST_PERIOD_NS:
                    last_ns[person.label, camera] = stamp_ns
                    by_label[person.label].append(((camera, stamp_ns), box))
    by_frame = defaultdict[FrameKey, dict[str, Box]](dict)
    for label, own in by_label.items():
        for key, box in even_sample(own, _MOST_FRAMES_PER_LABEL):
            by_frame[key][label] = box
    return by_frame


def crops_by_label(playback: Playback, wanted: BoxesByFrame, detect: Detect) -> dict[str, list[Crop]]:
    """Return each label's crops that are clear and that no other detection hides, in order of appearance.

    A result's box may only be projected from a laser's track, so the detector finds the people again.
    """
    crops = defaultdict[str, list[Crop]](list)
    for frame in _colour_frames(playback):
        boxes = wanted.get((frame.sensor, frame.stamp_ns))
        if not boxes or (pixels := playback.pixels(frame)) is None or check_image(frame.kind, pixels):
            continue
        mount = playback.rig.calibration_of(frame).mount
        turns = QuarterTurns.of(mount if mount and not impossible_mount(mount) else None)
        upright = turns.pixels(pixels)
        people = detect(Image.lossless(upright) if turns else frame.image).people
        turned = {label: turns.box(box, *frame.image.size()) for label, box in boxes.items()}
        for label, view in _unhidden_views(turned, people, upright).items():
            if is_well_exposed(crop := cut_out(upright, view.box, _MOST_HEIGHT_PX)):
                crops[label].append(Crop(frame.stamp_ns, Image.jpeg(crop, _JPEG_QUALITY)))
    return crops


def _colour_frames(playback: Playback) -> Iterator[Frame]:
    for moment in playback.moments:
        yield from (each for each in moment if isinstance(each, Frame) and each.kind is SensorKind.COLOR)


def _unhidden_views(
    boxes: Mapping[str, Box], people: Sequence[Detection], pixels: Rgb
) -> dict[str, PersonView]:
    """Return the view of each labelled person who matches exactly one detection, and is in full view."""
    people = [each for each in people if each.score >= _LEAST_SCORE]
    views = views_of_boxes([each.box for each in people], pixels.shape[1], pixels.shape[0])
    matches = {
        label: [index for index, each in enumerate(people) if each.box.overlap(box) >= _LEAST_OVERLAP]
        for label, box in boxes.items()
    }
    claimed = [index for own in matches.values() for index in own]
    sure = {label: own[0] for label, own in matches.items() if len(own) == 1 and claimed.count(own[0]) == 1}
    return {
        label: view
        for label, index in sure.items()
        if people[index].score >= LIKELY and (view := views[index]) and view.is_unhidden
    }
