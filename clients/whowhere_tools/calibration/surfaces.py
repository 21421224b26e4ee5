"""Pairs a depth camera's points at the laser's height with the laser's returns.

People place a camera only to some centimetres, since it sees their bodies and the laser their legs. Walls
and furniture are the same surfaces to both sensors.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Points, Pose2D
from whowhere_tools.calibration.collector import PeopleInScan, base_at
from whowhere_tools.calibration.config import CalibrationConfig
from whowhere_tools.calibration.measurement_model import Unknowns, horizontal
from whowhere_tools.sources.scan_points import at_own_height

# Depth points within this many metres of the laser's height are used.
_SLICE_M = 0.08
# A depth image needs a scan within this time.
_NEAREST_SCAN_NS = 150_000_000
# A surface's direction is that of this many nearest returns.
_NEIGHBOURS = 5
# The robot's velocity is measured over this many seconds.
_SLOPE_S = 0.05


class SurfacePairs(NamedTuple):
    """Has a row for each depth point that lies near a return. The last three are x + iy in the base frame."""

    points: Floats
    """(n, 3): the depth points, in metres in the frame of the camera's housing."""
    returns: Points
    normals: Points
    velocities: Points
    """This is how fast the robot's own motion moves each return, in metres a second."""

    def residuals(self, unknowns: Unknowns, later_s: float, config: CalibrationConfig) -> Floats:
        """Return each point's distance from the surface at its return, shape (n,), in standard deviations."""
        seen = horizontal(self.points @ unknowns.axes) * (1 + unknowns.range_share) + complex(*unknowns[:2])
        distances = ((seen - self.returns - later_s * self.velocities) * self.normals.conj()).real
        noise = config.noise
        return np.asarray(distances / (noise.surface_m + noise.surface_growth * (self.points**2).sum(axis=1)))


NO_PAIRS = SurfacePairs(np.empty((0, 3)), *np.empty((3, 0), complex))


class Surfaces:
    """Holds one camera's depth images, and the scans that they are compared with."""

    def __init__(self, images: Sequence[tuple[int, Floats]], scans: Sequence[PeopleInScan]) -> None:
        """`images` are those of `CameraData.depth_points`."""
        self.points = [points for _, points in images]
        self._images, self._scans = images, scans
        self._scan_stamps_ns = np.array([each.placed.stamp_ns for each in scans])

    def pair(self, unknowns: Unknowns, within_m: float) -> SurfacePairs:
        """Pair each depth point at the laser's height with the nearest return, if that is near enough."""
        found = [NO_PAIRS]
        for given_ns, points in self._images:
            stamp_ns = given_ns + round((unknowns.clock_s + unknowns.depth_clock_s) * 1e9)
            placed, base, _ = self._scans[np.abs(self._scan_stamps_ns - stamp_ns).argmin()]
            fixed = horizontal(placed.laser.apply(at_own_height(placed.scan).points()))
            if abs(placed.stamp_ns - stamp_ns) > _NEAREST_SCAN_NS or len(fixed) < _NEIGHBOURS:
                continue
            returns, later = (
                Pose2D.from_transform(base_at(each, self._scans)).inverse().apply(fixed)
                for each in (stamp_ns, stamp_ns + round(_SLOPE_S * 1e9))
            )
            seen = unknowns.housing.apply(points)
            rows = np.flatnonzero(np.abs(seen[:, 2] - (placed.laser.z - base.z)) < _SLICE_M)
            tree = KDTree(np.column_stack([returns.real, returns.imag]))
            distances, nearest = tree.query(seen[rows, :2], _NEIGHBOURS)
            rows, nearest = rows[distances[:, 0] < within_m], nearest[distances[:, 0] < within_m]
            # Squaring doubles each offset's angle, so that the offsets to both sides of a line add up.
            spread = ((returns[nearest] - returns[nearest].mean(axis=1, keepdims=True)) ** 2).sum(axis=1)
            normals, own = 1j * np.exp(0.5j * np.angle(spread)), nearest[:, 0]
            found.append(SurfacePairs(points[rows], returns[own], normals, (later - returns)[own] / _SLOPE_S))
        return SurfacePairs(*map(np.concatenate, zip(*found, strict=True)))
