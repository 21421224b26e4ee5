"""Uses the depth image to find where the body in a box stands, and whether it can be a body at all.

The points inside a box are counted in a histogram of their range from the camera. The person is at the best
peak at which the box has the size of a person. A box is refuted if its points lie on one plane, as on a
poster, or if no peak gives it a person's size.
"""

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
from whowhere_services.detector.networks.preprocessing import depth_in_metres

# A depth image is subsampled to about this many points, which bounds the time for each box.
_CLOUD_POINTS = 160 * 120
# Depth says nothing about a box with fewer points.
_MIN_POINTS = 8
# Points that are lower than this above the floor are taken for the floor.
_FLOOR_MARGIN_M = 0.1

# This is the width of one bin of the range histogram.
_BIN_M = 0.1
# The histogram ends after this many bins, which is 70 m.
_MAX_BINS = 700
# The histogram is smoothed with these weights, because one body's points spread over neighbouring bins.
_BODY_KERNEL = np.array([0.25, 0.7, 1, 0.7, 0.25])
# Points within this range of the chosen peak belong to the body.
_BODY_RADIUS_M = 0.3
# The middle of a body is this far behind the surface that the camera sees.
_HALF_THICKNESS_M = 0.1
# A point that belongs to an earlier box's body has this weight in place of 1.
_RESERVED_WEIGHT = 0.15
# The background is sampled in a strip on each side of the box. The box is as wide as this many strips.
_STRIPS_PER_BOX = 3
# A peak loses this share of its support if both strips are as dense at its range as the box is.
_BACKGROUND_DISCOUNT = 0.8
# A body fills at least this share of its box. Peaks with fewer points are ignored.
_MIN_FILL = 0.06
# A peak with less than this share of the strongest peak's support is background, even if its size would fit.
_MIN_RELATIVE_SUPPORT = 0.2

# Depth may refute a box only if more than this share of it has readings.
_MIN_COVERAGE = 0.8
# A box whose longer side is above this is not a person.
_MAX_SIZE_M = 2.8
# A box whose longer side is below this is not a person, unless the image's edge cuts it.
_MIN_SIZE_M = 0.15
# A box over twice as high as it is wide shows a whole figure. Below this height it is taken for a doll.
_MIN_STANDING_HEIGHT_M = 0.5
# The limits on size are widened by this factor if the focal length is only a guess.
_UNCALIBRATED_SLACK = 1.5
# A box is flat if more than this share of its points lie on one plane.
_MIN_PLANE_SHARE = 0.9
# Nothing farther away is called flat, because there the depth noise is as large as a body's thickness.
_MAX_FLAT_DISTANCE_M = 5.0

# A position's standard deviation is this, plus the depth noise, plus the next term.
_MIN_DEVIATION_M = 0.06
# This is added in full if another peak is as good as the chosen one. It falls with the square of their ratio.
_AMBIGUOUS_DEVIATION_M = 0.4


class DepthCheck(NamedTuple):
    """Holds what depth says of one box. The default means that depth cannot tell."""

    position: Position | None = None
    is_refuted: bool = False
    """It is true if the box shows something flat, or of a size that no person has."""


def _noise_m(distance: float) -> float:
    """Return the depth noise that is assumed at this distance. It grows with the distance's square."""
    return 0.012 + 0.003 * distance**2


@lru_cache(maxsize=16)
def _rays(intrinsics: Intrinsics, step: int) -> Pixels:
    """Return the point at z = 1 on the ray of every `step`-th pixel, shape (3, n), in the optical frame.

    The coordinates are rows here and below, because numpy is slow on arrays with many short rows.
    """
    rows, columns = np.mgrid[: intrinsics.height : step, : intrinsics.width : step].reshape(2, -1)
    return intrinsics.rays(np.column_stack([columns, rows]) + 0.5).T.astype(np.float32, order="C")


def _rotated(transform: Transform, points: Pixels) -> Pixels:
    """Apply only the rotation of a transform to points of shape (3, n)."""
    return transform.axes.T.astype(np.float32) @ points


