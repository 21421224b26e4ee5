"""Finds one camera's mount and clock offset, and how sure each value is.

As in iterative closest point, it alternates between pairing each box with one of the laser's people, and one
Gauss-Newton step on a Cauchy loss. The gate and the loss start wide, and narrow. With depth, the best
solution is then refined with the floor, and with the surfaces that the laser sees too.
"""

import math
from typing import NamedTuple

import numpy as np

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Indices, Points
from whowhere_tools.calibration import initial_guess
from whowhere_tools.calibration.camera_boxes import CameraBoxes
from whowhere_tools.calibration.config import CalibrationConfig
from whowhere_tools.calibration.floor_plane import FloorPlane, find_floor
from whowhere_tools.calibration.laser_paths import LaserPaths
from whowhere_tools.calibration.measurement_model import (
    BEARING,
    CUES,
    DEPTH_RANGE,
    FEET,
    HEAD,
    Unknowns,
    box_residuals,
    floor_residuals,
    horizontal,
)
from whowhere_tools.calibration.surfaces import NO_PAIRS, SurfacePairs, Surfaces

# In each iteration, every standard deviation is taken as this many times its size.
_WIDENINGS = (4.0, 4.0, 3.0, 3.0, 2.0, 2.0, 1.5, 1.5, *[1.0] * 8)
# The surfaces are many and alike, so the iterations with them start here, with a narrower gate.
_FIRST_WITH_SURFACES = 4
# A box and a person are paired only within this many standard deviations.
_GATE = 3.0
# At this many standard deviations, the Cauchy loss halves a residual's weight.
_CAUCHY_SCALE = 1.5
# A person's velocity is their path's slope over this many seconds to each side.
_SLOPE_S = 0.12
# These standard deviations (metres, radians and seconds) hold a value only where the data say nothing.
_VAGUE_PRIOR = (2.0, 2.0, 2.0, 0.5, 0.5, 1.0, 1.0)
_STEP = 1e-5


class Solution(NamedTuple):
    """Holds the estimate for one camera."""

    values: Unknowns
    deviations: Unknowns
    """These are the standard deviations, in the same units."""
    covariance: Floats
    """This is the noise model's, of the shape (unknowns, unknowns)."""
    matches: int
    """This is the number of boxes that lie on one of the laser's people."""
    support: float
    """This counts them too, each by its weight and by how closely it fits."""
    has_floor: bool = False
    has_rival: bool = False
    """It is true if quite another solution fits almost as well. The deviations then span both."""


class _Pairs(NamedTuple):
    """Has a row for each box that is paired with a person."""

    rows: Indices
    tracks: Indices
    positions: Points
    velocities: Points


def solve(
    boxes: CameraBoxes,
    paths: LaserPaths,
    surfaces: Surfaces,
    given: Unknowns | None,
    config: CalibrationConfig,
) -> Solution:
    """Return the best solution. There must be a box and a path. `given` is the mount that the robot gave."""
    boxes = boxes.thinned(config.most_boxes)
    level = initial_guess.level_camera(boxes, given, config)
    weights = initial_guess.place_weights(initial_guess.places_on_floor(boxes, level, config), config)
    problem = _Problem(boxes, paths, config.independence * weights, config)
    starts = list(initial_guess.guesses(boxes, paths, level, complex(*given[:2]) if given else 0j, config))
    solutions = [problem.refine(start) for start in [*starts, *filter(None, [given])]]
    best = max(solutions, key=lambda each: each.support)

    # A rival is another answer, and not the same one reached less exactly.
    differences = [
        np.abs(_difference(each.values, best.values))
        for each in solutions
        if each.support >= config.rival_share * best.support
    ]
    limits = 3 * np.maximum(best.deviations[:7], settled_limits(config))
    rivals = [each for each in differences if (each[:7] > limits).any()]

    # The people say which plane in the depth images is the floor, so that a table is not taken for it.
    if floor := find_floor(surfaces.points, best.values.floor):
        best = problem.refine(best.values, floor)
    if surfaces.points and not rivals:
        best = problem.refine(best.values, floor, surfaces)
    deviations = np.max([np.array(best.deviations), *rivals], axis=0)
    if given:
        deviations = np.maximum(deviations, _shift_by_unsettled(best, deviations, given, config))
    return best._replace(deviations=Unknowns(*deviations.tolist()), has_rival=bool(rivals))


