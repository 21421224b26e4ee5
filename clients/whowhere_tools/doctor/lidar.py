"""Describes a 3D lidar: what it sees of a person, and whether its cloud agrees with its mount."""

import math

import numpy as np

from whowhere.layers import Layers
from whowhere.readings import Calibration
from whowhere_tools.doctor.report import Report

# A lidar should see a head at this height, in metres, from this distance on.
_HEAD_M, _HEAD_DISTANCE_M = 1.9, 4.0
# If the floor in the cloud is further than this many metres from where the mount puts it, there is a note.
_MAX_FLOOR_ERROR_M = 0.15


def describe_lidar(report: Report, name: str, layers: Layers, calibration: Calibration | None) -> None:
    """Report a lidar's height, tilt and view, from the layers of its newest scan."""
    height_m, (low, high) = layers.lidar_height_m, np.median(layers.view.astype(float), axis=1).tolist()
    tilt_deg = math.degrees(math.acos(min(abs(layers.level.rotate(0, 0, 1)[2]), 1)))
    report.ok(
        name,
        f"a 3D lidar, {height_m:.2f} m above the floor, tilted {tilt_deg:.0f} degrees, "
        f"seeing from {math.degrees(low):.0f} to {math.degrees(high):.0f} degrees up; "
        f"{np.count_nonzero(layers.ranges)} returns are kept",
    )
    if height_m + _HEAD_DISTANCE_M * math.tan(high) < _HEAD_M:
        text = f"it sees no heads within {_HEAD_DISTANCE_M:g} m, so it is less sure of people who stand there"
        report.note(name, text, "mount it higher, or add a camera")
    if (
        calibration
        and calibration.mount
        and abs(error_m := height_m - calibration.mount.z) > _MAX_FLOOR_ERROR_M
    ):
        side = "below" if error_m > 0 else "above"
        text = f"its cloud shows the floor {abs(error_m):.2f} m {side} the base frame"
        report.note(name, text, "correct its mount, or add base_footprint on the floor to tf")
