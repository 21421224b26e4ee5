"""Projects people from the floor into a calibrated camera's image, and their boxes back onto the floor."""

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
from whowhere_services.common.person_view import (
    MESH_COLUMNS,
    MESH_ROWS,
    PersonView,
    cut_edges,
    views_of_meshes,
)
from whowhere_services.common.pose_history import OdometryOrigin

# A laser does not measure a person's size, so each track is projected as a billboard of this size.
_BILLBOARD_HEIGHT_M = 1.8
_BILLBOARD_WIDTH_M = 0.55
# A point that is nearer than this, along the optical axis, is not projected.
_NEAR_PLANE_M = 0.1

# The range of a box with no depth is estimated from these normal distributions of people's sizes.
_STATURE_M = 1.7
_STATURE_STD_M = 0.11
_WIDTH_M = 0.55
_WIDTH_STD_M = 0.2
# The standard deviation of the height at which a box puts the feet.
_FEET_STD_M = 0.04
# The standard deviation of a ray's slope, from errors in the box and in the camera's mount.
_SLOPE_STD = 0.015
# The likelihood that an edge of a box is an outlier, as when a desk hides the feet or a person sits.
_OUTLIER_LIKELIHOOD = 0.01
# The ranges at which the likelihood is evaluated.
_RANGES_M = np.geomspace(0.4, 25, 160)

# An observation's standard deviation along the camera's ray is at least this.
_LEAST_RANGE_STD_M = 0.12
# Across the ray, it is the first of these, plus the second times the range.
_LATERAL_STD_M = 0.07
_BEARING_STD_RAD = 0.012

# The detector is trusted to find a person if this share of them is visible, if they are as tall as this share
# of the image, and if they stand within this share of the field of view.
_COVERED_VISIBLE_SHARE = 0.6
_COVERED_HEIGHT_SHARE = 0.15
_COVERED_FIELD_SHARE = 0.85


