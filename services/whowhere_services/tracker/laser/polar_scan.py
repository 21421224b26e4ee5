"""Brings any scanner's scan into one form, and finds the walls and the possible people in it."""

import math
from functools import lru_cache

import numpy as np

from whowhere.geometry import Floats, Transform
from whowhere.readings import Scan
from whowhere_services.common.pose2d import Indices, Points, Pose2D

# The network was trained on scans that were prepared with the values in this file, so they are not tunable.

# This range stands for a beam with no return.
NO_RETURN_M = 1e3
# This range stands for a bearing outside the field of view.
OUT_OF_VIEW_M = 1e-3
# A finer scan is thinned to this angle between beams, because a leg needs no more.
_FINEST_STEP = math.radians(0.24)
_MAX_RANGE_M = 25.0
# One beam is sampled for this much of a surface.
_SAMPLE_SPACING_M = 0.06
# A larger change of range between two beams begins a new surface.
_JUMP_M = 0.1
# Flatness is tested between the beams this far to each side of a sample, but no further than this angle.
_FLAT_HALF_WIDTH_M = 0.2
_FLAT_MAX_ANGLE = 0.6
_FLAT_TOLERANCE_M = 0.035

# These describe a person's body, for `visibility`. A beam reaches it if it ends within its radius or beyond.
_BODY_RADIUS_M = 0.3
_ACROSS_A_BODY_M = np.linspace(-0.2, 0.2, 5)[:, None]


@lru_cache(maxsize=32)
def _directions(first_angle: float, step: float, count: int) -> Points:
    return np.exp(1j * (first_angle + step * np.arange(count)))


class PolarScan:
    """Holds a scan as a full circle of ranges that runs anticlockwise, seen from above.

    Points are x + iy in metres, in the scan's own axes, unless a method says otherwise.

    Attributes:
        pose: The scanner's pose in the frame to track in.
        height: The scanner's height above that frame's origin, in metres.
        first_angle, step: The bearing of beam 0 and the angle between beams, in radians.
        ranges, points: Each beam's range in metres and its end point, both (beams,).
        anchors: The indices of the sampled beams that may lie on a person.
        walls, wall_normals: The sampled points that lie on flat surfaces, and their unit normals.
    """

    def __init__(self, scan: Scan, laser: Transform) -> None:
        forward, left = complex(*laser.rotate(1, 0, 0)[:2]), complex(*laser.rotate(0, 1, 0)[:2])
        # This is -1 for a scanner that hangs upside down, whose angles run clockwise when seen from above.
        handedness = math.copysign(1, (forward.conjugate() * left).imag)
        self._axes = forward, handedness * left
        self.pose = Pose2D.from_transform(laser)
        self.height = laser.z

        span = scan.angle_increment * (len(scan.ranges) - 1)
        self.first_angle = min(handedness * scan.angle_min, handedness * (scan.angle_min + span))
        self.step = min(max(abs(scan.angle_increment), _FINEST_STEP), math.pi)
        self.ranges = np.full(round(math.tau / self.step), OUT_OF_VIEW_M)
        self.ranges[: round(abs(span) / self.step) + 1] = NO_RETURN_M
        angles, ranges = scan.returns()
        beams = np.rint((handedness * angles - self.first_angle) / self.step).astype(np.intp)
        self.ranges.put(beams, ranges, mode="wrap")
        self.points = self.ranges * _directions(self.first_angle, self.step, len(self.ranges))
        self.anchors, self.walls, self.wall_normals = self._classify(self._sample_beams())

    def _sample_beams(self) -> Indices:
        """Return one beam for every few centimetres of surface, and the first beam of each surface."""
        ranges = self.ranges
        has_return = (ranges > OUT_OF_VIEW_M) & (ranges < _MAX_RANGE_M)
        # Each beam's width is measured in sample spacings. A beam is taken when their sum passes an integer.
        widths = ranges * (self.step / _SAMPLE_SPACING_M)
        widths[1:] += np.abs(ranges[1:] - ranges[:-1]) > _JUMP_M
        counts = (widths * has_return).cumsum().astype(np.intp)
        return np.asarray((counts[1:] > counts[:-1]).nonzero()[0] + 1)

    def _classify(self, beams: Indices) -> tuple[Indices, Points, Points]:
        """Split the sampled beams into anchors and walls, and return those with the walls' normals.

        A sample is a wall if it lies on the line between its neighbours on both sides. Otherwise it is an
        anchor if it stands in front of at least one of them.
        """
        ranges = self.ranges[beams]
        offsets = (np.minimum(_FLAT_HALF_WIDTH_M / ranges, _FLAT_MAX_ANGLE) / self.step).astype(np.intp) + 1
        before = self.ranges.take(beams - offsets, mode="wrap")
        after = self.ranges.take(beams + offsets, mode="wrap")
        # This is the length of the angle bisector in the triangle of the scanner and the two neighbours.
        ranges_if_flat = 2 * np.cos(offsets * self.step) * before * after / (before + after)
        is_flat = np.abs(ranges_if_flat - ranges) < _FLAT_TOLERANCE_M
        stands_out = ~is_flat & (np.maximum(before, after) > ranges + _FLAT_TOLERANCE_M)
        walls, offsets = beams[is_flat], offsets[is_flat]
        along = self.points.take(walls + offsets, mode="wrap") - self.points.take(
            walls - offsets, mode="wrap"
        )
        return beams[stands_out], self.points[walls], 1j * along / (np.abs(along) + 1e-9)

    def beams_at(self, bearings: Floats) -> Indices:
        """Return the index of the beam that is nearest to each bearing, in radians."""
        # This avoids the operator %, which is several times slower.
        turns = (bearings - self.first_angle) / math.tau
        turns -= np.floor(turns)
        beams = (turns * (math.tau / self.step) + 0.5).astype(np.intp)
        beams[beams == len(self.ranges)] = 0
        return beams

    def to_tracking_frame(self, points: Points) -> Points:
        """Convert points to the frame to track in. Unlike `pose.apply`, this allows for a tilted scanner."""
        forward, left = self._axes
        return points.real * forward + points.imag * left + self.pose.translation

    def world_motion(self, unreported: Pose2D | None) -> Pose2D | None:
        """Return the world's motion in the frame to track in: against the scanner's unreported motion."""
        return self.pose @ unreported.inverse() @ self.pose.inverse() if unreported else None

    def walls_in_tracking_frame(self) -> Points:
        return self.to_tracking_frame(self.walls)

    def overshoots(self, points: Points, across: Floats) -> Floats:
        """Return how many metres the beams go past each point, with the shape (offsets, points).

        `across` (offsets, 1) says how many metres to the left of the points the beams are taken.
        """
        distances = np.abs(points) + OUT_OF_VIEW_M
        return np.asarray(self.ranges[self.beams_at(np.angle(points) + across / distances)] - distances)

    def visibility(self, positions: Points, no_return_weight: float = 1.0) -> Floats:
        """Return the fraction of a person that the beams reach, at positions in the frame to track in.

        A beam with no return counts as `no_return_weight` of a beam, since dark cloth may have absorbed it.
        """
        overshoots = self.overshoots(self.pose.inverse().apply(positions), _ACROSS_A_BODY_M)
        reached = np.where(overshoots > NO_RETURN_M / 2, no_return_weight, overshoots > -_BODY_RADIUS_M)
        return np.asarray(reached.sum(axis=0) / len(reached))
