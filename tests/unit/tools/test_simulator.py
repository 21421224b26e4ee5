"""Tests the simulator and its ray caster."""

import math
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whowhere import Frame, Pose, Scan, SensorKind
from whowhere.readings import to_request
from whowhere_services.common.camera_model import CameraModel
from whowhere_services.common.pose_history import PoseHistory
from whowhere_tools.simulator import rooms, sensors
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.raycast import Shapes, Solid, cast_scans, crossings
from whowhere_tools.simulator.simulation import Simulation
from whowhere_tools.simulator.world import World


def test_the_seed_decides_everything():
    def recorded(seed):
        return list(map(to_request, Simulation(seed, seconds=0.3).readings()))

    assert recorded(3) == recorded(3) != recorded(4)


def test_rays_meet_boxes_and_cylinders_where_geometry_says():
    box, cylinder = (
        Solid(3, 0, 2, 2, 0, 1, (0, 0, 0), yaw=math.pi / 4),
        Solid(0, 2, 1, 1, 0, 1, (0, 0, 0), round=True),
    )
    hits = crossings([box, cylinder], 0, 0, np.array([(1.0, 0), (0, 1), (-1, 0)]))
    assert hits.enter == pytest.approx(np.array([(3 - math.sqrt(2), np.inf, np.inf), (np.inf, 1.5, np.inf)]))


@given(st.integers(0, 2**32).map(np.random.default_rng))
def test_casting_only_the_beams_that_point_at_a_shape_loses_no_return(rng):
    x, y, yaws = rng.uniform(-4, 4, (3, 6))
    (lengths, widths), rounds = rng.uniform(0.05, 2, (2, 6)), rng.random(6) < 0.5
    solids = [Solid(x[k], y[k], lengths[k], widths[k], 0, 1, (0, 0, 0), yaws[k], rounds[k]) for k in range(6)]
    shapes = Shapes((x + 1j * y)[None], np.exp(1j * yaws)[None], lengths + 1j * widths, rounds)
    angles = np.linspace(-3, 3.2, 200)
    expected = crossings(solids, 1, 0, np.c_[-np.sin(angles), np.cos(angles)]).enter.min(axis=0)
    assert cast_scans(shapes, np.array([1 + 0j]), np.array([1j]), angles)[0] == pytest.approx(expected)


def test_every_sensor_runs_at_its_rate(readings):
    counts = Counter(str(each.kind) for each in readings if each.stamp_ns)
    assert counts == {"laser": 80, "color": 80, "depth": 80, "thermal": 80, "odometry": 200}


def test_the_laser_and_all_three_cameras_agree_with_the_truth(drive):
    poses = PoseHistory()
    for pose, _ in drive:
        if isinstance(pose, Pose):
            poses.add(pose)
    scan, truth = [each for each in drive if isinstance(each[0], Scan)][32]
    returns = (poses.at(scan.stamp_ns).base @ sensors.LASER_MOUNT).apply(scan.points())[:, :2]
    assert np.hypot(*(returns - truth[0].label[2:]).T).min() < 0.3

    (color, truth), (depth, _), (thermal, _) = [each for each in drive if isinstance(each[0], Frame)][96:99]
    person, base = truth[0], poses.at(color.stamp_ns).base
    (view,) = CameraModel("odom", base, sensors.CAMERA_MOUNT, sensors.COLOR).views([person.label[2:]])
    assert view.box == pytest.approx(person.box, abs=10)
    chest = np.array([*person.label[2:], 1.2])
    optical = (base @ sensors.CAMERA_MOUNT).inverse().apply(chest)

    def at_chest(frame, lens):
        u, v = lens.project(optical).astype(int)
        return frame.pixels()[v, u]

    assert at_chest(color, sensors.COLOR) == pytest.approx(CAST[0].top, abs=25)
    assert at_chest(depth, sensors.DEPTH) / 1000 == pytest.approx(optical[2] - 0.12, abs=0.12)
    assert thermal.pixels().shape == (31, 32)
    assert at_chest(thermal, sensors.THERMAL) > np.median(thermal.pixels()) + 4


def test_odometry_drifts_by_a_few_percent():
    *_, last = Simulation(seconds=30, kinds=[SensorKind.ODOMETRY]).readings()
    world = World(0, [])
    start = world.robot.pose
    for _ in range(1498):
        world.step(0.02)
    assert 0.05 < math.dist(last.base.translation, (start.inverse() @ world.robot.pose).translation) < 1


@pytest.mark.parametrize("seed", range(3))
def test_people_walk_or_stand_and_keep_clear_of_walls_and_each_other(seed):
    world = World(seed, CAST)
    for _ in range(4000):
        world.step(0.02)
        places = [each.position for each in (world.robot, *world.people)]
        assert min(abs(a - b) for a, b in combinations(places, 2)) > 0.3
        assert all(0.3 < at.real < rooms.LENGTH - 0.3 and 0.3 < at.imag < rooms.WIDTH - 0.3 for at in places)
    assert [each.walked_m > 50 for each in world.people] == [True, True, True, False, True, True]
    assert world.robot.corner > 4
