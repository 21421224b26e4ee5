"""Builds the clouds of 3D lidars, in the layouts that their ROS drivers publish."""

import math

import numpy as np

from whowhere import Transform
from whowhere_tools.ros.convert.codecs import ros2_types
from whowhere_tools.simulator.figures import CAST, body
from whowhere_tools.simulator.lidar import Lidar
from whowhere_tools.simulator.raycast import Solid

GREY = (128, 128, 128)
HALL = [
    Solid(x, y, 0.1 if x else 20, 0.1 if y else 20, 0, 2.7, GREY)
    for x, y in ((9, 0), (-8, 0), (0, 7), (0, -9))
]
UPSIDE_DOWN = Transform(qx=1, qw=0)
_XYZ = [("x", 0, "f4"), ("y", 4, "f4"), ("z", 8, "f4")]
# Each layout is its fields as (name, offset, type), its point_step, and its time for so many seconds after
# a stamp in nanoseconds.
LAYOUTS = {
    "velodyne": (
        [*_XYZ, ("intensity", 12, "f4"), ("ring", 16, "u2"), ("time", 18, "f4")],
        22,
        lambda s, _: s,
    ),
    "ouster": (
        [*_XYZ, ("intensity", 16, "f4"), ("t", 20, "u4"), ("range", 32, "u4")],
        48,
        lambda s, _: s * 1e9,
    ),
    "livox": ([*_XYZ, ("tag", 16, "u1"), ("timestamp", 18, "f8")], 26, lambda s, ns: ns + s * 1e9),
    "hesai": ([*_XYZ, ("ring", 16, "u2"), ("timestamp", 18, "f8")], 26, lambda s, ns: ns / 1e9 + s),
    "doubles": ([("z", 0, "f8"), ("y", 8, "f8"), ("x", 16, "f8"), ("time", 24, "f8")], 32, lambda s, _: s),
}
_DATATYPES = {"u1": 2, "u2": 4, "u4": 6, "f4": 7, "f8": 8}


def pitched(height_m, degrees):
    half = math.radians(degrees) / 2
    return Transform(0.2, 0.1, height_m, 0, math.sin(half), 0, math.cos(half))


def standing(at, heading=0.5, figure=CAST[0]):
    """Return the solids of somebody who stands at x + iy."""
    return [part.placed(at.real, at.imag, heading) for part in body(figure, 0, 0)]


def hall_cloud(solids=(), lidar=None, robot=None, seed=0):
    """Return the (rings, columns, 3) points of a hall that holds these solids."""
    return (lidar or Lidar(columns=900)).cloud(
        [*HALL, *solids], robot or Transform(), np.random.default_rng(seed)
    )


def point_cloud(points, stamp_ns, layout="velodyne", seconds=0.0, frame="lidar", order="<", padding=0):
    """Return a ROS 2 `PointCloud2` of (rows, columns, 3) points. `padding` bytes end each row."""
    fields, step, time_of = LAYOUTS[layout]
    names, offsets, kinds = zip(*fields, strict=True)
    dtype = {
        "names": names,
        "offsets": offsets,
        "formats": [order + kind for kind in kinds],
        "itemsize": step,
    }
    records = np.zeros(points.shape[:2], dtype)
    records["x"], records["y"], records["z"] = np.moveaxis(points, -1, 0)
    records[next(name for name in names if name in ("t", "time", "timestamp"))] = time_of(seconds, stamp_ns)
    rows = np.pad(records.view("u1"), ((0, 0), (0, padding)))
    types = ros2_types().types
    header = types["std_msgs/msg/Header"](
        types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9)), frame
    )
    described = [
        types["sensor_msgs/msg/PointField"](name, at, _DATATYPES[kind], 1) for name, at, kind in fields
    ]
    return types["sensor_msgs/msg/PointCloud2"](
        header, *points.shape[:2], described, order == ">", step, rows.shape[1], rows.ravel(), False
    )
