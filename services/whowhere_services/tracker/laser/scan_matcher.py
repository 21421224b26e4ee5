"""Finds how far a scanner moved between two scans, by aligning their walls."""

import numpy as np
from scipy.linalg.lapack import dposv

from whowhere_services.common.pose2d import Pose2D
from whowhere_services.tracker.config.laser import ScanMatcherConfig
from whowhere_services.tracker.laser.polar_scan import PolarScan


class ScanMatcher:
    """Runs point-to-line ICP (iterative closest point), in which points are paired by their bearing.

    Only flat surfaces are used. People are not flat, so somebody whom the robot follows is not taken for a
    part of the room.
    """

    def __init__(self, config: ScanMatcherConfig) -> None:
        self._config = config
        self._damping = np.diag([config.translation_damping] * 2 + [config.rotation_damping])

    def match(self, scan: PolarScan, earlier: PolarScan, guess: Pose2D) -> Pose2D | None:
        """Return the scan's pose in the earlier scan's axes, or None if too few points agree on it."""
        config = self._config
        if len(scan.walls) < config.min_points:
            return None
        stride = len(scan.walls) // config.max_points + 1
        points, normals = scan.walls[::stride], scan.wall_normals[::stride]
        # These are the derivatives (3, points) of each point's motion along its normal by x, y and yaw.
        jacobian = np.array([normals.real, normals.imag, (points.conj() * normals).imag])
        pose = guess
        for _ in range(config.max_iterations):
            moved = pose.apply(points)
            gaps = earlier.points[earlier.beams_at(np.angle(moved))] - moved
            errors = (gaps * (normals * pose.rotation).conj()).real
            is_paired = np.abs(gaps) < config.max_pair_distance_m
            if (pair_count := np.count_nonzero(is_paired)) < config.min_points:
                return None
            # This is a damped Gauss-Newton step. Geman-McClure weights keep outliers from pulling at it.
            scale = config.noise_m + np.abs(errors) @ is_paired / pair_count
            weighted = jacobian * (is_paired / (1 + (errors / scale) ** 2) ** 2)
            # Damping makes the matrix positive definite. This is four times as fast as `np.linalg.solve`.
            _, solution, _ = dposv(weighted @ jacobian.T + self._damping, weighted @ errors)
            x, y, yaw = solution.tolist()
            pose = pose @ Pose2D.from_xy_yaw(x, y, yaw)
            if abs(x) + abs(y) + config.lever_arm_m * abs(yaw) < config.converged_step_m:
                break
        agreeing = np.count_nonzero(is_paired & (np.abs(errors) < 2 * config.noise_m))
        return pose if agreeing >= max(pair_count * config.min_agreeing_fraction, config.min_points) else None
