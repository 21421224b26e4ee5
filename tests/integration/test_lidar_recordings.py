"""Streams a 3D lidar through real services, from a bag and from the simulator."""

from dataclasses import replace

import numpy as np
import pytest

from support.bags import START, writing
from support.clouds import UPSIDE_DOWN, hall_cloud, pitched, point_cloud, standing
from support.helpers import TENTH, json_lines, run, succeed
from whowhere import GatewayClient, Mode, People, SensorKind
from whowhere_tools.simulator.lidar import Lidar
from whowhere_tools.simulator.simulation import Simulation

LIDAR = Lidar(pitched(1.6, 12) @ UPSIDE_DOWN, 32, 512, (-22, 22))
STAMPS = [START + step * TENTH for step in range(8)]


def recorded(path, change=lambda cloud: cloud):
    points = hall_cloud(standing(4 + 1j), LIDAR)
    with writing(path) as bag:
        bag.tf("/tf_static", START, "base_footprint", "lidar", LIDAR.mount)
        for stamp_ns in STAMPS:
            bag.write("/ouster/points", stamp_ns, change(point_cloud(points, stamp_ns, "ouster")))
    return path


def test_each_cloud_gives_a_result_in_the_base_frame(tmp_path, services):
    bag = recorded(tmp_path / "bag")
    results = json_lines(succeed("replay", bag, "--gateway", services["gateway"].address))
    assert [(each["stamp_ns"], each["frame"]) for each in results] == [
        (ns, "base_footprint") for ns in STAMPS
    ]
    assert [(each["x"], each["y"]) for each in results[-1]["people"]] == [pytest.approx((4, 1), abs=0.15)]
    done = run("doctor", bag)
    assert done.returncode == 0
    assert "a 3D lidar, 1.60 m above the floor, tilted 12 degrees" in done.stdout


def test_a_cloud_with_no_x_is_refused_with_the_cause(tmp_path, services):
    bag = recorded(tmp_path / "bag", lambda cloud: replace(cloud, fields=cloud.fields[1:]))
    done = run("replay", bag, "--gateway", services["gateway"].address)
    assert (done.returncode, done.stdout) == (1, "")
    assert "the PointCloud2 has no x field" in done.stderr


def test_a_lidar_and_a_camera_track_the_same_people(services):
    kinds = SensorKind.LASER, SensorKind.COLOR, SensorKind.ODOMETRY
    drive = list(Simulation(seconds=2, kinds=kinds, lidar=Lidar(columns=900)).with_truth())
    with GatewayClient(services["gateway"].address) as client:
        outcomes = list(client.stream("lidar", [reading for reading, _ in drive], Mode.REPLAY))
    assert all(isinstance(each, People) and not each.faults for each in outcomes)
    truth = [truths for reading, truths in drive if reading.kind is SensorKind.LASER][-1]
    there = np.array([complex(each.label.x, each.label.y) for each in truth])
    tracks = [person.track for person in outcomes[-1].people if "lidar" in person.track.sensors]
    assert all(np.abs(there - complex(each.motion.x, each.motion.y)).min() < 0.3 for each in tracks)
    assert sum(set(each.sensors) == {"lidar", "color"} for each in tracks) >= 2


def test_the_walkers_before_a_real_vlp16_are_tracked(shared, services):
    bag = shared / "recordings" / "vlp16_yard"
    results = json_lines(succeed("replay", bag, "--gateway", services["gateway"].address))
    assert len(results) == 51
    assert {len(each["people"]) for each in results[5:]} == {2}
