"""Cuts people out of a colour frame, and has the identity service describe them.

This happens before the tracker assigns the detections, so that it can use their embeddings. The same answers
then become evidence about the tracks that took them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from whowhere.faults import FaultCode
from whowhere.geometry import Box
from whowhere.images import Image, Pixels, Rgb
from whowhere.readings import Frame, SensorKind
from whowhere.results import Detection, Identification
from whowhere.results.detections import LIKELY
from whowhere_services.common.checks import Finding
from whowhere_services.common.checks.images import is_well_exposed, thumbnail
from whowhere_services.common.orientation import QuarterTurns
from whowhere_services.common.person_view import PersonView, cut_out, has_own_face, head_box, views_of_boxes
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.gateway.backends.identity import IdentitySession
from whowhere_services.gateway.identification.appearance import ClearCrop
from whowhere_services.gateway.identification.face_answers import FaceAnswer, split_answer
from whowhere_services.gateway.identification.resolver import IdentityResolver
from whowhere_services.gateway.identification.track_identity import CropEvidence
from whowhere_services.runtime.decoding import LARGE_PIXELS, in_thread

# A detection plainly continues a track if its intersection over union with that track's box reaches the first
# of these, and that with every other track's box stays under the second. On `pets` and `adl`, leaving such
# detections out saves over half of the crops, and costs under one point of IDF1.
_SAME_BOX_OVERLAP = 0.5
_RIVAL_BOX_OVERLAP = 0.2
# A picture of a head is shrunk to this size. The face in it is then about as large as the face network needs.
_MOST_HEAD_PX = 320
_HEAD_JPEG_QUALITY = 90


class _Pictures(NamedTuple):
    """What is cut from a frame for one person."""

    pixels: Rgb
    image: Image
    head: Rgb | None
    """It is neither stretched nor enlarged. It is None if it could show somebody else's face."""


class IdentifiedCrop(NamedTuple):
    """A crop, and what the identity service said of it."""

    pictures: _Pictures
    answer: Identification
    """The answer of the clothes alone."""
    face: FaceAnswer | None
    enrolled: int
    """The number of people who were in the gallery."""

    def evidence(self, stamp_ns: int, view: PersonView) -> CropEvidence:
        """Return the crop as evidence, now that it is known who stands in front of whom."""
        pixels, image, head = self.pictures
        to_learn = None
        if view.is_unhidden:
            to_learn = ClearCrop(image, None if head is None else Image.jpeg(head, _HEAD_JPEG_QUALITY))
        quality = view.quality(pixels)
        return CropEvidence(stamp_ns, self.answer, self.enrolled, quality, view.is_clear, to_learn, self.face)


def detections_to_describe(
    people: Sequence[Detection], track_boxes: Mapping[int, Box], is_due: Callable[[int], bool]
) -> list[int]:
    """Return the indices of the detections whose appearance is worth its cost.

    A detection that plainly continues one track is chosen if that track is due for a crop. Any other
    detection is new or ambiguous, and is chosen if it is likely to be a person.
    """
    chosen = []
    for index, person in enumerate(people):
        overlaps = {number: person.box.overlap(box) for number, box in track_boxes.items()}
        near = [number for number, overlap in overlaps.items() if overlap > _RIVAL_BOX_OVERLAP]
        continues_one = len(near) == 1 and overlaps[near[0]] >= _SAME_BOX_OVERLAP
        is_wanted = is_due(near[0]) if continues_one else person.score >= LIKELY
        if is_wanted:
            chosen.append(index)
    return chosen


