"""Casts rays, seen from above, against upright boxes and elliptic cylinders.

`crossings` serves the simulator's sensors, and tries every ray against every solid. `cast_scans` serves the
training of the laser detector, which needs a hundred thousand scans, and tries each shape only against the
beams that point at it. Both use the same intersection test.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Flags, Indices, Points

Color = tuple[int, int, int]
ROOM_CELSIUS = 20.0


class Solid(NamedTuple):
    """Describes an upright box, or an elliptic cylinder if it is `round`.

    Lengths are in metres. x and y give its centre, and `length` lies along `yaw`, which is in radians.
    """

    x: float
    y: float
    length: float
    width: float
    bottom: float
    top: float
    color: Color
    yaw: float = 0.0
    round: bool = False
    celsius: float = ROOM_CELSIUS
    person: int = -1
    """This is the index of the person to whom it belongs, or -1."""

    def placed(self, x: float, y: float, yaw: float) -> "Solid":
        """Return this part of an object that was built about the origin, with the object moved to a pose."""
        cos, sin = math.cos(yaw), math.sin(yaw)
        return self._replace(
            x=x + self.x * cos - self.y * sin, y=y + self.x * sin + self.y * cos, yaw=self.yaw + yaw
        )


class Crossings(NamedTuple):
    """Says where rays cross outlines. Each array has the shape (solids, rays).

    Distances are in lengths of the ray's direction vector. `enter` is infinite for a miss.
    """

    enter: Floats
    leave: Floats
    facing: Floats
    """This runs from 0, where the ray grazes the side, to 1, where it meets the side at a right angle."""


class Shapes(NamedTuple):
    """Describes rectangles and ellipses in a scanner's plane, which may move from scan to scan."""

    centres: Points
    """These are x + iy in metres, with the shape (scans, shapes), or (1, shapes) if nothing moves."""
    headings: Points
    """These are unit vectors along each length. They are broadcast to the shape of `centres`."""
    sizes: Points
    """These are length + i width in metres, with the shape (shapes,)."""
    round: Flags


def crossings(solids: Sequence[Solid], x: float, y: float, directions: Floats) -> Crossings:
    """Return where rays from (x, y) enter and leave each solid's outline. `directions` is (rays, 2)."""
    table = np.array([(s.x, s.y, s.length / 2, s.width / 2, s.yaw, s.round) for s in solids]).reshape(-1, 6)
    centre_x, centre_y, half_length, half_width, yaw, is_round = table.T[:, :, None]
    cos, sin = np.cos(yaw), np.sin(yaw)

    def in_unit_axes(u: Floats, v: Floats) -> tuple[Floats, Floats]:
        return (u * cos + v * sin) / half_length, (v * cos - u * sin) / half_width

    hits = _intersect(*in_unit_axes(x - centre_x, y - centre_y), *in_unit_axes(*directions.T), is_round != 0)
    towards_side = np.where(hits.enters_end, hits.dx * half_length, hits.dy * half_width)
    box_facing = np.abs(towards_side) / np.hypot(*directions.T)
    round_facing = hits.half_chord * np.sqrt(hits.dx**2 + hits.dy**2)
    enter = np.where(hits.is_hit, hits.enter, np.inf)
    return Crossings(enter, hits.leave, np.where(is_round, round_facing, box_facing))


def cast_scans(shapes: Shapes, positions: Points, headings: Points, angles: Floats) -> Floats:
    """Return the ranges (scans, beams) in metres from a moving scanner. No return gives infinity.

    `positions` and `headings` (scans,) are the scanner's, the latter as unit vectors. `angles` (beams,) are
    in radians, and rise in equal steps.
    """
    scans, count = len(positions), len(shapes.sizes)
    # These four have one item for each shape in each scan, in the scanner's axes.
    centres = ((shapes.centres - positions[:, None]) * headings.conj()[:, None]).ravel()
    turns = np.broadcast_to(shapes.headings * headings.conj()[:, None], (scans, count)).ravel()
    half_sizes, is_round = np.tile(shapes.sizes / 2, scans), np.tile(shapes.round, scans)

    items, beams = _beams_towards(centres, np.abs(half_sizes), angles)
    origins, rays = (-centres * turns.conj())[items], np.exp(1j * angles)[beams] * turns.conj()[items]
    half_length, half_width = half_sizes.real[items], half_sizes.imag[items]
    hits = _intersect(
        origins.real / half_length,
        origins.imag / half_width,
        rays.real / half_length,
        rays.imag / half_width,
        is_round[items],
    )
    ranges = np.full(scans * len(angles), np.inf)
    which = hits.is_hit.nonzero()[0]
    np.minimum.at(ranges, items[which] // max(count, 1) * len(angles) + beams[which], hits.enter[which])
    return ranges.reshape(scans, -1)


def _beams_towards(centres: Points, radii: Floats, angles: Floats) -> tuple[Indices, Indices]:
    """Return every pair of a circle's index and the index of a beam from the origin that meets the circle."""
    step = angles[1] - angles[0]
    sines = radii / (np.abs(centres) + 1e-9)
    half_angles = np.where(sines < 1, np.arcsin(np.minimum(sines, 1)), math.pi)
    starts = (np.angle(centres) - half_angles - angles[0]) % math.tau
    # A circle may reach past the first beam, so each is tried a full turn earlier too.
    firsts = np.concatenate([starts, starts - math.tau]) / step
    lasts = (firsts + np.tile(2 * half_angles / step, 2)).clip(-1, len(angles) - 1)
    firsts = np.ceil(firsts).clip(0).astype(int)
    counts = (np.floor(lasts).astype(int) - firsts + 1).clip(0)
    circles = np.repeat(np.tile(np.arange(len(centres)), 2), counts)
    # This joins the runs first, first + 1, ... of all circles without a loop.
    return circles, np.arange(counts.sum()) + np.repeat(firsts - counts.cumsum() + counts, counts)


class _Intersections(NamedTuple):
    is_hit: Flags
    enter: Floats
    leave: Floats
    enters_end: Flags
    """The ray enters the square through x = ±1, and not through y = ±1."""
    half_chord: Floats
    """This is half of the ray's way through the circle."""
    dx: Floats
    dy: Floats


def _intersect(x: Floats, y: Floats, dx: Floats, dy: Floats, is_round: Flags) -> _Intersections:
    """Intersect the rays (x, y) + t (dx, dy) with the unit circle, or with the square from -1 to 1.

    The square uses the slab method, and the circle solves a quadratic equation in t.
    """
    # This keeps a ray that is parallel to a side from dividing by zero.
    dx, dy = dx + 1e-12, dy + 1e-12
    sign_x, sign_y = np.copysign(1, dx), np.copysign(1, dy)
    enter_x, enter_y = (-sign_x - x) / dx, (-sign_y - y) / dy
    leave_square = np.minimum((sign_x - x) / dx, (sign_y - y) / dy)

    squared_length = dx * dx + dy * dy
    middle = -(x * dx + y * dy) / squared_length
    half_chord = np.sqrt((middle**2 - (x * x + y * y - 1) / squared_length).clip(0))

    enter = np.where(is_round, middle - half_chord, np.maximum(enter_x, enter_y))
    leave = np.where(is_round, middle + half_chord, leave_square)
    return _Intersections((enter > 0) & (enter < leave), enter, leave, enter_x > enter_y, half_chord, dx, dy)
