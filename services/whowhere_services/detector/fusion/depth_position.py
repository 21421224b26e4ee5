"""What depth says of a box: where the body in it stands, and whether it can be a body at all."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere.geometry import Box, Floats, Transform
from whowhere.images import Pixels
from whowhere.lens import Intrinsics
from whowhere.results.detections import Position
from whowhere_services.detector.fusion.camera_group import CameraImage
from whowhere_services.detector.networks.preprocessing import metres

_CLOUD_POINTS = 160 * 120
_MIN_POINTS = 8
_FLOOR_MARGIN_M = 0.1
_BIN_M, _BODY_RADIUS_M, _HALF_THICKNESS_M = 0.1, 0.3, 0.1
# How much of a body lies in the bins around its own.
_BODY_KERNEL = np.array([0.25, 0.7, 1, 0.7, 0.25])
_MAX_BINS = 700
_RESERVED_WEIGHT = 0.15
# What has less than this share of the strongest claim to a box is its background, whatever size would fit.
_MIN_RELATIVE_SUPPORT = 0.2
# The shares of a box that a body fills at least, and that must have readings for depth to speak against it.
_MIN_FILL, _MIN_COVERAGE = 0.06, 0.8
_MAX_SIZE_M, _MIN_SIZE_M, _MIN_STANDING_HEIGHT_M = 2.8, 0.15, 0.5
# Further off, a camera's noise is as deep as a body.
_MAX_FLAT_DISTANCE_M = 5.0


class DepthCheck(NamedTuple):
    position: Position | None = None
    is_refuted: bool = False
    """Flat, or of a size that nobody has."""


def _noise_m(distance: float) -> float:
    return 0.012 + 0.003 * distance**2


@lru_cache(maxsize=16)
def _rays(intrinsics: Intrinsics, step: int) -> Pixels:
    """Rows of x, y and z: numpy is slow on many short rows."""
    rows, columns = np.mgrid[: intrinsics.height : step, : intrinsics.width : step].reshape(2, -1)
    return intrinsics.rays(np.column_stack([columns, rows]) + 0.5).T.astype(np.float32, order="C")


def _rotated(transform: Transform, points: Pixels) -> Pixels:
    return transform.axes.T.astype(np.float32) @ points


def rough_distances(depth: CameraImage, boxes: Floats, default_m: float) -> Floats:
    """Roughly, of what fills each of the depth image's own boxes."""
    patches = (metres(depth.pixels[y0 : y1 + 1 : 3, x0 : x1 + 1 : 3]) for x0, y0, x1, y1 in boxes.astype(int))
    readings = (np.sort(patch[patch > 0]) for patch in patches)
    return np.array([each[len(each) // 3] if len(each) else default_m for each in readings], float)


class PointCloud:
    """The depth image as points, with their pixels in the first camera."""

    def __init__(self, depth: CameraImage, first: CameraImage) -> None:
        step = max(round(math.sqrt(depth.pixels.size / _CLOUD_POINTS)), 1)
        depths = metres(depth.pixels[::step, ::step]).ravel()
        points = _rotated(depth.to_first, _rays(depth.intrinsics, step) * depths)
        points += np.array(depth.to_first.translation, np.float32)[:, None]
        points = points.compress((depths > 0) & (points[2] > 0.05), axis=1)
        self._first, self._z = first, points[2]
        self._u, self._v = np.ascontiguousarray(first.intrinsics.project(points.T).T)
        self._points_per_pixel = (
            depth.intrinsics.fx * depth.intrinsics.fy / (first.intrinsics.fx * first.intrinsics.fy * step**2)
        )
        mount = first.mount or Transform()
        self._origin, self._offsets = np.array(mount.translation), _rotated(mount, points)
        self._weights = np.ones(len(self._z), np.float32)
        # Measured along the floor, an upright body has one range from head to foot, however the camera tilts.
        self._axes = 2 if first.is_floor_known else 3
        if first.is_floor_known:
            self._weights[self._offsets[2] < _FLOOR_MARGIN_M - mount.z] = 0
        ranges = np.sqrt(np.square(self._offsets[: self._axes]).sum(axis=0))
        self._bins = np.minimum(ranges / _BIN_M, _MAX_BINS - 1).astype(np.intp)
        self._bin_count = int(self._bins.max(initial=0)) + 2 * len(_BODY_KERNEL)

    def check(self, box: Box, reserve_points: bool) -> DepthCheck:
        """If it `claims` its body's points, boxes that are judged later look for somebody else."""
        x0, y0, x1, y1 = box
        u, v, margin = self._u, self._v, box.width / 3
        near = ((v >= y0) & (v < y1) & (u >= x0 - margin) & (u < x1 + margin)).nonzero()[0]
        is_left, is_right = (columns := u[near]) < x0, columns >= x1
        inside = near[~(is_left | is_right)]
        if len(inside) < _MIN_POINTS:
            return DepthCheck()
        expected_points = box.area * self._points_per_pixel
        is_covered = len(inside) > _MIN_COVERAGE * expected_points
        if is_covered and self._is_flat(inside):
            return DepthCheck(is_refuted=True)

        across, down = (u[inside] - x0) / box.width - 0.5, (v[inside] - y0) / box.height
        # The middle and the top of a box are most often its own person's.
        weights = self._weights[inside] * np.exp(-8 * across**2) * (1 - 0.8 * down)
        bins = self._bins[inside]
        counts = self._histogram(bins)
        # What goes on to both sides of the box is a wall or a table.
        beside = np.minimum(*(self._histogram(self._bins[near[side]]) for side in (is_left, is_right)))
        background_share = np.minimum(3 * beside / np.maximum(counts, 1), 1)
        depths = self._histogram(bins, self._z[inside]) / np.maximum(counts, 1e-9)
        is_filled = counts >= max(_MIN_FILL * expected_points, _MIN_POINTS / 2)
        support = self._histogram(bins, weights) * (1 - 0.8 * background_share) * is_filled
        scores = (
            support * (support > _MIN_RELATIVE_SUPPORT * support.max()) * self._has_person_size(box, depths)
        )
        if not scores[best := scores.argmax()]:
            return DepthCheck(is_refuted=bool(is_covered and support.any()))
        gaps_m = np.abs(np.arange(self._bin_count) - best) * _BIN_M
        is_body = (gaps_m <= _BODY_RADIUS_M + 1e-6)[bins] & (weights > 0)
        body, ambiguity = inside[is_body], scores[gaps_m > 2 * _BODY_RADIUS_M].max(initial=0) / scores[best]
        if reserve_points:
            self._weights[body] = _RESERVED_WEIGHT
        return DepthCheck(
            self._position(body, weights[is_body], ambiguity) if self._first.is_calibrated else None
        )

    def _histogram(self, bins: NDArray[np.intp], weights: Pixels | None = None) -> Floats:
        """How much lies within a body's depth of each range."""
        return np.correlate(np.bincount(bins, weights, self._bin_count), _BODY_KERNEL, "same")

    def _is_flat(self, inside: NDArray[np.intp]) -> bool:
        """On a plane, the inverse of depth is linear in the pixels."""
        sample = inside[:: len(inside) // 400 + 1]
        z, terms = self._z[sample], np.array([self._u[sample], self._v[sample], np.ones(len(sample))])
        distance = float(z.sum()) / len(z)
        plane = np.linalg.lstsq(terms.T, 1 / z)[0]
        is_on_plane = np.abs(plane @ terms - 1 / z) * z**2 < _noise_m(distance)
        return distance < _MAX_FLAT_DISTANCE_M and bool(np.count_nonzero(is_on_plane) > 0.9 * len(z))

    def _has_person_size(self, box: Box, depths: Floats) -> NDArray[np.bool_]:
        """Whether a person, or the part of one that shows, could fill the box at each distance."""
        intrinsics = self._first.intrinsics
        width, height = box.width / intrinsics.fx * depths, box.height / intrinsics.fy * depths
        slack = 1.0 if self._first.is_calibrated else 1.5
        is_cut = (
            min(box.x0, box.y0, intrinsics.width - box.x1, intrinsics.height - box.y1)
            < 0.02 * intrinsics.height
        )
        min_size = _MIN_STANDING_HEIGHT_M if box.height > 2 * box.width else _MIN_SIZE_M
        longest = np.maximum(width, height)
        return np.asarray((longest < _MAX_SIZE_M * slack) & (is_cut | (longest > min_size / slack)))

    def _position(self, body: NDArray[np.intp], weights: Pixels, ambiguity: float) -> Position:
        """The camera sees the body's near side."""
        offset = self._offsets.take(body, axis=1) @ weights / weights.sum()
        distance = max(math.hypot(*offset[: self._axes]), _BODY_RADIUS_M)
        offset[: self._axes] *= 1 + _HALF_THICKNESS_M / distance
        x, y, z = (self._origin + offset).tolist()
        return Position(x, y, z, 0.06 + _noise_m(distance) + 0.4 * float(ambiguity) ** 2)
