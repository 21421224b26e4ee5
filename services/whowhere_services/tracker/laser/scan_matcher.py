"""How far a scanner moved between two sweeps, from the flat surfaces in them."""

import numpy as np

from whowhere_services.common.pose2d import Pose2D
from whowhere_services.tracker.laser.polar_scan import PolarScan

# People are not flat, so a followed person cannot pass for the room.
_FEWEST_POINTS = 20
_MOST_POINTS = 100
_MOST_ROUNDS = 6
# Metres.
_WIDEST_GAP = 0.8
_NOISE = 0.03
_SETTLED = 0.015
# The guess counts as so many points, which holds it where the walls do not, as along a corridor.
_DAMPING = np.diag([1.0, 1.0, 2.0])


def match_scans(polar_scan: PolarScan, earlier: PolarScan, guess: Pose2D) -> Pose2D | None:
    """The polar_scan's pose in the earlier one's axes, by point-to-line ICP. None if too little agrees."""
    if len(polar_scan.walls) < _FEWEST_POINTS:
        return None
    every = len(polar_scan.walls) // _MOST_POINTS + 1
    points, normals = polar_scan.walls[::every], polar_scan.wall_normals[::every]
    slopes = np.array([normals.real, normals.imag, (points.conj() * normals).imag])
    pose = guess
    for _ in range(_MOST_ROUNDS):
        there = pose.apply(points)
        gaps = earlier.points[earlier.beams_at(np.angle(there))] - there
        errors = (gaps * (normals * pose.rotation).conj()).real
        paired = np.abs(gaps) < _WIDEST_GAP
        if (count := np.count_nonzero(paired)) < _FEWEST_POINTS:
            return None
        spread = _NOISE + np.abs(errors) @ paired / count
        weighted = slopes * (paired / (1 + (errors / spread) ** 2) ** 2)
        x, y, yaw = np.linalg.solve(weighted @ slopes.T + _DAMPING, weighted @ errors).tolist()
        pose = pose @ Pose2D.from_xy_yaw(x, y, yaw)
        if abs(x) + abs(y) + 3 * abs(yaw) < _SETTLED:
            break
    agreeing = np.count_nonzero(paired & (np.abs(errors) < 2 * _NOISE))
    return pose if agreeing >= max(count / 2, _FEWEST_POINTS) else None
