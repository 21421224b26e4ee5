"""Reads the points of a ROS `PointCloud2`, as rclpy, rospy or rosbags gives it. It needs none of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from whowhere import limits
from whowhere.errors import InvalidInputError

# These are the values of `PointField.datatype`.
_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
# A point's time has one of these names. Velodyne's driver writes `time`, in seconds from the stamp, which is
# by default the end of the sweep. Ouster's writes `t`, in nanoseconds from the stamp. Livox's writes
# `timestamp`, in nanoseconds on the stamp's clock, and Hesai's and RoboSense's write it in seconds.
_TIME_FIELDS = ("time", "t", "timestamp", "offset_time", "time_stamp")
# No lidar takes longer for a cloud, so a reading of the times that gives more has the wrong unit or origin.
_LONGEST_SWEEP_S = 0.25


def coordinates(cloud: Any) -> list[NDArray[Any]]:
    """Return a cloud's x, y and z, each with the shape (points,), or raise `InvalidInputError`."""
    names = [each.name for each in cloud.fields]
    if missing := [name for name in "xyz" if name not in names]:
        found = ", ".join(repr(name[:40]) for name in names[:20]) or "no fields"
        raise InvalidInputError(
            f"the PointCloud2 has no {' and no '.join(missing)} field, and has {found}; "
            "make its driver publish x, y and z in metres"
        )
    return [_values(cloud, cloud.fields[names.index(name)]) for name in "xyz"]


def seconds_after_stamp(cloud: Any, stamp_ns: int) -> NDArray[np.float64] | None:
    """Return when each point was measured, as (points,) seconds after the stamp in the cloud's header.

    Returns None if the cloud has no times, or none that fit one sweep in seconds or in nanoseconds.
    """
    field = next((each for each in cloud.fields if each.name in _TIME_FIELDS), None)
    if field is None or field.datatype not in _TYPES or not cloud.width * cloud.height:
        return None
    with np.errstate(invalid="ignore"):
        values = _values(cloud, field).astype(np.float64)
    first, last = np.fmin.reduce(values), np.fmax.reduce(values)
    if first == 0 and last > 1e9 * _LONGEST_SWEEP_S:
        # Among times on a clock, 0 marks a point that has no return.
        first = values[values > 0].min()
    for unit_s in (1.0, 1e-9):
        # The times count from the stamp, or on the stamp's clock. If they are on another clock, as when the
        # driver stamps a cloud on arrival, nothing says where in the sweep the stamp lies.
        for origin_s in (0.0, stamp_ns / 1e9):
            if all(abs(each * unit_s - origin_s) <= _LONGEST_SWEEP_S for each in (first, last)):
                return values * unit_s - origin_s
    return None


def _values(cloud: Any, field: Any) -> NDArray[Any]:
    """Return one field of every point, with the shape (points,)."""
    rows, columns, point_step = int(cloud.height), int(cloud.width), int(cloud.point_step)
    limits.at_most(limits.CLOUD_POINTS, rows * columns, "points in a cloud")
    if field.datatype not in _TYPES:
        raise InvalidInputError(f"the PointCloud2's field {field.name} has the unknown type {field.datatype}")
    dtype = np.dtype((">" if cloud.is_bigendian else "<") + _TYPES[field.datatype])
    if not rows * columns:
        return np.empty(0, dtype)
    if field.offset + dtype.itemsize > point_step:
        raise InvalidInputError(
            f"the PointCloud2's field {field.name} ends past its point_step of {point_step} bytes"
        )
    data, row_bytes = np.frombuffer(cloud.data, np.uint8), columns * point_step
    # Some releases of Velodyne's driver leave row_step stale, so it counts only if there is room for padding.
    row_step = row_bytes if len(data) == rows * row_bytes else max(int(cloud.row_step), row_bytes)
    if len(data) < (needed := (rows - 1) * row_step + row_bytes):
        raise InvalidInputError(
            f"the PointCloud2 has {len(data)} bytes of data, "
            f"but its width, height, point_step and row_step need {needed}"
        )
    return np.ndarray((rows, columns), dtype, data.data, field.offset, (row_step, point_step)).reshape(-1)
