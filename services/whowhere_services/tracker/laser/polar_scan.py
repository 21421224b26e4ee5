"""Any scanner's scan in one form: a full ring of ranges that runs anticlockwise, seen from above."""

import math
from functools import lru_cache

import numpy as np

from whowhere.geometry import Floats, Transform
from whowhere.readings import Scan
from whowhere_services.common.pose2d import Indices, Points, Pose2D

# The ranges that stand for a beam with no return, and for a bearing outside the field of view.
OPEN = 1e3
BLIND = 1e-3

# Finer scans are thinned: a leg needs no more beams.
_FINEST_STEP = math.radians(0.24)
# All in metres.
_FARTHEST = 25.0
_SAMPLE_SPACING = 0.06
_JUMP = 0.1
_FLAT_HALF_WIDTH = 0.2
_FLAT_DEPTH = 0.035
_BODY_DEPTH = 0.3
_ACROSS_A_BODY = np.linspace(-0.2, 0.2, 5)[:, None]


@lru_cache(maxsize=32)
def _directions(first: float, step: float, count: int) -> Points:
    return np.exp(1j * (first + step * np.arange(count)))


class PolarScan:
    """`anchors` are the beams that may lie on a person. `walls` are points on flat surfaces."""

    def __init__(self, scan: Scan, laser: Transform) -> None:
        forward, left = complex(*laser.rotate(1, 0, 0)[:2]), complex(*laser.rotate(0, 1, 0)[:2])
        # A scanner that hangs upside down sweeps the other way round.
        hand = math.copysign(1, (forward.conjugate() * left).imag)
        self._axes = forward, hand * left
        self.pose = Pose2D.from_transform(laser)
        self.height = laser.z

        span = scan.angle_increment * (len(scan.ranges) - 1)
        self.first = min(hand * scan.angle_min, hand * (scan.angle_min + span))
        self.step = min(max(abs(scan.angle_increment), _FINEST_STEP), math.pi)
        self.ranges = np.full(round(math.tau / self.step), BLIND)
        self.ranges[: round(abs(span) / self.step) + 1] = OPEN
        angles, ranges = scan.returns()
        beams = np.rint((hand * angles - self.first) / self.step).astype(np.intp)
        self.ranges.put(beams, ranges, mode="wrap")
        self.points = self.ranges * _directions(self.first, self.step, len(self.ranges))
        self.anchors, self.walls, self.wall_normals = self._sorted_out(self._samples())

    def _samples(self) -> Indices:
        """A beam for every few centimetres of surface, and the first of each surface."""
        ranges = self.ranges
        returns = (ranges > BLIND) & (ranges < _FARTHEST)
        strides = ranges * (self.step / _SAMPLE_SPACING)
        strides[1:] += np.abs(ranges[1:] - ranges[:-1]) > _JUMP
        passed = (strides * returns).cumsum().astype(np.intp)
        return np.asarray((passed[1:] > passed[:-1]).nonzero()[0] + 1)

    def _sorted_out(self, beams: Indices) -> tuple[Indices, Points, Points]:
        """A sample is flat if it lies on the line between its neighbours on both sides."""
        ranges = self.ranges[beams]
        reach = (np.minimum(_FLAT_HALF_WIDTH / ranges, 0.6) / self.step).astype(np.intp) + 1
        before = self.ranges.take(beams - reach, mode="wrap")
        after = self.ranges.take(beams + reach, mode="wrap")
        on_the_line = 2 * np.cos(reach * self.step) * before * after / (before + after)
        flat = np.abs(on_the_line - ranges) < _FLAT_DEPTH
        stands_out = ~flat & (np.maximum(before, after) > ranges + _FLAT_DEPTH)
        walls, reach = beams[flat], reach[flat]
        along = self.points.take(walls + reach, mode="wrap") - self.points.take(walls - reach, mode="wrap")
        return beams[stands_out], self.points[walls], 1j * along / (np.abs(along) + 1e-9)

    def beams_at(self, bearings: Floats) -> Indices:
        beams = ((bearings - self.first) % math.tau / self.step + 0.5).astype(np.intp)
        return beams % len(self.ranges)

    def placed(self, points: Points) -> Points:
        """From the ring's own axes to the frame to track in. Unlike `pose`, this allows for a tilt."""
        forward, left = self._axes
        return points.real * forward + points.imag * left + self.pose.translation

    def beyond(self, points: Points, across: Floats) -> Floats:
        """How far the beams go past each point, at each of a column of offsets to its side, in metres."""
        distances = np.abs(points) + BLIND
        return np.asarray(self.ranges[self.beams_at(np.angle(points) + across / distances)] - distances)

    def in_view(self, places: Points) -> Floats:
        """The share of a person at each place, in the frame to track in, that the beams would reach."""
        reached = self.beyond(self.pose.inverse().apply(places), _ACROSS_A_BODY) > -_BODY_DEPTH
        return np.asarray(reached.sum(axis=0) / len(reached))