def settled_limits(config: CalibrationConfig) -> list[float]:
    """Return the largest standard deviation at which each of the first seven unknowns counts as settled."""
    settled = config.settled
    return [*[settled.position_m] * 3, *[math.radians(settled.angle_deg)] * 3, settled.clock_s]


def _shift_by_unsettled(
    solution: Solution, deviations: Floats, given: Unknowns, config: CalibrationConfig
) -> Floats:
    """Return how far each estimate would move if the values that are not settled were the given ones.

    Those keep their given values in the rig file, so a value that depends on them is not settled either.
    """
    kept = np.flatnonzero(deviations[:7] > settled_limits(config))
    covariance, change = solution.covariance, _difference(given, solution.values)[kept]
    shifts = np.abs(covariance[:, kept] @ np.linalg.solve(covariance[np.ix_(kept, kept)], change))
    shifts[kept] = 0
    return np.asarray(shifts)


def _difference(one: Unknowns, other: Unknowns) -> Floats:
    difference = np.subtract(one, other)
    difference[3:6] = (difference[3:6] + math.pi) % math.tau - math.pi
    return np.asarray(difference)


class _Problem:
    """Holds one camera's boxes, each with its weight, and the laser's people."""

    def __init__(
        self, boxes: CameraBoxes, paths: LaserPaths, weights: Floats, config: CalibrationConfig
    ) -> None:
        self._boxes, self._paths, self._weights, self._config = boxes, paths, weights, config
        bias = config.bias
        biases = bias.stature_m, bias.feet_m, bias.edge_slope, bias.lateral_m, bias.range_m, bias.range_share
        self._prior_deviations = np.array([*_VAGUE_PRIOR, config.depth_clock_s, *biases])

    def refine(
        self, start: Unknowns, floor: FloorPlane | None = None, surfaces: Surfaces | None = None
    ) -> Solution:
        """Iterate from a guess to the nearest solution."""
        values, prior = start, np.array(Unknowns(*start[:7]))
        for widening in _WIDENINGS[_FIRST_WITH_SURFACES if surfaces else 0 :]:
            pairs = self._pair(values, widening)
            walls = surfaces.pair(values, self._config.surface_gate_m * widening) if surfaces else NO_PAIRS
            residuals, jacobian = self._linearise(values, pairs, walls, prior, floor)
            shares, clusters = self._weights_and_clusters(pairs, walls)
            # The last rows are the prior's and the floor's, which are no outliers.
            weights, count = np.ones(len(residuals)), len(shares)
            weights[:count] = shares / (widening**2 + (residuals[:count] / _CAUCHY_SCALE) ** 2)
            weighted = jacobian * weights[:, None]
            covariance = np.linalg.inv(weighted.T @ jacobian).astype(np.float64)
            values = Unknowns(*(values - covariance @ weighted.T @ residuals).tolist())

        deviations = self._deviations(covariance, weighted, residuals, clusters)
        fits = np.exp(-0.5 * _mismatch(self._residuals(values, pairs)) ** 2)
        support = float(fits @ self._weights[pairs.rows])
        return Solution(values, deviations, covariance, len(fits), support, bool(floor))

    def _weights_and_clusters(self, pairs: _Pairs, walls: SurfacePairs) -> tuple[Floats, Indices]:
        """Return the weight of each residual of a box or a surface, and the cluster that it is in.

        A cluster's errors go together. It is one track over a few seconds, or one place on a surface.
        """
        config = self._config
        blocks = np.floor(self._boxes.times_s[pairs.rows] / config.block_s)
        of_people = np.unique(pairs.tracks + 1j * blocks, return_inverse=True)[1]
        places = np.round(horizontal(walls.points) / config.place_m)
        _, of_walls, counts = np.unique(places, return_inverse=True, return_counts=True)
        return (
            np.append(np.repeat(self._weights[pairs.rows], CUES), 1 / counts[of_walls]),
            np.append(np.repeat(of_people, CUES), of_walls + len(of_people)),
        )

    def _pair(self, values: Unknowns, widening: float) -> _Pairs:
        """Pair each box with the person who fits it best, unless a box of the same image fits better."""
        times_s = self._boxes.times_s + values.clock_s
        before, now, after = (self._paths.at(times_s + shift) for shift in (-_SLOPE_S, 0, _SLOPE_S))
        rows, tracks = np.nonzero(np.isfinite(before + now + after))
        velocities = (after[rows, tracks] - before[rows, tracks]) / (2 * _SLOPE_S)
        pairs = _Pairs(rows, tracks, now[rows, tracks], velocities)
        mismatch = _mismatch(self._residuals(values, pairs))
        order = np.argsort(mismatch)[: np.count_nonzero(mismatch < _GATE * widening)]
        images = np.unique(times_s, return_inverse=True)[1]
        for keys in (rows, images[rows] * now.shape[1] + tracks):
            order = order[np.sort(np.unique(keys[order], return_index=True)[1])]
        return _Pairs(rows[order], tracks[order], pairs.positions[order], velocities[order])

    def _residuals(self, values: Unknowns, pairs: _Pairs, later_s: float = 0.0) -> Floats:
        people = pairs.positions + later_s * pairs.velocities
        return box_residuals(values, self._boxes.select(pairs.rows), people, pairs.velocities, self._config)

    def _linearise(
        self, values: Unknowns, pairs: _Pairs, walls: SurfacePairs, prior: Floats, floor: FloorPlane | None
    ) -> tuple[Floats, Floats]:
        """Return all residuals, shape (m,), and their Jacobian by finite differences, shape (m, unknowns)."""

        def residuals_at(point: Floats) -> Floats:
            moved = Unknowns(*point.tolist())
            later_s = moved.clock_s - values.clock_s
            of_boxes = self._residuals(moved, pairs, later_s)
            of_boxes[:, HEAD] = _whitened(of_boxes[:, HEAD], pairs.tracks, self._config.noise.own_head_share)
            of_walls = walls.residuals(
                moved, later_s + moved.depth_clock_s - values.depth_clock_s, self._config
            )
            of_floor = floor_residuals(moved, floor, self._config) if floor else ()
            of_prior = (point - prior) / self._prior_deviations
            return np.concatenate([np.nan_to_num(of_boxes).ravel(), of_walls, of_prior, of_floor])

        point = np.array(values)
        residuals = residuals_at(point)
        columns = [residuals_at(point + step) - residuals for step in _STEP * np.eye(len(point))]
        return residuals, np.column_stack(columns) / _STEP

    def _deviations(
        self, covariance: Floats, weighted: Floats, residuals: Floats, clusters: Indices
    ) -> Unknowns:
        """Return the larger of two standard deviations: the noise model's, and the data's own.

        The second is the cluster-robust sandwich estimate. It allows for errors that last, such as those of
        somebody who carries a bag.
        """
        count = len(clusters)
        gradients = np.zeros((count, len(covariance)))
        np.add.at(gradients, clusters, weighted[:count] * residuals[:count, None])
        scatter = gradients.T @ gradients + weighted[count:].T @ weighted[count:]
        variances = np.maximum(np.diag(covariance), np.diag(covariance @ scatter @ covariance))
        found = Unknowns(*np.sqrt(variances).tolist())
        return found._replace(clock_s=math.hypot(found.clock_s, self._config.bias.lead_s))


def _whitened(heads: Floats, tracks: Indices, own_share: float) -> Floats:
    """Remove from the residuals of the heads most of what a track's have in common, which is its height.

    This is the usual transform of a random-effects model. Without it, a tall person who stays far away would
    pass for a pitch.
    """
    counts = np.bincount(tracks, np.isfinite(heads))
    means = np.bincount(tracks, np.nan_to_num(heads)) / np.maximum(counts, 1)
    removed = 1 - 1 / np.sqrt(1 + counts * (1 / own_share**2 - 1))
    return np.asarray((heads - (removed * means)[tracks]) / own_share)


def _mismatch(residuals: Floats) -> Floats:
    """Return how far each box is from its person, in standard deviations, by its bearing and its range.

    The range is judged by depth if there is any. Otherwise the better of head and feet counts, since a desk
    may hide the feet, and a child's head is low.
    """
    by_box = np.nan_to_num(np.fmin(np.abs(residuals[:, HEAD]), np.abs(residuals[:, FEET])), nan=1.0)
    by_depth = residuals[:, DEPTH_RANGE]
    return np.hypot(residuals[:, BEARING], np.where(np.isnan(by_depth), by_box, by_depth))