@dataclass(frozen=True)
class CameraModel:
    """A calibrated camera at one moment. The floor is at z = 0 in the robot's base frame."""

    frame_id: str
    """The name of the frame that people are tracked in."""
    base: Transform
    """The pose of the robot's base in that frame."""
    mount: Transform
    """The pose of the camera's optical frame in the base frame."""
    intrinsics: Intrinsics
    map: Transform | None = None
    """The pose of the tracking frame in the map, if the robot is localised."""
    origin: OdometryOrigin = field(default_factory=OdometryOrigin)

    @property
    def is_upright(self) -> bool:
        """Whether people stand up in its images, as a detector expects."""
        return shows_people_upright(self.mount)

    def turned(self, turns: QuarterTurns) -> "CameraModel":
        """Return the camera that would have taken this one's images after they were turned."""
        return (
            replace(self, mount=turns.mount(self.mount), intrinsics=turns.lens(self.intrinsics))
            if turns
            else self
        )

    def views(self, positions: Sequence[tuple[float, float]]) -> list[PersonView | None]:
        """Project a person at each x and y (metres, tracking frame). One who is out of view gives None."""
        feet = self.base.inverse().apply(np.reshape(positions, (-1, 2)))[:, :2]
        rays = feet - (self.mount.x, self.mount.y)
        distances = np.maximum(np.hypot(*rays.T), 1e-9)
        rightwards = rays[:, ::-1] * (1, -1) / distances[:, None]
        billboards = np.empty((len(feet), len(MESH_ROWS), len(MESH_COLUMNS), 3))
        billboards[..., :2] = (
            feet[:, None, None]
            + rightwards[:, None, None] * (MESH_COLUMNS[:, None] - 0.5) * _BILLBOARD_WIDTH_M
        )
        billboards[..., 2] = (1 - MESH_ROWS[:, None]) * _BILLBOARD_HEIGHT_M
        optical = self.mount.inverse().apply(billboards)
        # A billboard with a corner behind the camera has no sound projection, and no useful crop.
        in_front = optical[..., 2].min(axis=(1, 2)) > _NEAR_PLANE_M
        projected = iter(self.intrinsics.project(optical[in_front]))
        meshes = [next(projected) if ahead else None for ahead in in_front.tolist()]
        return views_of_meshes(meshes, distances.tolist(), self.intrinsics.width, self.intrinsics.height)

    def observation(self, found: Detection) -> Observation:
        """Return where a detected person stands in the tracking frame, from their depth or else their box."""
        if found.position:
            ray = complex(found.position.x - self.mount.x, found.position.y - self.mount.y)
            bearing, distance, range_std = math.atan2(ray.imag, ray.real), abs(ray), found.position.deviation
        else:
            bearing, distance, range_std = self._range_from_box(found.box)
        (x, y), (cos, sin) = self._to_tracking_frame(bearing, distance)
        # The covariance is an ellipse whose axes lie along the camera's ray and across it.
        along = max(range_std, _LEAST_RANGE_STD_M) ** 2
        across = (_LATERAL_STD_M + _BEARING_STD_RAD * distance) ** 2
        excess = along - across
        xx, xy, yy = across + excess * cos * cos, excess * cos * sin, across + excess * sin * sin
        return Observation(x, y, xx, xy, yy, found.score)

    def coverage(self) -> Coverage | None:
        """Return the sector of the floor in which the detector would find a person, if there is one."""
        if not (sector := _covered_sector(self.mount, self.intrinsics)):
            return None
        bearing, half_angle, near, far = sector
        (x, y), (cos, sin) = self._to_tracking_frame(bearing, 0)
        return Coverage(x, y, math.atan2(sin, cos), half_angle, near, far)

    def _to_tracking_frame(
        self, bearing: float, distance: float
    ) -> tuple[tuple[float, float], tuple[float, float]]:
        """Convert a bearing in the base frame and a distance from the camera to the tracking frame.

        Returns the position, and the unit vector that points from the camera to it.
        """
        cos, sin = math.cos(bearing), math.sin(bearing)
        place = self.base @ Transform(self.mount.x + distance * cos, self.mount.y + distance * sin)
        x, y, _ = self.base.rotate(cos, sin, 0)
        heading = math.atan2(y, x)
        return (place.x, place.y), (math.cos(heading), math.sin(heading))

    def _range_from_box(self, box: Box) -> tuple[float, float, float]:
        """Return a box's bearing in the base frame (radians), its range and the range's deviation (metres).

        Each candidate range is weighted by how well the box would fit a person of usual size there.
        """
        u, v = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2
        edges = np.array([(u, box.y0), (u, box.y1), (box.x0, v), (box.x1, v), (u, v)])
        rays = self.mount.apply(self.intrinsics.rays(edges)) - self.mount.translation
        level = np.maximum(np.hypot(rays[:, 0], rays[:, 1]), 1e-6)
        head, feet = np.outer(rays[:2, 2] / level[:2], _RANGES_M)
        width = _RANGES_M * np.linalg.norm(rays[2] - rays[3]) / level[4]
        top_cut, bottom_cut, side_cut = cut_edges(box, self.intrinsics.width, self.intrinsics.height)
        slope_error = _SLOPE_STD * _RANGES_M
        stature = np.hypot(_STATURE_STD_M, slope_error)
        # A cue is how far a usual person would reach past an edge of the box, in standard deviations, at each
        # range. If the image's border cuts that edge off, reaching past it costs nothing.
        cues = [((_WIDTH_M - width) / _WIDTH_STD_M, side_cut)]
        if self.mount.z >= LOWEST_CAMERA_M:
            cues.append(((_STATURE_M - head - self.mount.z) / stature, top_cut))
            cues.append(((feet + self.mount.z) / np.hypot(_FEET_STD_M, slope_error), bottom_cut))
        else:
            cues.append(((_STATURE_M - head + feet) / stature, top_cut or bottom_cut))
        weights = np.prod(
            [
                np.exp(-0.5 * (np.minimum(off, 0) if cut else off) ** 2) + _OUTLIER_LIKELIHOOD
                for off, cut in cues
            ],
            0,
        )
        logs = np.log(_RANGES_M)
        mean = np.average(logs, weights=weights)
        distance, spread = math.exp(mean), math.sqrt(np.average((logs - mean) ** 2, weights=weights))
        return math.atan2(rays[4, 1], rays[4, 0]), distance, distance * spread


@lru_cache(maxsize=256)
def _covered_sector(mount: Transform, lens: Intrinsics) -> tuple[float, float, float, float] | None:
    """Return the covered sector's bearing and half angle (radians), and its near and far ends (metres)."""
    if mount.z < LOWEST_CAMERA_M:
        return None
    x, y, _ = mount.rotate(0, 0, 1)
    bearing, camera = math.atan2(y, x), CameraModel("", Transform(), mount, lens)
    covered = [
        distance
        for distance in np.geomspace(0.5, 12, 20).tolist()
        if (view := camera.views([camera._to_tracking_frame(bearing, distance)[0]])[0])
        and view.visible >= _COVERED_VISIBLE_SHARE
        and view.box.height >= _COVERED_HEIGHT_SHARE * lens.height
    ]
    sides = lens.rays(np.array([(0, lens.cy), (lens.width, lens.cy)]))[:, 0]
    half_angle = _COVERED_FIELD_SHARE * math.atan(max(min(-sides[0], sides[1]), 0))
    return (bearing, half_angle, covered[0], covered[-1]) if covered else None
