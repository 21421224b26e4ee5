"""Fuses the boxes that each camera found into one list of people (late fusion in log-odds).

Boxes of different cameras that overlap in the first image become one candidate. One camera, the primary,
gives the candidate its log-odds, and the others add to them. What the others can subtract is bounded, so a
camera that misses a person cannot overrule one that is sure.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from whowhere.geometry import Box, Floats
from whowhere.images import Pixels
from whowhere.readings import SensorKind
from whowhere.results.detections import LIKELY, Detection, Detections, Evidence
from whowhere_services.detector.boxes import (
    MIN_LOGIT,
    ScoredBoxes,
    areas,
    clip_to_image,
    intersection_areas,
    pairwise_iou,
)
from whowhere_services.detector.fusion import depth_position, image_quality
from whowhere_services.detector.fusion.camera_group import CameraImage
from whowhere_services.detector.fusion.depth_position import DepthCheck

BoxFinder = Callable[[SensorKind, Pixels], ScoredBoxes]
"""Finds the people in one camera's image, with boxes in that image's own pixels."""

# People with a lower probability are left out of the answer.
_MIN_LISTED_SCORE = 0.05
# A box is reprojected into the first image as if it showed something this far away, unless depth gives its
# distance. It matters only for cameras that are mounted apart.
_DEFAULT_DISTANCE_M = 3.0
# A box can join a candidate if their IoU is above this. A lower value joins more boxes of different people.
_MIN_MATCH = 0.35
# The share of a box that lies inside a candidate, times this, may stand in for their IoU. A box on a part of
# a body thus joins the candidate if more than about 78 % of it is inside.
_CONTAINMENT_WEIGHT = 0.45
# When a box matches several candidates, each unit of a candidate's log-odds counts as this much IoU.
_LOGIT_PREFERENCE = 0.06
# An unlikely candidate takes over a later camera's box if that box has this much more log-odds.
_REPLACE_BOX_MARGIN = 2.0
# Two people who are closer than this are one, if the boxes also share over half of the smaller box.
_SAME_BODY_M = 0.25
# These log-odds are subtracted from each box that is found in depth. The network learned depth mostly in
# simulation, so in a real room it is too sure.
_DEPTH_PENALTY = 1.0
# A camera other than the primary supports a candidate only if its own log-odds are above this.
_MIN_SUPPORT_LOGIT = -2.0
# It then adds this share of its log-odds above that limit. A higher value rewards agreement more.
_SUPPORT_WEIGHT = 0.4
# These log-odds are added if the colour camera sees the place well and finds nobody there.
_COLOR_MISS_LOGIT = -2.0
# These log-odds are added if depth shows that the candidate is flat, or of a size that no person has.
_REFUTED_LOGIT = -2.0
# Candidates with lower log-odds get no depth check, and so no position.
_MIN_CHECKED_LOGIT = -3.0


@dataclass
class _Candidate:
    """Is a possible person: a box in the first image, and the log-odds from each camera that found it."""

    box: Floats
    logits: dict[SensorKind, float] = field(default_factory=dict)

    @property
    def best_logit(self) -> float:
        return max(self.logits.values())


def detect(cameras: Sequence[CameraImage], find: BoxFinder) -> Detections:
    """Run `find` on each camera that is not blind, and return the fused people, best first."""
    first = cameras[0]
    usable = {camera.kind: camera for camera in cameras if not image_quality.is_blind(camera)}
    if not usable:
        return Detections(present=False, blind=True)

    candidates: list[_Candidate] = []
    views: dict[SensorKind, Box] = {}
    for kind, camera in usable.items():
        found, view = _find_in_first_image(camera, first, find)
        views[kind] = Box(*view)
        _associate(candidates, kind, found, view)

    people = _scored(candidates, first, usable, views)
    people = _merge_by_position(sorted(people, key=lambda person: -person.score), first)
    nobody = Evidence(**{str(kind): MIN_LOGIT / len(usable) for kind in usable})
    evidence = people[0].evidence if people else nobody
    score = _probability(evidence)
    count = sum(person.score >= LIKELY for person in people)
    listed = tuple(person for person in people if person.score >= _MIN_LISTED_SCORE)
    return Detections(score >= LIKELY, listed, count=count, score=score, evidence=evidence)


def _find_in_first_image(
    camera: CameraImage, first: CameraImage, find: BoxFinder
) -> tuple[ScoredBoxes, Floats]:
    """Return one camera's boxes, and the box of its whole view, both in the first camera's pixels."""
    boxes, logits = find(camera.kind, camera.pixels)
    width, height = camera.intrinsics.width, camera.intrinsics.height
    scale = width / camera.pixels.shape[1], height / camera.pixels.shape[0]
    # The whole view is reprojected with the boxes, as their row 0.
    boxes = np.vstack([(0, 0, width, height), boxes * (*scale, *scale)])
    distances = np.full(len(boxes), _DEFAULT_DISTANCE_M)
    if camera.kind is SensorKind.DEPTH:
        logits = logits - _DEPTH_PENALTY
        if camera is not first:
            distances[1:] = depth_position.rough_distances(camera, boxes[1:], _DEFAULT_DISTANCE_M)
    boxes = camera.boxes_in_first_image(boxes, distances, first)
    boxes = clip_to_image(boxes, first.intrinsics.width, first.intrinsics.height)
    return ScoredBoxes(boxes[1:], logits), boxes[0]


def _scored(
    candidates: Sequence[_Candidate],
    first: CameraImage,
    usable: Mapping[SensorKind, CameraImage],
    views: Mapping[SensorKind, Box],
) -> list[Detection]:
    """Return each candidate with its probability and, where depth gives one, its position."""
    boxes = np.reshape([candidate.box for candidate in candidates], (-1, 4))
    color = usable.get(SensorKind.COLOR)
    # The visibility in colour matters only for what another camera found.
    visibilities = (
        image_quality.visibility(color, boxes) if color and len(usable) > 1 else np.zeros(len(boxes))
    )
    checks = _depth_checks(candidates, first, usable.get(SensorKind.DEPTH))
    people = []
    for candidate, visibility, check in zip(candidates, visibilities, checks, strict=True):
        box = Box(*candidate.box.tolist())
        observers = [
            kind for kind, view in views.items() if kind in candidate.logits or view.intersection(box).area
        ]
        evidence = _evidence(candidate, observers, float(visibility), check.is_refuted)
        people.append(Detection(box, _probability(evidence), check.position, evidence))
    return people


def _merge_by_position(people: Sequence[Detection], first: CameraImage) -> list[Detection]:
    """Drop each person whose box and position nearly equal those of an earlier one.

    `people` are sorted best first. Two boxes on one body would otherwise start two tracks.
    """
    axes = 2 if first.is_floor_known else 3

    def is_same_body(some: Detection, other: Detection) -> bool:
        return (
            some.position is not None
            and other.position is not None
            and math.dist(some.position[:axes], other.position[:axes]) < _SAME_BODY_M
            and some.box.intersection(other.box).area > min(some.box.area, other.box.area) / 2
        )

    kept: list[Detection] = []
    for person in people:
        if not any(is_same_body(person, better) for better in kept):
            kept.append(person)
    return kept


def _probability(evidence: Evidence) -> float:
    """Return the logistic function of the summed log-odds. Written with tanh, it cannot overflow."""
    return 0.5 + math.tanh(sum(evidence.parts().values()) / 2) / 2


def _associate(candidates: list[_Candidate], kind: SensorKind, found: ScoredBoxes, view: Floats) -> None:
    """Match one camera's boxes greedily to the earlier cameras' candidates, and update `candidates`.

    A box that matches no candidate becomes a new one. A box whose matches already have a box from this camera
    is dropped. `view` is the box that this camera's whole image covers in the first image.
    """
    earlier = list(candidates)
    # A camera with a narrow view sees only a part of a body, so the candidates are cut to its view.
    visible = np.reshape([each.box for each in earlier], (-1, 4))
    visible = visible.clip(np.tile(view[:2], 2), np.tile(view[2:], 2))
    sizes = areas(found.boxes)
    containment = _CONTAINMENT_WEIGHT * intersection_areas(found.boxes, visible) / sizes[:, None].clip(1e-9)
    similarities = np.maximum(pairwise_iou(found.boxes, visible), containment)
    in_view = sizes > 0
    for box, logit, similarity in zip(
        found.boxes[in_view], found.logits[in_view].tolist(), similarities[in_view], strict=True
    ):
        matches = [(earlier[index], similarity[index]) for index in np.flatnonzero(similarity > _MIN_MATCH)]
        if not matches:
            candidates.append(_Candidate(box, {kind: logit}))
        elif free := [(each, value) for each, value in matches if kind not in each.logits]:
            match, _ = max(free, key=lambda pair: pair[1] + _LOGIT_PREFERENCE * pair[0].best_logit)
            if match.best_logit < min(0, logit - _REPLACE_BOX_MARGIN):
                match.box = box
            match.logits[kind] = logit


def _depth_checks(
    candidates: Sequence[_Candidate], first: CameraImage, depth: CameraImage | None
) -> list[DepthCheck]:
    """Return what the depth image says of each candidate, in the candidates' order.

    Likely candidates are checked first, and among them those that end lowest in the image, because they stand
    in front. Their points are then reserved, so that the people behind them get other points.
    """
    checks = [DepthCheck()] * len(candidates)
    if depth and candidates:
        cloud = depth_position.PointCloud(depth, first)
        for index, each in sorted(
            enumerate(candidates), key=lambda pair: (pair[1].best_logit < 0, -pair[1].box[3])
        ):
            if each.best_logit > _MIN_CHECKED_LOGIT:
                checks[index] = cloud.check(Box(*each.box.tolist()), reserve_points=each.best_logit >= 0)
    return checks


def _evidence(
    candidate: _Candidate, observers: Sequence[SensorKind], color_visibility: float, is_refuted: bool
) -> Evidence:
    """Return each camera's part of the candidate's log-odds.

    `observers` are the cameras that found the candidate or whose view covers it. Each camera that found it is
    tried as the primary, and the highest sum is kept.
    """

    def supporting_logit(kind: SensorKind) -> float:
        margin = candidate.logits.get(kind, MIN_LOGIT) - _MIN_SUPPORT_LOGIT
        if margin > 0:
            return _SUPPORT_WEIGHT * margin
        # Only the colour network misses people so seldom that a missing box is evidence, and only where the
        # place is well visible.
        if kind is not SensorKind.COLOR:
            return 0.0
        miss = min(margin / (MIN_LOGIT - _MIN_SUPPORT_LOGIT), 1)
        return color_visibility * _COLOR_MISS_LOGIT * miss

    def parts_if_primary(primary: SensorKind) -> dict[SensorKind, float]:
        parts = {
            kind: candidate.logits[kind] if kind is primary else supporting_logit(kind) for kind in observers
        }
        if is_refuted:
            # A poster of a person would explain any score in colour, so that part is cancelled. A poster is
            # not warm, so the thermal part stays.
            depth_part = min(parts.get(SensorKind.DEPTH, 0.0), 0.0)
            parts[SensorKind.DEPTH] = depth_part + _REFUTED_LOGIT - max(parts.get(SensorKind.COLOR, 0.0), 0.0)
        return parts

    parts = max(map(parts_if_primary, candidate.logits), key=lambda each: sum(each.values()))
    return Evidence(**{str(kind): part for kind, part in parts.items()})
