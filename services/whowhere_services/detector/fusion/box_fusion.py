"""From each sensor's own boxes to one answer.

The surest sensor makes the case for a person, and the others add to it. What they can take away is bounded.
"""

import math
from collections.abc import Callable, Sequence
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

_MIN_LISTED_SCORE = 0.05
# A camera beside the first is carried over as if at this distance, where depth does not say.
_DEFAULT_DISTANCE_M = 3.0
_MIN_MATCH, _SAME_BODY_M = 0.35, 0.25
# Depth was learned mostly in simulation, so in a real room its log-odds are too high.
_DEPTH_PENALTY = 1.0
# A second sensor adds this share of its log-odds above those of a mere hint.
_SUPPORT_WEIGHT, _MIN_SUPPORT_LOGIT = 0.4, -2.0
_COLOR_MISS_LOGIT, _REFUTED_LOGIT = -2.0, -2.0
_REPLACE_BOX_MARGIN = 2.0


@dataclass
class _Candidate:
    box: Floats
    logits: dict[SensorKind, float] = field(default_factory=dict)

    @property
    def best_logit(self) -> float:
        return max(self.logits.values())


def detect(cameras: Sequence[CameraImage], find: BoxFinder) -> Detections:
    first, usable = cameras[0], {each.kind: each for each in cameras if not image_quality.is_blind(each)}
    if not usable:
        return Detections(present=False, blind=True)
    candidates: list[_Candidate] = []
    views = {}
    for kind, camera in usable.items():
        boxes, logits = find(kind, camera.pixels)
        width, height = camera.intrinsics.width, camera.intrinsics.height
        scale = width / camera.pixels.shape[1], height / camera.pixels.shape[0]
        boxes = np.vstack([(0, 0, width, height), boxes * (*scale, *scale)])
        distances = np.full(len(boxes), _DEFAULT_DISTANCE_M)
        if kind is SensorKind.DEPTH and camera is not first:
            distances[1:] = depth_position.rough_distances(camera, boxes[1:], _DEFAULT_DISTANCE_M)
        boxes = clip_to_image(
            camera.boxes_in_first_image(boxes, distances, first),
            first.intrinsics.width,
            first.intrinsics.height,
        )
        views[kind] = Box(*boxes[0])
        _associate(
            candidates,
            kind,
            ScoredBoxes(boxes[1:], logits - _DEPTH_PENALTY * (kind is SensorKind.DEPTH)),
            boxes[0],
        )

    boxes = np.reshape([each.box for each in candidates], (-1, 4))
    color = usable.get(SensorKind.COLOR)
    visibility = image_quality.visibility(color, boxes) if color and len(usable) > 1 else np.zeros(len(boxes))
    people = []
    for candidate, color_visibility, depth_check in zip(
        candidates, visibility, _depth_checks(candidates, first, usable.get(SensorKind.DEPTH)), strict=True
    ):
        box = Box(*candidate.box.tolist())
        observers = [
            kind for kind, view in views.items() if kind in candidate.logits or view.intersection(box).area
        ]
        evidence = _evidence(candidate, observers, float(color_visibility), depth_check.is_refuted)
        people.append(Detection(box, _probability(evidence), depth_check.position, evidence))
    people = _merge_by_position(sorted(people, key=lambda person: -person.score), first)
    nobody = Evidence(**{str(kind): MIN_LOGIT / len(usable) for kind in usable})
    evidence = people[0].evidence if people else nobody
    score, count = _probability(evidence), sum(person.score >= LIKELY for person in people)
    listed = tuple(person for person in people if person.score >= _MIN_LISTED_SCORE)
    return Detections(score >= LIKELY, listed, count=count, score=score, evidence=evidence)


def _merge_by_position(people: Sequence[Detection], first: CameraImage) -> list[Detection]:
    """Of boxes that lie on each other, and that depth puts in one place, the surest."""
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
    return 0.5 + math.tanh(sum(evidence.parts().values()) / 2) / 2


def _associate(candidates: list[_Candidate], kind: SensorKind, found: ScoredBoxes, view: Floats) -> None:
    """Each box, best first, goes to the earlier sensors' candidate that it fits, or becomes a new one."""
    earlier = list(candidates)
    # A narrow sensor sees only part of a body.
    shown = np.reshape([each.box for each in earlier], (-1, 4)).clip(
        np.tile(view[:2], 2), np.tile(view[2:], 2)
    )
    sizes = areas(found.boxes)
    fits = np.maximum(
        pairwise_iou(found.boxes, shown),
        0.45 * intersection_areas(found.boxes, shown) / sizes[:, None].clip(1e-9),
    )
    for box, logit, fit in zip(
        found.boxes[sizes > 0], found.logits[sizes > 0].tolist(), fits[sizes > 0], strict=True
    ):
        near = [(earlier[index], fit[index]) for index in np.flatnonzero(fit > _MIN_MATCH)]
        if not near:
            candidates.append(_Candidate(box, {kind: logit}))
        elif free := [(each, share) for each, share in near if kind not in each.logits]:
            match, _ = max(free, key=lambda pair: pair[1] + 0.06 * pair[0].best_logit)
            if match.best_logit < min(0, logit - _REPLACE_BOX_MARGIN):
                match.box = box
            match.logits[kind] = logit


def _depth_checks(
    candidates: Sequence[_Candidate], first: CameraImage, depth: CameraImage | None
) -> list[DepthCheck]:
    """The likely are judged first, and of those the lowest in the picture, who stand in front."""
    checks = [DepthCheck()] * len(candidates)
    if depth and candidates:
        cloud = depth_position.PointCloud(depth, first)
        for index, each in sorted(
            enumerate(candidates), key=lambda pair: (pair[1].best_logit < 0, -pair[1].box[3])
        ):
            if each.best_logit > _MIN_SUPPORT_LOGIT - 1:
                checks[index] = cloud.check(Box(*each.box.tolist()), reserve_points=each.best_logit >= 0)
    return checks


def _evidence(
    candidate: _Candidate, observers: Sequence[SensorKind], color_visibility: float, is_refuted: bool
) -> Evidence:
    def supporting_logit(kind: SensorKind) -> float:
        margin = candidate.logits.get(kind, MIN_LOGIT) - _MIN_SUPPORT_LOGIT
        if margin > 0:
            return _SUPPORT_WEIGHT * margin
        # Only colour misses so seldom that its silence means something, and only where it sees well.
        return (
            color_visibility * _COLOR_MISS_LOGIT * min(margin / (MIN_LOGIT - _MIN_SUPPORT_LOGIT), 1)
            if kind is SensorKind.COLOR
            else 0.0
        )

    def parts_if_primary(primary: SensorKind) -> dict[SensorKind, float]:
        parts = {
            kind: candidate.logits[kind] if kind is primary else supporting_logit(kind) for kind in observers
        }
        if is_refuted:
            # A picture of a person explains the colour, however good. It does not explain the heat.
            depth_part = min(parts.get(SensorKind.DEPTH, 0.0), 0.0)
            parts[SensorKind.DEPTH] = depth_part + _REFUTED_LOGIT - max(parts.get(SensorKind.COLOR, 0.0), 0.0)
        return parts

    parts = max(map(parts_if_primary, candidate.logits), key=lambda each: sum(each.values()))
    return Evidence(**{str(kind): part for kind, part in parts.items()})
