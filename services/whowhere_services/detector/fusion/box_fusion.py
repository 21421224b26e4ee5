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
from whowhere_services.detector.boxes import LEAST_LOGIT, ScoredBoxes, areas, overlaps, shared_areas, within
from whowhere_services.detector.fusion import depth_position, image_quality
from whowhere_services.detector.fusion.camera_group import CameraImage
from whowhere_services.detector.fusion.depth_position import DepthCheck

Finder = Callable[[SensorKind, Pixels], ScoredBoxes]

_LEAST_SCORE = 0.05
# A camera beside the first is carried over as if at this distance, where depth does not say.
_USUAL_DISTANCE_M = 3.0
_SAME_PERSON, _ELBOW_ROOM_M = 0.35, 0.25
# Depth was learned mostly in simulation, so in a real room its log-odds are too high.
_DEPTH_CAUTION = 1.0
# A second sensor adds this share of its log-odds above those of a mere hint.
_SUPPORT, _HINT = 0.4, -2.0
_COLOR_SILENCE, _REFUTED = -2.0, -2.0
_MUCH_SURER = 2.0


@dataclass
class _Candidate:
    box: Floats
    logits: dict[SensorKind, float] = field(default_factory=dict)

    @property
    def best(self) -> float:
        return max(self.logits.values())


def detect(cameras: Sequence[CameraImage], find: Finder) -> Detections:
    first, seeing = cameras[0], {each.kind: each for each in cameras if not image_quality.is_blind(each)}
    if not seeing:
        return Detections(present=False, blind=True)
    candidates: list[_Candidate] = []
    views = {}
    for kind, camera in seeing.items():
        boxes, logits = find(kind, camera.pixels)
        width, height = camera.lens.width, camera.lens.height
        scale = width / camera.pixels.shape[1], height / camera.pixels.shape[0]
        boxes = np.vstack([(0, 0, width, height), boxes * (*scale, *scale)])
        distances = np.full(len(boxes), _USUAL_DISTANCE_M)
        if kind is SensorKind.DEPTH and camera is not first:
            distances[1:] = depth_position.distances(camera, boxes[1:], _USUAL_DISTANCE_M)
        boxes = within(camera.carried(boxes, distances, first), first.lens.width, first.lens.height)
        views[kind] = Box(*boxes[0])
        _join(
            candidates,
            kind,
            ScoredBoxes(boxes[1:], logits - _DEPTH_CAUTION * (kind is SensorKind.DEPTH)),
            boxes[0],
        )

    boxes = np.reshape([each.box for each in candidates], (-1, 4))
    color = seeing.get(SensorKind.COLOR)
    clearness = image_quality.clearness(color, boxes) if color and len(seeing) > 1 else np.zeros(len(boxes))
    people = []
    for candidate, clear, verdict in zip(
        candidates, clearness, _verdicts(candidates, first, seeing.get(SensorKind.DEPTH)), strict=True
    ):
        box = Box(*candidate.box.tolist())
        watching = [
            kind for kind, view in views.items() if kind in candidate.logits or view.intersection(box).area
        ]
        evidence = _weighed(candidate, watching, float(clear), verdict.is_refuted)
        people.append(Detection(box, _probability(evidence), verdict.position, evidence))
    people = _one_a_body(sorted(people, key=lambda person: -person.score), first)
    nobody = Evidence(**{str(kind): LEAST_LOGIT / len(seeing) for kind in seeing})
    evidence = people[0].evidence if people else nobody
    score, count = _probability(evidence), sum(person.score >= LIKELY for person in people)
    listed = tuple(person for person in people if person.score >= _LEAST_SCORE)
    return Detections(score >= LIKELY, listed, count=count, score=score, evidence=evidence)


def _one_a_body(people: Sequence[Detection], first: CameraImage) -> list[Detection]:
    """Of boxes that lie on each other, and that depth puts in one place, the surest."""
    axes = 2 if first.sees_floor_at_zero else 3

    def are_one(some: Detection, other: Detection) -> bool:
        return (
            some.position is not None
            and other.position is not None
            and math.dist(some.position[:axes], other.position[:axes]) < _ELBOW_ROOM_M
            and some.box.intersection(other.box).area > min(some.box.area, other.box.area) / 2
        )

    kept: list[Detection] = []
    for person in people:
        if not any(are_one(person, surer) for surer in kept):
            kept.append(person)
    return kept


def _probability(evidence: Evidence) -> float:
    return 0.5 + math.tanh(sum(evidence.parts().values()) / 2) / 2


def _join(candidates: list[_Candidate], kind: SensorKind, found: ScoredBoxes, view: Floats) -> None:
    """Each box, best first, goes to the earlier sensors' candidate that it fits, or becomes a new one."""
    earlier = list(candidates)
    # A narrow sensor sees only part of a body.
    shown = np.reshape([each.box for each in earlier], (-1, 4)).clip(
        np.tile(view[:2], 2), np.tile(view[2:], 2)
    )
    sizes = areas(found.boxes)
    fits = np.maximum(
        overlaps(found.boxes, shown), 0.45 * shared_areas(found.boxes, shown) / sizes[:, None].clip(1e-9)
    )
    for box, logit, fit in zip(
        found.boxes[sizes > 0], found.logits[sizes > 0].tolist(), fits[sizes > 0], strict=True
    ):
        near = [(earlier[index], fit[index]) for index in np.flatnonzero(fit > _SAME_PERSON)]
        if not near:
            candidates.append(_Candidate(box, {kind: logit}))
        elif free := [(each, share) for each, share in near if kind not in each.logits]:
            match, _ = max(free, key=lambda pair: pair[1] + 0.06 * pair[0].best)
            if match.best < min(0, logit - _MUCH_SURER):
                match.box = box
            match.logits[kind] = logit


def _verdicts(
    candidates: Sequence[_Candidate], first: CameraImage, depth: CameraImage | None
) -> list[DepthCheck]:
    """The likely are judged first, and of those the lowest in the picture, who stand in front."""
    verdicts = [DepthCheck()] * len(candidates)
    if depth and candidates:
        cloud = depth_position.Cloud(depth, first)
        for index, each in sorted(
            enumerate(candidates), key=lambda pair: (pair[1].best < 0, -pair[1].box[3])
        ):
            if each.best > _HINT - 1:
                verdicts[index] = cloud.verdict(Box(*each.box.tolist()), claims=each.best >= 0)
    return verdicts


def _weighed(
    candidate: _Candidate, watching: Sequence[SensorKind], clear: float, is_refuted: bool
) -> Evidence:
    def seconding(kind: SensorKind) -> float:
        above_hint = candidate.logits.get(kind, LEAST_LOGIT) - _HINT
        if above_hint > 0:
            return _SUPPORT * above_hint
        # Only colour misses so seldom that its silence means something, and only where it sees well.
        return (
            clear * _COLOR_SILENCE * min(above_hint / (LEAST_LOGIT - _HINT), 1)
            if kind is SensorKind.COLOR
            else 0.0
        )

    def led_by(leader: SensorKind) -> dict[SensorKind, float]:
        parts = {kind: candidate.logits[kind] if kind is leader else seconding(kind) for kind in watching}
        if is_refuted:
            # A picture of a person explains the colour, however good. It does not explain the heat.
            own = min(parts.get(SensorKind.DEPTH, 0.0), 0.0)
            parts[SensorKind.DEPTH] = own + _REFUTED - max(parts.get(SensorKind.COLOR, 0.0), 0.0)
        return parts

    parts = max(map(led_by, candidate.logits), key=lambda each: sum(each.values()))
    return Evidence(**{str(kind): part for kind, part in parts.items()})