def rough_distances(depth: CameraImage, boxes: Floats, default_m: float) -> Floats:
    """Return the rough depth in metres of what each of the depth image's own boxes shows, shape (n,).

    It is the reading a third of the way from the nearest to the farthest, so the background counts little. A
    box with no readings gets `default_m`.
    """
    patches = (
        depth_in_metres(depth.pixels[y0 : y1 + 1 : 3, x0 : x1 + 1 : 3])
        for x0, y0, x1, y1 in boxes.astype(int)
    )
    readings = (np.sort(patch[patch > 0]) for patch in patches)
    return np.array([each[len(each) // 3] if len(each) else default_m for each in readings], float)


class PointCloud:
    """Holds a subsample of the depth image as 3D points, each with its pixel in the first camera."""

    def __init__(self, depth: CameraImage, first: CameraImage) -> None:
        step = max(round(math.sqrt(depth.pixels.size / _CLOUD_POINTS)), 1)
        depths = depth_in_metres(depth.pixels[::step, ::step]).ravel()
        points = _rotated(depth.to_first, _rays(depth.intrinsics, step) * depths)
        points += np.array(depth.to_first.translation, np.float32)[:, None]
        points = points.compress((depths > 0) & (points[2] > 0.05), axis=1)
        # A point has the depth z in metres, and the pixel (u, v), in the first camera.
        self._first, self._z = first, points[2]
        self._u, self._v = np.ascontiguousarray(first.intrinsics.project(points.T).T)
        self._points_per_pixel = (
            depth.intrinsics.fx * depth.intrinsics.fy / (first.intrinsics.fx * first.intrinsics.fy * step**2)
        )
        mount = first.mount or Transform()
        # The offsets, shape (3, n), lead from the first camera to the points, along the base frame's axes.
        self._origin, self._offsets = np.array(mount.translation), _rotated(mount, points)
        self._weights = np.ones(len(self._z), np.float32)
        # Where the floor is known, range is measured in x and y only. An upright body then has one range from
        # head to foot, however the camera is tilted.
        self._axes = 2 if first.is_floor_known else 3
        if first.is_floor_known:
            self._weights[self._offsets[2] < _FLOOR_MARGIN_M - mount.z] = 0
        ranges = np.sqrt(np.square(self._offsets[: self._axes]).sum(axis=0))
        self._bins = np.minimum(ranges / _BIN_M, _MAX_BINS - 1).astype(np.intp)
        self._bin_count = int(self._bins.max(initial=0)) + 2 * len(_BODY_KERNEL)

    def check(self, box: Box, reserve_points: bool) -> DepthCheck:
        """Return the position of the body in a box of the first image, or say that it cannot be a body.

        With `reserve_points`, the body's points count for little in later calls, so a box that is checked
        later looks for somebody else.
        """
        inside, left, right = self._points_around(box)
        if len(inside) < _MIN_POINTS:
            return DepthCheck()
        expected_points = box.area * self._points_per_pixel
        is_covered = len(inside) > _MIN_COVERAGE * expected_points
        if is_covered and self._is_flat(inside):
            return DepthCheck(is_refuted=True)

        # `bins` and `weights` have a value for each point in the box. The arrays below have one for each bin.
        bins, weights = self._bins[inside], self._weights_in(box, inside)
        counts = self._histogram(bins)
        mean_depths = self._histogram(bins, self._z[inside]) / np.maximum(counts, 1e-9)
        # A surface that continues on both sides of the box is a wall or a table.
        beside = np.minimum(self._histogram(self._bins[left]), self._histogram(self._bins[right]))
        background_share = np.minimum(_STRIPS_PER_BOX * beside / np.maximum(counts, 1), 1)
        is_filled = counts >= max(_MIN_FILL * expected_points, _MIN_POINTS / 2)
        support = self._histogram(bins, weights) * (1 - _BACKGROUND_DISCOUNT * background_share) * is_filled
        is_strong = support > _MIN_RELATIVE_SUPPORT * support.max()
        scores = support * is_strong * self._has_person_size(box, mean_depths)
        best = scores.argmax()
        if not scores[best]:
            return DepthCheck(is_refuted=bool(is_covered and support.any()))

        gaps_m = np.abs(np.arange(self._bin_count) - best) * _BIN_M
        is_body = (gaps_m <= _BODY_RADIUS_M + 1e-6)[bins] & (weights > 0)
        body = inside[is_body]
        if reserve_points:
            self._weights[body] = _RESERVED_WEIGHT
        if not self._first.is_calibrated:
            return DepthCheck()
        ambiguity = scores[gaps_m > 2 * _BODY_RADIUS_M].max(initial=0) / scores[best]
        return DepthCheck(self._position(body, weights[is_body], ambiguity))

    def _points_around(self, box: Box) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
        """Return the indices of the points in the box, in a strip to its left, and in one to its right."""
        x0, y0, x1, y1 = box
        u, v, strip_width = self._u, self._v, box.width / _STRIPS_PER_BOX
        near = ((v >= y0) & (v < y1) & (u >= x0 - strip_width) & (u < x1 + strip_width)).nonzero()[0]
        columns = u[near]
        is_left, is_right = columns < x0, columns >= x1
        return near[~(is_left | is_right)], near[is_left], near[is_right]

    def _weights_in(self, box: Box, inside: NDArray[np.intp]) -> Pixels:
        """Return a weight for each point in the box.

        It is highest near the box's middle column and near its top, where points most often belong to the
        box's own person.
        """
        from_middle = (self._u[inside] - box.x0) / box.width - 0.5
        from_top = (self._v[inside] - box.y0) / box.height
        return np.asarray(self._weights[inside] * np.exp(-8 * from_middle**2) * (1 - 0.8 * from_top))

    def _histogram(self, bins: NDArray[np.intp], weights: Pixels | None = None) -> Floats:
        """Return the count or the summed weight of the points within a body's thickness of each bin."""
        return np.correlate(np.bincount(bins, weights, self._bin_count), _BODY_KERNEL, "same")

    def _is_flat(self, inside: NDArray[np.intp]) -> bool:
        """Return whether nearly all these points lie on one plane, to within the depth noise.

        On a plane, inverse depth is linear in the pixel coordinates: 1 / z = a u + b v + c. This is fitted by
        least squares, and the residual times z squared is the error in metres.
        """
        sample = inside[:: len(inside) // 400 + 1]
        z, terms = self._z[sample], np.array([self._u[sample], self._v[sample], np.ones(len(sample))])
        distance = float(z.sum()) / len(z)
        plane = np.linalg.lstsq(terms.T, 1 / z)[0]
        is_on_plane = np.abs(plane @ terms - 1 / z) * z**2 < _noise_m(distance)
        return distance < _MAX_FLAT_DISTANCE_M and bool(
            np.count_nonzero(is_on_plane) > _MIN_PLANE_SHARE * len(z)
        )

    def _has_person_size(self, box: Box, depths: Floats) -> NDArray[np.bool_]:
        """Return, for each depth in metres, whether a person or a part of one could fill the box."""
        intrinsics = self._first.intrinsics
        width, height = box.width / intrinsics.fx * depths, box.height / intrinsics.fy * depths
        slack = 1.0 if self._first.is_calibrated else _UNCALIBRATED_SLACK
        is_cut = (
            min(box.x0, box.y0, intrinsics.width - box.x1, intrinsics.height - box.y1)
            < 0.02 * intrinsics.height
        )
        min_size = _MIN_STANDING_HEIGHT_M if box.height > 2 * box.width else _MIN_SIZE_M
        longest = np.maximum(width, height)
        return np.asarray((longest < _MAX_SIZE_M * slack) & (is_cut | (longest > min_size / slack)))

    def _position(self, body: NDArray[np.intp], weights: Pixels, ambiguity: float) -> Position:
        """Return the middle of the body whose points these are.

        The camera sees only the body's near side, so the weighted mean is moved away from the camera.
        `ambiguity`, from 0 to 1, is the score of the best other peak over that of the chosen one.
        """
        offset = self._offsets.take(body, axis=1) @ weights / weights.sum()
        distance = max(math.hypot(*offset[: self._axes]), _BODY_RADIUS_M)
        offset[: self._axes] *= 1 + _HALF_THICKNESS_M / distance
        x, y, z = (self._origin + offset).tolist()
        return Position(
            x, y, z, _MIN_DEVIATION_M + _noise_m(distance) + _AMBIGUOUS_DEVIATION_M * float(ambiguity) ** 2
        )
