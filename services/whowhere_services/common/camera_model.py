"""A calibrated camera at one moment: from places on the floor to pixels, and back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from whowhere.geometry import Box, Transform
from whowhere.lens import Intrinsics
from whowhere.results import Detection
from whowhere.tracker import Coverage, Observation
from whowhere_services.common.checks.calibrations import LOWEST_CAMERA_M
from whowhere_services.common.orientation import QuarterTurns, shows_people_upright
from whowhere_services.common.person_view import COLUMNS, ROWS, PersonView, cut_edges, views_of_meshes
from whowhere_services.common.pose_history import OdometryOrigin

# A laser does not measure a person's size.
_CARD_HEIGHT_M, _CARD_WIDTH_M = 1.8, 0.55
_NEAREST_M = 0.1

# Means and deviations: of a person's size, and of the angles that a box and a mount give.
_STATURE_M, _STATURE_DEVIATION_M = 1.7, 0.11
_WIDTH_M, _WIDTH_DEVIATION_M = 0.55, 0.2
_FEET_DEVIATION_M, _SLOPE_DEVIATION = 0.04, 0.015
# How likely an edge of a box is to lie elsewhere, as when a desk hides the feet or a person sits.
_STRAY_EDGE = 0.01
_RANGES_M = np.geomspace(0.4, 25, 160)
_LEAST_DEVIATION_M, _SIDEWAYS_M, _SIDEWAYS_RADIANS = 0.12, 0.07, 0.012

# A detector is trusted to find a person of whom this much shows, and who is this tall in the image.
_COVERED_SHARE, _COVERED_HEIGHT = 0.6, 0.15
_COVERED_WIDTH = 0.85


@dataclass(frozen=True)
class CameraModel:
    """`base` is the robot's base in `frame`, and `map` is `frame` in the map."""

    frame: str
    base: Transform
    mount: Transform
    intrinsics: Intrinsics
    map: Transform | None = None
    origin: OdometryOrigin = field(default_factory=OdometryOrigin)

    @property
    def is_upright(self) -> bool:
        """Whether people stand up in its images, as a detector expects."""
        return shows_people_upright(self.mount)

    def turned(self, turns: QuarterTurns) -> "CameraModel":
        """Return the camera that would have taken this one's images, turned so."""
        return (
            replace(self, mount=turns.mount(self.mount), intrinsics=turns.lens(self.intrinsics))
            if turns
            else self
        )

    def views(self, positions: Sequence[tuple[float, float]]) -> list[PersonView | None]:
        """Project a person who stands on the floor at each x and y of `frame`. None if out of view."""
        feet = self.base.inverse().apply(np.reshape(positions, (-1, 2)))[:, :2]
        rays = feet - (self.mount.x, self.mount.y)
        distances = np.maximum(np.hypot(*rays.T), 1e-9)
        rightwards = rays[:, ::-1] * (1, -1) / distances[:, None]
        cards = np.empty((len(feet), len(ROWS), len(COLUMNS), 3))
        cards[..., :2] = (
            feet[:, None, None] + rightwards[:, None, None] * (COLUMNS[:, None] - 0.5) * _CARD_WIDTH_M
        )
        cards[..., 2] = (1 - ROWS[:, None]) * _CARD_HEIGHT_M
        optical = self.mount.inverse().apply(cards)
        # A card with a corner behind the camera has no sound projection, and no useful crop.
        in_front = optical[..., 2].min(axis=(1, 2)) > _NEAREST_M
        projected = iter(self.intrinsics.project(optical[in_front]))
        meshes = [next(projected) if ahead else None for ahead in in_front.tolist()]
        return views_of_meshes(meshes, distances.tolist(), self.intrinsics.width, self.intrinsics.height)

    def observation(self, found: Detection) -> Observation:
        """Where a detected person stands: by their depth, or else by their box."""
        if found.position:
            ray = complex(found.position.x - self.mount.x, found.position.y - self.mount.y)
            bearing, distance, along = math.atan2(ray.imag, ray.real), abs(ray), found.position.deviation
        else:
            bearing, distance, along = self._ranged(found.box)
        (x, y), (cos, sin) = self._in_frame(bearing, distance)
        long, short = max(along, _LEAST_DEVIATION_M) ** 2, (_SIDEWAYS_M + _SIDEWAYS_RADIANS * distance) ** 2
        spread = long - short
        return Observation(
            x, y, short + spread * cos * cos, spread * cos * sin, short + spread * sin * sin, found.score
        )

    def coverage(self) -> Coverage | None:
        if not (reach := _reach(self.mount, self.intrinsics)):
            return None
        bearing, half_angle, near, far = reach
        (x, y), (cos, sin) = self._in_frame(bearing, 0)
        return Coverage(x, y, math.atan2(sin, cos), half_angle, near, far)

    def _in_frame(self, bearing: float, distance: float) -> tuple[tuple[float, float], tuple[float, float]]:
        """The place at a bearing and distance from the camera in the base frame, and the way to it."""
        cos, sin = math.cos(bearing), math.sin(bearing)
        place = self.base @ Transform(self.mount.x + distance * cos, self.mount.y + distance * sin)
        x, y, _ = self.base.rotate(cos, sin, 0)
        heading = math.atan2(y, x)
        return (place.x, place.y), (math.cos(heading), math.sin(heading))

    def _ranged(self, box: Box) -> tuple[float, float, float]:
        """Bearing, distance and its deviation: each distance is weighed by how the box would look there."""
        u, v = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2
        edges = np.array([(u, box.y0), (u, box.y1), (box.x0, v), (box.x1, v), (u, v)])
        rays = self.mount.apply(self.intrinsics.rays(edges)) - self.mount.translation
        level = np.maximum(np.hypot(rays[:, 0], rays[:, 1]), 1e-6)
        head, feet = np.outer(rays[:2, 2] / level[:2], _RANGES_M)
        width = _RANGES_M * np.linalg.norm(rays[2] - rays[3]) / level[4]
        top_cut, bottom_cut, side_cut = cut_edges(box, self.intrinsics.width, self.intrinsics.height)
        slack = _SLOPE_DEVIATION * _RANGES_M
        stature = np.hypot(_STATURE_DEVIATION_M, slack)
        # Each is by how much the person would have to reach past the box, and whether the image allows it.
        cues = [((_WIDTH_M - width) / _WIDTH_DEVIATION_M, side_cut)]
        if self.mount.z >= LOWEST_CAMERA_M:
            cues.append(((_STATURE_M - head - self.mount.z) / stature, top_cut))
            cues.append(((feet + self.mount.z) / np.hypot(_FEET_DEVIATION_M, slack), bottom_cut))
        else:
            cues.append(((_STATURE_M - head + feet) / stature, top_cut or bottom_cut))
        weights = np.prod(
            [np.exp(-0.5 * (np.minimum(off, 0) if cut else off) ** 2) + _STRAY_EDGE for off, cut in cues], 0
        )
        logs = np.log(_RANGES_M)
        mean = np.average(logs, weights=weights)
        distance, spread = math.exp(mean), math.sqrt(np.average((logs - mean) ** 2, weights=weights))
        return math.atan2(rays[4, 1], rays[4, 0]), distance, distance * spread


@lru_cache(maxsize=256)
def _reach(mount: Transform, lens: Intrinsics) -> tuple[float, float, float, float] | None:
    """The bearing, half angle, near and far end of the floor that a camera covers."""
    if mount.z < LOWEST_CAMERA_M:
        return None
    x, y, _ = mount.rotate(0, 0, 1)
    bearing, camera = math.atan2(y, x), CameraModel("", Transform(), mount, lens)
    covered = [
        distance
        for distance in np.geomspace(0.5, 12, 20).tolist()
        if (view := camera.views([camera._in_frame(bearing, distance)[0]])[0])
        and view.visible >= _COVERED_SHARE
        and view.box.height >= _COVERED_HEIGHT * lens.height
    ]
    sides = lens.rays(np.array([(0, lens.cy), (lens.width, lens.cy)]))[:, 0]
    half_angle = _COVERED_WIDTH * math.atan(max(min(-sides[0], sides[1]), 0))
    return (bearing, half_angle, covered[0], covered[-1]) if covered else None
