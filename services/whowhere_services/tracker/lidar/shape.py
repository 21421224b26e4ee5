"""Measures a column, and says how much its size and shape are a person's."""

import math
from typing import NamedTuple

import numpy as np

from whowhere.geometry import Floats
from whowhere.layers import RANGE_UNIT_M, Layers
from whowhere_services.common.pose2d import Points
from whowhere_services.tracker.config.lidar import Ramp, ShapeConfig
from whowhere_services.tracker.lidar.columns import Column, view_heights

# Something hides a place if it is at least this many metres nearer to the lidar.
_IN_FRONT_M = 0.3
# A column's side is hidden by what this many beams beside it hit. A sparse lidar may leave the first empty.
_SIDE_BEAMS = np.array([1, 2])


class Shape(NamedTuple):
    """Holds the measurements of a column. `ShapeConfig` says what each shows."""

    width_m: float
    depth_m: float
    thickness_m: float
    top_m: float
    seen_height_m: float
    ring_gap_m: float
    """This is the distance between the lidar's rings on it. Its true top may be that much higher."""
    head_share: float | None
    """It is None if the column leaves the lidar's view at the top."""
    relief: float
    roughness_m: float
    legs_width_m: float | None
    """It is None if the legs are hidden or out of view, and 0 if there are none."""
    view_m: tuple[float, float]
    """The lidar sees the column's place between these heights, and no lower than the floor."""
    hidden_sides: int
    return_count: int
    is_split: bool


