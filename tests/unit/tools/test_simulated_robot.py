"""Tests the simulated robot that takes velocity commands, and the world in which it follows somebody."""

import math
from itertools import combinations

import pytest

from whowhere import InvalidInputError, SensorKind
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.follow_world import FollowWorld
from whowhere_tools.simulator.simulation import SimulatedRobot
from whowhere_tools.simulator.world import World


def driven(forward_mps, turn_rad_s, seconds, robot=None):
    robot = robot or SimulatedRobot(World(0, []), kinds=[SensorKind.ODOMETRY])
    robot.drive(forward_mps, turn_rad_s)
    for _ in range(round(10 * seconds)):
        robot.step()
    return robot


def test_it_drives_and_turns_as_commanded_within_its_limits():
    assert driven(0.5, 0, 4).odometry.x == pytest.approx(2, rel=0.03)
    assert driven(0, -0.5, 2).odometry.yaw == pytest.approx(-1, rel=0.03)
    assert driven(9, 0, 2).world.robot.speed == pytest.approx(1.2)
    assert driven(0, 9, 1).world.robot.heading == pytest.approx(1.5)


def test_a_wall_stops_it_and_it_can_drive_away_again():
    robot = driven(1, 0, 4, driven(0, -math.pi / 4, 2))
    assert robot.world.robot.position.imag > 0.3
    assert robot.world.base.bumps == 1
    assert driven(-1, 0, 2, robot).world.robot.position.imag > 1.9


def test_bad_arguments_are_refused():
    with pytest.raises(InvalidInputError):
        driven(math.nan, 0, 0)
    with pytest.raises(InvalidInputError):
        SimulatedRobot(World(0, []), steps_per_image=0)


def test_images_can_be_rendered_less_often():
    robot = SimulatedRobot(World(0, []), kinds=[SensorKind.DEPTH], steps_per_image=3)
    assert [len(robot.step()) for _ in range(4)] == [2, 0, 0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_the_leader_is_passed_closely_and_the_door_closes_for_some_seconds(seed):
    world = FollowWorld(seed, CAST[seed])
    start, open_count, closed_s, passes = world.robot.position, len(world.furniture), 0, set()
    for _ in range(round(world.seconds / 0.02)):
        world.step(0.02)
        leader, *others = places = [each.position for each in world.people]
        closed_s += 0.02 * (len(world.furniture) > open_count)
        passes |= {index for index, other in enumerate(others) if abs(other - leader) < 0.8}
        assert min(abs(a - b) for a, b in combinations(places, 2)) > 0.2
    assert (world.leader, world.robot.position) == (CAST[seed], start)
    assert 3 <= closed_s <= 4.02
    assert len(passes) >= 2
    assert not any(each.route for each in world.people)