class CropIdentifier:
    """Identifies the crops of one camera. Boxes and views are in the frame turned upright."""

    def __init__(
        self, validator: ReadingValidator, identity: IdentitySession, resolver: IdentityResolver
    ) -> None:
        self._validator, self._identity, self._resolver = validator, identity, resolver
        self._tracks_in_view: set[int] = set()

    @property
    def failure(self) -> str:
        """The reason why the identity service cannot be asked just now, or an empty string."""
        return self._identity.failure

    async def identify_detections(
        self, frame: Frame, turns: QuarterTurns, people: Sequence[Detection], track_boxes: Mapping[int, Box]
    ) -> dict[int, IdentifiedCrop]:
        """Identify those detections that need it, and return the crops by the detections' indices.

        `track_boxes` are the boxes in which the tracks are expected, by track number.
        """
        if not self._can_identify(frame):
            return {}
        size = turns.size(*frame.image.size())
        chosen = detections_to_describe(people, track_boxes, partial(self._is_due, frame))
        # Each box is looked at alone, because it is not yet known which of the others are people.
        views = {index: views_of_boxes([people[index].box], *size)[0] for index in chosen}
        usable = {index: view for index, view in views.items() if view and view.is_usable}
        boxes = {index: each.box for index, each in enumerate(people) if each.score >= LIKELY}
        tracks = {index: _likeliest_track(people[index].box, track_boxes) for index in usable}
        return await self._identify(frame, turns, usable, boxes, tracks)

    async def identify_tracks(
        self, frame: Frame, turns: QuarterTurns, views: Mapping[int, PersonView]
    ) -> None:
        """Identify the tracks that are due, from views that no detector has given, and add the evidence."""
        if self._can_identify(frame):
            due = {k: view for k, view in views.items() if view.is_usable and self._is_due(frame, k)}
            boxes = {number: view.box for number, view in views.items()}
            crops = await self._identify(frame, turns, due, boxes, {number: number for number in due})
            self.add_evidence(frame, crops, views)

    def undecided(self, frame: Frame, tracks: Iterable[int]) -> list[int]:
        """Return those of the tracks that wait for a verdict, and could be identified from this frame."""
        if not self._can_identify(frame):
            return []
        return [number for number in tracks if self._resolver.awaits_verdict(number, frame.stamp_ns)]

    async def identify_undecided(self, frame: Frame, turns: QuarterTurns, boxes: Mapping[int, Box]) -> None:
        """Identify the tracks that wait for a verdict, from boxes that optical flow has carried.

        Such a box can slip to a neighbour, so it is used only while nobody stands in front of it.
        """
        if due := self.undecided(frame, boxes):
            size = turns.size(*frame.image.size())
            all_views = dict(zip(boxes, views_of_boxes(list(boxes.values()), *size), strict=True))
            views = {number: view for number in due if (view := all_views[number]) and view.is_unhidden}
            crops = await self._identify(frame, turns, views, boxes, {number: number for number in views})
            for number, crop in crops.items():
                self._resolver.add_evidence(number, crop.evidence(frame.stamp_ns, views[number]))

    def add_evidence(
        self, frame: Frame, crops: Mapping[int, IdentifiedCrop], views: Mapping[int, PersonView]
    ) -> None:
        """Give the resolver the crops of those tracks that are due. Both mappings are by track number."""
        in_view = set()
        for number, view in views.items():
            if not view.is_usable:
                continue
            if self._is_due(frame, number):
                if number not in crops:
                    continue
                self._resolver.add_evidence(number, crops[number].evidence(frame.stamp_ns, view))
            in_view.add(number)
        self._tracks_in_view = in_view

    def _can_identify(self, frame: Frame) -> bool:
        # After a failure, the tracker must not wait for more calls. `refresh_names` notices the recovery.
        return frame.kind is SensorKind.COLOR and self._identity.is_configured and not self._identity.failure

    def _is_due(self, frame: Frame, track: int) -> bool:
        # While it was out of view, a track may have passed to somebody else, so it is checked at once.
        return track not in self._tracks_in_view or self._resolver.wants_crop(track, frame.stamp_ns)

    async def _identify(
        self,
        frame: Frame,
        turns: QuarterTurns,
        views: Mapping[int, PersonView],
        everybody: Mapping[int, Box],
        tracks: Mapping[int, int | None],
    ) -> dict[int, IdentifiedCrop]:
        """All mappings have the same kind of key. `tracks` gives the track that each view is likely to be."""
        if not views:
            return {}
        generation = self._resolver.generation
        cut = partial(_cut_pictures, frame, turns, views, everybody)
        small, pictures = await in_thread(frame.image.pixel_count(), cut)
        # In a badly exposed image nobody looks like their outfits, and staff would be taken for strangers.
        if not self._validator.inspect_pixels(frame, small) or not pictures:
            return {}
        heads = {
            place: Image.lossless(each.head)
            for place, (key, each) in enumerate(pictures.items())
            if each.head is not None and self._resolver.wants_face(tracks[key], frame.stamp_ns)
        }
        response = await self._identity.identify([each.image for each in pictures.values()], heads)
        # If the tracker was lost meanwhile, the tracks' numbers now mean other people.
        if response is None or generation != self._resolver.generation:
            return {}
        self._note_face_problem(frame, response.face_problem)
        return {
            key: IdentifiedCrop(each, *split_answer(Identification.from_proto(answer)), response.enrolled)
            for (key, each), answer in zip(pictures.items(), response.identifications, strict=True)
        }

    def _note_face_problem(self, frame: Frame, problem: str) -> None:
        finding = Finding(FaultCode.SERVICE_UNAVAILABLE, f"only clothes give names, because {problem}")
        self._validator.note_used(frame, finding if problem else None, step="faces")


def _likeliest_track(box: Box, track_boxes: Mapping[int, Box]) -> int | None:
    overlap, number = max(
        ((box.overlap(each), number) for number, each in track_boxes.items()), default=(0, 0)
    )
    return number if overlap > _RIVAL_BOX_OVERLAP else None


def _cut_pictures(
    frame: Frame, turns: QuarterTurns, views: Mapping[int, PersonView], everybody: Mapping[int, Box]
) -> tuple[Pixels, dict[int, _Pictures]]:
    """Decode a frame. Returns a thumbnail of it, and the pictures of each person who is well exposed."""
    pixels = frame.pixels(LARGE_PIXELS)
    scale, upright = pixels.shape[1] / frame.image.size()[0], turns.pixels(pixels)
    pictures = {}
    for key, view in views.items():
        if is_well_exposed(crop := view.crop(upright, scale)):
            head = None
            if has_own_face(view.box, (box for other, box in everybody.items() if other != key)):
                head = cut_out(upright, Box(*(scale * each for each in head_box(view.box))), _MOST_HEAD_PX)
            pictures[key] = _Pictures(crop, Image.lossless(crop), head)
    return thumbnail(pixels), pictures