def measure(column: Column, layers: Layers, beam_angle: float, config: ShapeConfig) -> Shape:
    """Measure a column. `beam_angle` is the angle between the scan's beams, in radians."""
    upper, whole, beam_count = column.upper, column.whole, layers.ranges.shape[1]
    distance = max(abs(column.middle), RANGE_UNIT_M)
    # In these axes, x runs along the line of sight and y across it.
    turn = column.middle.conjugate() / distance
    upper_points, across = upper.points * turn, (whole.points * turn).imag

    def width_of(offsets: Floats) -> float:
        return float(offsets.max() - offsets.min()) + distance * beam_angle if len(offsets) else 0.0

    # Beams are counted from one of the column's own, so that it is whole where the circle closes.
    beams = (whole.beams - upper.beams[0] + beam_count // 2) % beam_count - beam_count // 2
    upper_beams = beams[: len(upper.beams)]
    first, last = upper.beams[0] + upper_beams.min(), upper.beams[0] + upper_beams.max()
    view_bottom_m, view_top_m = view_heights(layers, (first + last) // 2 % beam_count, distance)

    top_m, gap_m = _top(np.unique(whole.heights), float(upper.heights.max()), layers.thickness_m)
    width_m = width_of(upper_points.imag)
    is_top_seen = top_m + gap_m / 2 + layers.thickness_m / 2 < view_top_m
    # A head lies over the middle of the body. It is mirrored there, so that a box's corner counts as wide.
    head = across[whole.heights == top_m] - (upper_points.imag.max() + upper_points.imag.min()) / 2

    # This is the column as the lidar sees it: (layers with returns, beams) ranges, with NaN beside it.
    rows = np.unique(whole.layers, return_inverse=True)[1]
    image = np.full((rows.max() + 1, beams.max() - beams.min() + 1), np.nan)
    image[rows, beams - beams.min()] = whole.ranges
    steps = np.abs(np.diff(image[np.unique(rows[: len(upper.beams)])], axis=0))
    steps = np.sort(steps[steps >= 0])

    def hidden_share(heights: Floats, which: Floats) -> float:
        """Return the fraction of these beams that end before the column, at any of these heights."""
        is_spanned = (layers.heights >= heights.min()) & (layers.heights <= heights.max())
        ranges = layers.ranges[:, which.astype(np.intp) % beam_count][is_spanned] * RANGE_UNIT_M
        return float(((ranges > 0) & (ranges < distance - _IN_FRONT_M)).any(axis=0).mean())

    # A ray to the legs passes nearer things at any height between the lidar's and the legs'.
    to_legs = np.array([0, max(layers.lidar_height_m, config.legs_m)])
    are_legs_seen = (
        view_bottom_m + gap_m < config.legs_m and hidden_share(to_legs, np.arange(first, last + 1)) < 0.3
    )
    sides = first - _SIDE_BEAMS, last + _SIDE_BEAMS
    return Shape(
        width_m,
        float(np.ptp(upper_points.real)),
        _thickness(upper_points),
        top_m,
        top_m - float(whole.heights.min()),
        gap_m,
        width_of(np.append(head, -head)) / width_m if is_top_seen else None,
        _relief(image, config.upright_tolerance_m),
        float(steps[len(steps) // 2]) - config.lean * gap_m if len(steps) else 0.0,
        width_of(across[whole.heights < config.legs_m]) if are_legs_seen else None,
        (max(view_bottom_m, 0), view_top_m),
        sum(hidden_share(upper.heights, side) > 0 for side in sides),
        len(whole.beams),
        column.is_split,
    )


def _top(heights: Floats, upper_top_m: float, thickness_m: float) -> tuple[float, float]:
    """Return a column's top and the gap between its rings, in metres, from the sorted heights of its layers.

    What lies above the upper body counts only if it follows on without a larger gap, unlike a lamp.
    """
    gaps = np.sort(np.diff(heights))
    # Rings that are not a whole number of layers apart give two sizes of gap, and this is the larger.
    gap_m = float(gaps[int(0.75 * (len(gaps) - 1) + 0.5)]) if len(gaps) else thickness_m
    top_m = upper_top_m
    for height in heights[heights > upper_top_m].tolist():
        if height - top_m < gap_m + 1.5 * thickness_m:
            top_m = height
    return top_m, gap_m


def _thickness(points: Points) -> float:
    """Return the standard deviation of points from the straight line that fits them best, in metres."""
    offsets = points - points.mean()
    # This is the smaller eigenvalue of their covariance.
    variance = (np.mean(np.abs(offsets) ** 2) - abs(np.mean(offsets**2))) / 2
    return math.sqrt(max(variance, 0))


def _relief(image: Floats, tolerance_m: float) -> float:
    """Return the fraction of a range image (layers, beams) that departs from a vertical line in each beam."""
    is_hit = image > 0
    counts = is_hit.sum(axis=0)
    means = np.where(is_hit, image, 0).sum(axis=0) / np.maximum(counts, 1)
    on_line = np.count_nonzero(np.abs(image - means) < tolerance_m)
    # Beyond each layer's outermost returns the outline has stepped inwards. Between them a cell may be empty
    # only because the lidar is sparse, so it does not count.
    is_inside = (
        np.maximum.accumulate(is_hit, axis=1) & np.maximum.accumulate(is_hit[:, ::-1], axis=1)[:, ::-1]
    )
    return float(1 - on_line / np.count_nonzero(is_hit | ~is_inside))


def log_odds(shape: Shape, config: ShapeConfig) -> float:
    """Return the log-odds that a column of this shape is a person."""
    view_bottom_m, view_top_m = shape.view_m
    is_leg = view_top_m < config.hips_m and shape.width_m > config.min_leg_m
    width_m = max(shape.width_m, _first_best(config.width)) if is_leg else shape.width_m
    size = np.interp(width_m, *config.width) + np.interp(shape.depth_m, *config.depth)
    # The true top lies between the highest return and the next ring, or anywhere above if it is out of view.
    highest_m = np.inf if shape.head_share is None else shape.top_m + shape.ring_gap_m / 2
    size += np.interp(min(max(_first_best(config.height), shape.top_m), highest_m), *config.height)
    size += config.split_log_odds * shape.is_split + config.hidden_side_log_odds * shape.hidden_sides
    least = np.interp(view_top_m - view_bottom_m, *config.narrow_view)
    return float(size + max(_outline_log_odds(shape, config), least))


def _outline_log_odds(shape: Shape, config: ShapeConfig) -> float:
    """Return the part of the log-odds that needs a view of most of the body."""
    score = config.base_log_odds
    for value, ramp in (
        (shape.thickness_m, config.thickness),
        (shape.seen_height_m, config.seen_height),
        (shape.relief, config.relief),
        (shape.roughness_m, config.roughness),
        (shape.return_count, config.few_returns),
    ):
        score += np.interp(value, *ramp)
    if shape.head_share is None:
        score += config.unseen_top_log_odds
    else:
        score += np.interp(shape.head_share, *config.head) * np.interp(shape.ring_gap_m, *config.head_gap)
    if shape.legs_width_m == 0:
        score += config.no_legs_log_odds
    elif shape.legs_width_m:
        score += np.interp(shape.legs_width_m, *config.thin_legs)
    return float(score)


def _first_best(ramp: Ramp) -> float:
    """Return the least input for which a ramp gives its best score."""
    inputs, scores = ramp
    return inputs[scores.index(max(scores))]
