"""Tests how people are found in a 3D lidar's scans, once the rig has placed them."""

import itertools
import math

import numpy as np
import PIL.Image
import pytest

from support.bags import START
from support.clouds import GREY, UPSIDE_DOWN, hall_cloud, pitched, standing
from support.helpers import TENTH
from whowhere import CloudReducer, PlacedScan, Pose, Transform
from whowhere_services.common.rig import Rig
from whowhere_services.runtime.map_files import read_map
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.pipeline import ProbabilisticTracker
from whowhere_services.tracker.static_map import OccupancyMap, StaticMap
from whowhere_tools.simulator.lidar import Lidar
from whowhere_tools.simulator.raycast import Solid

VLP16 = Lidar(columns=900)
LIDARS = {
    "level": VLP16,
    "low": Lidar(Transform(z=0.45), columns=900),
    "tilted": Lidar(pitched(1.3, 8) @ Transform.planar(0, 0, 2), columns=900),
    "upside down": Lidar(pitched(1.8, 0) @ UPSIDE_DOWN, 32, 512, (-22, 22)),
    "wide": Lidar(Transform(z=0.4), 40, 500, (-7, 52)),
}
FURNITURE = [
    Solid(2, -3, 0.4, 0.4, 0, 2.7, GREY),
    Solid(-2, -4, 0.4, 0.4, 0, 2.7, GREY, round=True),
    Solid(1, 5, 0.5, 0.45, 0, 1.7, GREY),
    Solid(-4, 3, 0.45, 0.45, 0, 1.0, GREY, round=True),
    Solid(0, -6, 1.2, 0.45, 0, 1.5, GREY),
]


def placed(rig, reducer, scan):
    rig.add_sensor(scan)
    rig.calibrate(reducer.calibration())
    scan, pose = rig.place_scan(scan)
    return PlacedScan(scan, pose.frame_id, pose.laser, Transform(), frame_is_on_robot=not pose.odometry)


def tracked(scenes, lidar=VLP16, static_map=None):
    """Return the tracks after each of the scenes, which are lists of solids, as {number: x + iy}."""
    tracker = ProbabilisticTracker(None, static_map or StaticMap(), DEFAULT_CONFIG, itertools.count(1))
    rig, reducer, results = Rig(), CloudReducer(lidar.mount), []
    for step, solids in enumerate(scenes):
        scan = reducer.scan(START + step * TENTH, hall_cloud(solids, lidar, seed=step))
        tracks = tracker.step_scan(placed(rig, reducer, scan), step / 10, ["lidar"])
        assert tracks.frame == "base_link"
        results.append({each.number: complex(each.motion.x, each.motion.y) for each in tracks.tracks})
    return results


def positions(result):
    return sorted(result.values(), key=lambda at: at.imag)


@pytest.mark.parametrize("lidar", LIDARS)
def test_people_who_stand_still_are_found_and_furniture_is_not(lidar):
    # The first stands where the scan's circle closes.
    scene = [*FURNITURE, *standing(-3 + 0j), *standing(4 + 2j, heading=1.2)]
    assert positions(tracked([scene] * 8, LIDARS[lidar])[-1]) == pytest.approx([-3, 4 + 2j], abs=0.15)


def test_two_people_shoulder_to_shoulder_are_two():
    scene = [*standing(4 - 0.32j, heading=0), *standing(4 + 0.32j, heading=0)]
    assert positions(tracked([scene] * 8)[-1]) == pytest.approx([4 - 0.32j, 4 + 0.32j], abs=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_the_tip_of_a_wide_bush_is_nobody(seed):
    rng = np.random.default_rng(seed)
    heights = rng.uniform(0, 1.5, 250)
    radii = (1 - heights / 1.6) * np.sqrt(rng.random(250))
    spots = 4 + radii * np.exp(1j * rng.uniform(0, math.tau, 250))
    leaves = [
        Solid(at.real, at.imag, 0.08, 0.08, z, z + 0.08, GREY) for at, z in zip(spots, heights, strict=True)
    ]
    assert tracked([leaves] * 5)[-1] == {}


@pytest.mark.parametrize("lidar", ["level", "low"])
def test_somebody_who_comes_close_and_stays_keeps_their_track(lidar):
    distances = [*np.linspace(3, 0.8, 18), *[0.8] * 22]
    last = tracked([standing(complex(x)) for x in distances], LIDARS[lidar])[-1]
    assert last == {1: pytest.approx(0.8, abs=0.15)}


def test_a_figure_that_is_on_the_map_is_nobody(tmp_path):
    shades = np.full((100, 100), 254, "u1")
    shades[46:54, 76:84] = 0
    PIL.Image.fromarray(shades).save(tmp_path / "map.pgm")
    (tmp_path / "map.yaml").write_text("{image: map.pgm, resolution: 0.1, origin: [-5, -5, 0]}")
    static_map = StaticMap(OccupancyMap(read_map(tmp_path / "map.yaml")))
    last = tracked([[*standing(3 + 0j), *standing(3j)]] * 6, static_map=static_map)[-1]
    assert positions(last) == pytest.approx([3j], abs=0.15)


@pytest.mark.parametrize("first_s", [0, -0.1])
def test_each_return_is_placed_by_the_pose_at_its_own_time(first_s):
    lidar, pillar = (
        Lidar(pitched(1.1, 0) @ UPSIDE_DOWN, columns=900),
        Solid(3, 2, 0.2, 0.2, 0, 2.7, GREY, round=True),
    )

    def robot_at(seconds):
        return Transform.planar(seconds, 0, 1.5 * seconds)

    # The lidar sweeps the whole circle twice, as a Livox does.
    times = first_s + np.array([0.02, 0.1 if first_s == 0 else 0.08])
    points = np.array([hall_cloud([pillar], lidar, robot_at(each)) for each in times])
    rig, reducer = Rig(), CloudReducer(lidar.mount)
    for step in range(-2, 3):
        rig.poses.add(Pose(START + step * TENTH, robot_at(step / 10)))

    def error_m(seconds):
        reading = placed(rig, reducer, reducer.scan(START, points, seconds))
        offsets = np.abs(reading.laser.apply(reading.scan.points()) @ [1, 1j, 0] - (3 + 2j))
        return offsets[offsets < 1.5].max() - 0.1

    assert error_m(np.broadcast_to(times[:, None, None], points.shape[:3])) < 0.08
    assert error_m(None) > 0.3
