"""What it costs a robot to reduce a 3D lidar's cloud, and the tracker to find the people in it.

It reports this process's CPU time for each cloud. The clouds are simulated, in Velodyne's layout.
"""

import itertools
import statistics
import time
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

from whowhere import CloudReducer, PlacedScan
from whowhere.readings import to_request
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.lidar.column_detector import ColumnDetector
from whowhere_services.tracker.static_map import StaticMap
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.lidar import Lidar
from whowhere_tools.simulator.world import World

REPEATS = 30
FLOAT32 = 7
POINT = np.dtype([("x", "f4"), ("y", "f4"), ("z", "f4"), ("intensity", "f4"), ("ring", "u2"), ("time", "f4")])


def as_message(points: np.ndarray) -> SimpleNamespace:
    """Return what looks like a `PointCloud2` of (rings, columns, 3) points, in the order of firing."""
    records = np.zeros(points.shape[1::-1], POINT)
    records["x"], records["y"], records["z"] = points.T
    records["time"] = np.linspace(-0.1, 0, len(records))[:, None]
    offsets = {"x": 0, "y": 4, "z": 8, "time": 18}
    return SimpleNamespace(
        header=SimpleNamespace(stamp=SimpleNamespace(sec=1, nanosec=0)),
        fields=[SimpleNamespace(name=name, offset=at, datatype=FLOAT32) for name, at in offsets.items()],
        height=1,
        width=records.size,
        point_step=POINT.itemsize,
        row_step=records.nbytes,
        is_bigendian=False,
        data=records.tobytes(),
    )


def median_ms(work: Callable[[], object]) -> str:
    seconds = []
    for _ in range(REPEATS):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return f"{1000 * statistics.median(seconds):.1f} ms"


def cost(lidar: Lidar) -> str:
    world, reducer = World(0, CAST), CloudReducer(lidar.mount)
    message = as_message(lidar.cloud(world.solids(), world.robot.pose, np.random.default_rng(0)))
    scan = reducer.scan_from_ros(message)
    detector, steps = ColumnDetector(StaticMap(), DEFAULT_CONFIG), itertools.count()
    reducing = median_ms(lambda: to_request(reducer.scan_from_ros(message)))
    detecting = median_ms(lambda: detector.detect(PlacedScan(scan, "base", lidar.mount), next(steps) / 10))
    return f"{message.width:,} | {reducing} | {to_request(scan).ByteSize() / 1000:.1f} kB | {detecting}"


def main() -> None:
    print("| points | on the robot | on the link | in the tracker's detector |")
    print("| --- | --- | --- | --- |")
    for lidar in (Lidar(columns=1875), Lidar(rings=128, columns=2344, elevations_deg=(-22, 22))):
        print(f"| {cost(lidar)} |")


if __name__ == "__main__":
    main()
