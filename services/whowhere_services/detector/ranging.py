"""What depth says of a box: where the body in it stands, and whether it can be a body at all."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere.geometry import Box, Floats
from whowhere.lens import Intrinsics
from whowhere.results.detections import Position
from whowhere_services.detector.cameras import Camera
from whowhere_services.detector.rendering import metres

_POINTS = 160 * 120
_LEAST_POINTS = 8
_ABOVE_FLOOR_M = 0.1
_BIN_M, _BODY_M, _HALF_THICKNESS_M = 0.1, 0.3, 0.1
# How much of a body lies in the bins around its own.
_BODY_PROFILE = np.array([0.25, 0.7, 1, 0.7, 0.25])
_BINS = 700
_CLAIMED_WEIGHT = 0.15
# What has less than this share of the strongest claim to a box is its background, whatever size would fit.
_LEAST_CLAIM = 0.2
# The shares of a box that a body fills at least, and that must have readings for depth to speak against it.
_LEAST_FILL, _WELL_COVERED = 0.06, 0.8
_TALLEST_M, _SMALLEST_M, _SHORTEST_FIGURE_M = 2.8, 0.15, 0.5
# Further off, a camera's noise is as deep as a body.
_FARTHEST_FLAT_M = 5.0


class Verdict(NamedTuple):
    position: Position | None = None
    is_refuted: bool = False
    """Flat, or of a size that nobody has."""


def _noise_m(distance: float) -> float:
    return 0.012 + 0.003 * distance**2


@lru_cache(maxsize=16)
def _rays(lens: Intrinsics, step: int) -> Floats:
    rows, columns = np.mgrid[: lens.height : step, : lens.width : step]
    return lens.rays(np.stack([columns, rows], axis=-1) + 0.5)


def distances(depth: Camera, boxes: Floats, otherwise: float) -> Floats:
    """Roughly, of what fills each of the depth image's own boxes."""
    parts = (metres(depth.pixels[y0 : y1 + 1 : 3, x0 : x1 + 1 : 3]) for x0, y0, x1, y1 in boxes.astype(int))
    readings = (np.sort(part[part > 0]) for part in parts)
    return np.array([each[len(each) // 3] if len(each) else otherwise for each in readings], float)


class Cloud:
    """The depth image as points, with their pixels in the first camera."""

    def __init__(self, depth: Camera, first: Camera) -> None:
        step = max(round(math.sqrt(depth.pixels.size / _POINTS)), 1)
        along = metres(depth.pixels[::step, ::step])
        points = depth.to_first.apply(_rays(depth.lens, step)[along > 0] * along[along > 0, None])
        points = points[points[:, 2] > 0.05]
        self._first, self._z = first, points[:, 2]
        self._u, self._v = np.ascontiguousarray(first.lens.project(points).T)
        self._points_a_pixel = depth.lens.fx * depth.lens.fy / (first.lens.fx * first.lens.fy * step**2)
        self._points = first.mount.apply(points) if first.mount else points
        self._weights = np.ones(len(points))
        self._outwards = self._points - (first.mount.translation if first.mount else 0.0)
        # Measured along the floor, an upright body has one range from head to foot, however the camera tilts.
        if first.sees_floor_at_zero:
            self._outwards[:, 2] = 0
            self._weights[self._points[:, 2] < _ABOVE_FLOOR_M] = 0
        self._ranges = np.sqrt(np.einsum("ij,ij->i", self._outwards, self._outwards))
        self._bins = (self._ranges / _BIN_M).clip(max=_BINS - 1).astype(int)

    def verdict(self, box: Box, claims: bool) -> Verdict:
        """If it `claims` its body's points, boxes that are judged later look for somebody else."""
        in_rows = (self._v >= box.y0) & (self._v < box.y1)
        inside, left, right = (
            np.flatnonzero(in_rows & (self._u >= start) & (self._u < start + share * box.width))
            for start, share in ((box.x0, 1), (box.x0 - box.width / 3, 1 / 3), (box.x1, 1 / 3))
        )
        if len(inside) < _LEAST_POINTS:
            return Verdict()
        expected = box.area * self._points_a_pixel
        is_covered = len(inside) > _WELL_COVERED * expected
        if is_covered and self._is_flat(inside):
            return Verdict(is_refuted=True)

        across = (self._u[inside] - box.x0) / box.width - 0.5
        down = (self._v[inside] - box.y0) / box.height
        # The middle and the top of a box are most often its own person's.
        weights = self._weights[inside] * np.exp(-8 * across**2) * (1 - 0.8 * down)
        counts = self._profile(inside)
        # What goes on to both sides of the box is a wall or a table.
        beyond = (3 * np.minimum(self._profile(left), self._profile(right)) / counts.clip(1)).clip(max=1)
        along = self._profile(inside, self._z[inside]) / counts.clip(1e-9)
        is_filled = counts >= max(_LEAST_FILL * expected, _LEAST_POINTS / 2)
        claim = self._profile(inside, weights) * (1 - 0.8 * beyond) * is_filled
        merit = claim * (claim > _LEAST_CLAIM * claim.max()) * self._fits(box, along)
        if not merit.any():
            return Verdict(is_refuted=bool(is_covered and claim.any()))
        apart = np.abs(np.arange(_BINS) - merit.argmax()) * _BIN_M
        is_body = (apart[self._bins[inside]] <= _BODY_M + 1e-6) & (weights > 0)
        body, doubt = inside[is_body], merit[apart > 2 * _BODY_M].max() / merit.max()
        if claims:
            self._weights[body] = _CLAIMED_WEIGHT
        return Verdict(self._position(body, weights[is_body], doubt) if self._first.is_calibrated else None)

    def _profile(self, points: NDArray[np.intp], weights: Floats | None = None) -> Floats:
        """How much lies within a body's depth of each range."""
        return np.convolve(np.bincount(self._bins[points], weights, _BINS), _BODY_PROFILE, "same")

    def _is_flat(self, inside: NDArray[np.intp]) -> bool:
        """On a plane, the inverse of depth is linear in the pixels."""
        some = inside[:: len(inside) // 400 + 1]
        z, terms = self._z[some], np.column_stack([self._u[some], self._v[some], np.ones(len(some))])
        distance = float(z.mean())
        relief = np.abs(terms @ np.linalg.lstsq(terms, 1 / z, rcond=None)[0] - 1 / z) * z**2
        return distance < _FARTHEST_FLAT_M and bool(np.mean(relief < _noise_m(distance)) > 0.9)

    def _fits(self, box: Box, along: Floats) -> NDArray[np.bool_]:
        """Whether a person, or the part of one that shows, could fill the box at each distance."""
        lens = self._first.lens
        width, height = box.width / lens.fx * along, box.height / lens.fy * along
        slack = 1.0 if self._first.is_calibrated else 1.5
        is_cut = min(box.x0, box.y0, lens.width - box.x1, lens.height - box.y1) < 0.02 * lens.height
        least = _SHORTEST_FIGURE_M if box.height > 2 * box.width else _SMALLEST_M
        longest = np.maximum(width, height)
        return np.asarray((longest < _TALLEST_M * slack) & (is_cut | (longest > least / slack)))

    def _position(self, body: NDArray[np.intp], weights: Floats, doubt: float) -> Position:
        """The camera sees the body's near side."""
        outwards = np.average(self._outwards[body], axis=0, weights=weights)
        distance = max(float(np.linalg.norm(outwards)), _BODY_M)
        x, y, z = (
            np.average(self._points[body], axis=0, weights=weights) + _HALF_THICKNESS_M * outwards / distance
        ).tolist()
        return Position(x, y, z, 0.06 + _noise_m(distance) + 0.4 * float(doubt) ** 2)
