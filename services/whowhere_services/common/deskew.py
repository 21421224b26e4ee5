"""Corrects a scan for the robot's motion during its sweep. A spinning lidar takes up to 0.2 s for one."""

from dataclasses import replace

import numpy as np

from whowhere.geometry import Transform
from whowhere.readings import Scan
from whowhere_services.common.deskew_layers import deskewed_layers, furthest_time_s

# Less translation or rotation than this during a sweep is lost in a scanner's noise.
_LEAST_METRES = 0.01
_LEAST_RADIANS = 0.002
# No scanner is slower, so a longer sweep is a driver's mistake.
_LONGEST_SWEEP_S = 0.5


def sweep_ns(scan: Scan) -> int:
    """Return the time from the first beam to the last, or 0 if the scan does not give a plausible one."""
    seconds = furthest_time_s(scan.layers) if scan.layers else scan.time_increment * (len(scan.ranges) - 1)
    return round(seconds * 1e9) if abs(seconds) <= _LONGEST_SWEEP_S else 0


def deskewed(scan: Scan, motion: Transform) -> Scan:
    """Return the scan as if every beam had been measured at its stamp.

    `motion` is the laser's pose at the last beam, relative to its pose at the first. The velocity is taken
    to be constant.
    """
    shift, turn, count = complex(motion.x, motion.y), motion.yaw, len(scan.ranges)
    step = scan.angle_increment + turn / (count - 1)
    if (abs(shift) < _LEAST_METRES and abs(turn) < _LEAST_RADIANS) or step * scan.angle_increment <= 0:
        return scan
    if scan.layers:
        return deskewed_layers(scan, scan.layers, motion)
    # A steady turn only stretches the angles between the beams.
    turned = replace(
        scan, angle_increment=step, angle_max=scan.angle_min + step * (count - 1), time_increment=0.0
    )
    return turned if abs(shift) < _LEAST_METRES else _shifted(turned, shift)


def _shifted(scan: Scan, shift: complex) -> Scan:
    """Move each return by its share of `shift`, and give it to the beam that points at its new place."""
    count, (angles, ranges) = len(scan.ranges), scan.returns()
    beams = (angles - scan.angle_min) / scan.angle_increment
    # Each point is in axes that point along its own beam, so its angle is the change in its bearing.
    points = ranges + shift * (beams / (count - 1)) * np.exp(-1j * angles)
    targets = np.rint(beams + np.angle(points) / scan.angle_increment).astype(np.intp)
    inside = (targets >= 0) & (targets < count)
    moved = np.full(count, np.inf, np.float32)
    # Where two returns fall on one beam, the nearer hides the other.
    np.minimum.at(moved, targets[inside], np.abs(points[inside]).astype(np.float32))
    # Where returns spread out, a beam is left with none. That is no gap in the surface, so it takes the
    # farther of its two neighbours.
    filled = np.flatnonzero(np.isfinite(moved))
    empty = np.setdiff1d(np.rint(beams).astype(np.intp), filled, assume_unique=True)
    if len(filled) and len(empty):
        after = filled.searchsorted(empty)
        moved[empty] = np.maximum(*(moved[filled.take(side, mode="clip")] for side in (after - 1, after)))
    return replace(scan, ranges=moved)
