"""Runs the example that follows a person, through real services. The benchmark runs more seeds."""

import re
import subprocess
import sys

import pytest

from follow import SENSORS, Pilot, cycle
from support.follow_runs import BY_NUMBER, NEAREST, OWN, follow
from support.helpers import ENROLLED, NO_ONE, ROOT
from whowhere import InvalidInputError, SensorKind, TargetState
from whowhere_tools.simulator.follow_world import FollowWorld
from whowhere_tools.simulator.lockstep import Lockstep
from whowhere_tools.simulator.simulation import SimulatedRobot


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("seed", "leader", "key"), [(0, ENROLLED[0], ENROLLED[0].name), (1, NO_ONE, "person")]
)
def test_it_follows_one_person_through_crossings_and_a_closed_door(gateway, seed, leader, key):
    run = follow(gateway, FollowWorld(seed, leader), seed)
    assert run.key.startswith(key)
    assert run.crossings() >= 2
    assert len(run.longest_spell()) >= 29
    assert {step.target.state for step in run.steps} >= {TargetState.PREDICTED, TargetState.LOST}
    assert (run.wrong_s(OWN), run.found_again(OWN)) == (0, True)
    # The same scoring fails the followers that use no name or label.
    assert not run.found_again(BY_NUMBER)
    assert run.wrong_s(NEAREST) > 0


def test_a_closed_loop_in_lockstep_is_repeatable_and_a_second_behind(gateway):
    def drive():
        robot, pilot = SimulatedRobot(FollowWorld(2), 2, SENSORS, steps_per_image=2), Pilot()
        with Lockstep("repeated", gateway) as link:
            for _ in range(40):
                cycle(robot, link, pilot)
            assert robot.stamp_ns - link.people().stamp_ns == 1_100_000_000
        return robot.odometry

    first = drive()
    assert first.x > 0.2
    assert drive() == first


def test_lockstep_raises_the_streams_error(gateway):
    robot = SimulatedRobot(FollowWorld(0), kinds=[SensorKind.LASER])
    readings = [reading for _ in range(12) for reading in robot.step()]
    with Lockstep(" ", gateway) as link, pytest.raises(InvalidInputError, match="name"):
        link.send(*readings)


def test_the_example_runs_as_a_program(services):
    options = "--gateway", services["gateway"].address, "--seconds", "3"
    command = [sys.executable, ROOT / "examples/follow.py", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^ *\d\.\d s  .+: seen$", done.stdout, re.MULTILINE), done.stdout
