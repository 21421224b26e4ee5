"""Times a 3D lidar's cloud: on the robot, in the tracker's detector, through the gateway, and from a bag."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from inputs import SEED
from support.bags import writing
from support.clouds import point_cloud
from tables import Growth, Table, growth_table, number
from timing import Cost, cost_of, cost_of_command, cost_of_each
from whowhere import CloudReducer, GatewayClient, Mode, PlacedScan
from whowhere.readings import to_request
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.lidar.column_detector import ColumnDetector
from whowhere_services.tracker.static_map import StaticMap
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.lidar import Lidar
from whowhere_tools.simulator.simulation import START_NS
from whowhere_tools.simulator.world import World

_LIDARS = Lidar(columns=1875), Lidar(rings=128, columns=2344, elevations_deg=(-22, 22))
_SIZES = "30,000, 300,000 points"
_CLOUDS = 20


def _clouds(lidar: Lidar) -> Iterator[object]:
    """Yield `PointCloud2` messages at 10 Hz, in Velodyne's layout, of a parked robot among six people."""
    world, noise = World(SEED, CAST, parked=True), np.random.default_rng(SEED)
    for index in range(_CLOUDS):
        world.step(0.1)
        points = lidar.cloud(world.solids(), world.robot.pose, noise)
        yield point_cloud(points, START_NS + index * 10**8, seconds=np.linspace(-0.1, 0, lidar.columns))


def _costs(lidar: Lidar, gateway: GatewayClient, bag_path: Path) -> tuple[dict[str, Cost], Cost, int]:
    """Return the costs of one cloud by title, the cost of replaying all, and the bytes sent for one."""
    clouds, reducer = list(_clouds(lidar)), CloudReducer(lidar.mount)
    scans = [reducer.scan_from_ros(cloud) for cloud in clouds]
    detector, seconds = ColumnDetector(StaticMap(), DEFAULT_CONFIG), itertools.count(0, 0.1)
    readings = reducer.calibration(), *scans
    costs = {
        "`CloudReducer` on the robot": cost_of_each(
            lambda each: to_request(reducer.scan_from_ros(each)), clouds
        ),
        "the tracker's detector": cost_of_each(
            lambda scan: detector.detect(PlacedScan(scan, "base", lidar.mount), next(seconds)), scans
        ),
        "`Stream`, a reduced cloud": cost_of(
            lambda: list(gateway.stream("bench", readings, Mode.REPLAY)), warm_up=True
        ).each(_CLOUDS),
    }
    with writing(bag_path) as bag:
        bag.tf("/tf_static", START_NS, "base_link", "lidar", lidar.mount)
        for scan, cloud in zip(scans, clouds, strict=True):
            bag.write("/points", scan.stamp_ns, cloud)
    return costs, cost_of_command("replay", bag_path), to_request(scans[0]).ByteSize()


def measure(folder: Path) -> Iterator[Table]:
    with (
        local_services(["gateway", "tracker"]) as services,
        GatewayClient(services["gateway"].address) as gateway,
    ):
        costs, replays, sizes = zip(
            *(_costs(each, gateway, folder / str(each.rings)) for each in _LIDARS), strict=True
        )
    growths = [Growth(work, _SIZES, [own[work] for own in costs]) for work in costs[0]]
    growths.append(Growth(f"`replay` of {_CLOUDS} clouds, with start-up", _SIZES, replays))
    yield growth_table("lidar", growths)
    rows = [
        (f"{each.rings * each.columns:,}", f"{number(size / 1000)} kB")
        for each, size in zip(_LIDARS, sizes, strict=True)
    ]
    yield Table("lidar-link", ("points in a cloud", "sent by the robot"), rows)
