"""Runs the example that follows a person, and scores it and three naive followers against the truth.

The naive followers read the same results and do not steer. That favours them, because the example keeps the
robot near the right person. Positions are x + iy in metres.
"""

import math
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from follow import SENSORS, Pilot, cycle
from whowhere import People, Target, TargetState
from whowhere_tools.simulator.follow_world import FollowWorld
from whowhere_tools.simulator.lockstep import Lockstep
from whowhere_tools.simulator.raycast import crossings
from whowhere_tools.simulator.simulation import STEP_S, SimulatedRobot

OWN = "`Follower`"
BY_KEY = "trusts the name or label, with no doubts of its own"
BY_NUMBER = "holds on to the track number"
NEAREST = "takes whoever is nearest to the last position"
FOLLOWERS = OWN, BY_KEY, BY_NUMBER, NEAREST
# A position is on a person if it is within this many metres of them, and nearer to them than to anybody else.
MATCH_M = 0.5
# A run must end with the robot within this many metres of the leader.
NEAR_M = 3.0


class Step(NamedTuple):
    """Holds the truth after one cycle of the control loop, in the rooms' frame, and what was decided."""

    stamp_ns: int
    robot: complex
    people: list[complex]
    is_hidden: bool
    """A wall or the door is between the robot and the leader."""
    target: Target
    result: People | None
    followed: dict[str, int | None]
    """For each follower, this is the index of the person whom it goes after, or None. The leader is 0."""


@dataclass
class Run:
    world: FollowWorld
    steps: list[Step]
    key: str

    def wrong_s(self, follower):
        return STEP_S * sum(step.followed[follower] not in (0, None) for step in self.steps)

    def longest_spell(self):
        """Return the indices of the steps in the leader's longest spell out of sight."""
        spells = groupby(range(len(self.steps)), lambda index: self.steps[index].is_hidden)
        return max((list(spell) for is_hidden, spell in spells if is_hidden), key=len, default=[])

    def delay_s(self, follower):
        """Return the seconds from the end of that spell until the follower goes after the leader again."""
        end_ns = self.steps[max(self.longest_spell(), default=-1)].stamp_ns
        later = (step for step in self.steps if step.result and step.result.stamp_ns > end_ns)
        return next(
            ((step.stamp_ns - end_ns) / 1e9 for step in later if step.followed[follower] == 0), math.inf
        )

    def found_again(self, follower):
        """Say whether it had the leader again after the spell, and is with the leader in the last second."""
        has_leader = {step.followed[follower] for step in self.steps[-10:]} - {None} == {0}
        return has_leader and self.delay_s(follower) < math.inf and self.final_distance_m() < NEAR_M

    def final_distance_m(self):
        return abs(self.steps[-1].people[0] - self.steps[-1].robot)

    def closest_pass_m(self):
        return min(abs(other - step.people[0]) for step in self.steps for other in step.people[1:])

    def crossings(self):
        """Count those who step across the line from the robot to the leader, or come within 0.8 m of them."""
        people, robot = np.array([s.people for s in self.steps]), np.array([[s.robot] for s in self.steps])
        # The robot is at 0 in these axes, and the leader at 1.
        others = (people[:, 1:] - robot) / (people[:, :1] - robot)
        is_in_sight = ~np.array([[step.is_hidden] for step in self.steps])
        is_between = ((others.real > 0) & (others.real < 1) & is_in_sight)[1:]
        crosses = is_between & (others.imag[1:] * others.imag[:-1] < 0)
        return int((crosses.any(axis=0) | (abs(people[:, 1:] - people[:, :1]) < 0.8).any(axis=0)).sum())


def follow(gateway, world, seed):
    """Run the example to the end of the world's walk."""
    robot, pilot = SimulatedRobot(world, seed, SENSORS, steps_per_image=2), Pilot()
    truths, steps, rivals, people_by_track = {}, [], None, {}
    with Lockstep("follower", gateway) as link:
        for _ in range(round(world.seconds / STEP_S)):
            truths[robot.stamp_ns] = [complex(each.x, each.y) for each in robot.truth()]
            cycle(robot, link, pilot)
            result, target, followed = link.people(), pilot.target, dict.fromkeys(FOLLOWERS)
            if pilot.follower:
                rivals = rivals or _NaiveFollowers(target.person.track)
                seen = [each.track for each in result.people if each.track.seen]
                # A track that is only predicted still stands for the person on whom it was last seen.
                people_by_track |= {each.number: _person_at(each, truths[result.stamp_ns]) for each in seen}
                is_led = target.person and target.state in (TargetState.SEEN, TargetState.PREDICTED)
                tracks = {OWN: target.person.track.number if is_led else None} | rivals.choose(seen)
                tracks[BY_KEY] = holder.track.number if (holder := pilot.follower.find(result)) else None
                followed = {name: people_by_track.get(number) for name, number in tracks.items()}
            people = [person.position for person in world.people]
            truth = robot.stamp_ns, world.robot.position, people, _is_hidden(world)
            steps.append(Step(*truth, target, result, followed))
    assert link.problems == []
    return Run(world, steps, pilot.follower.name or pilot.follower.label if pilot.follower else "nobody")


class _NaiveFollowers:
    """Are the two followers that use no name or label. Both start on the leader's track."""

    def __init__(self, track):
        self._number, self._last = track.number, track

    def choose(self, seen):
        """Return the number of the track that each goes after, or None."""
        nearest = min(seen, key=lambda each: abs(_place(each) - _place(self._last)), default=None)
        self._last = nearest or self._last
        is_held = any(each.number == self._number for each in seen)
        return {BY_NUMBER: self._number if is_held else None, NEAREST: nearest and nearest.number}


def _place(track):
    return complex(track.motion.x, track.motion.y)


def _person_at(track, truth):
    """Return the index of the person at a track's position, or -1 if nobody is there."""
    distances = np.abs(np.array(truth) - _place(track))
    return int(distances.argmin()) if distances.min() < MATCH_M else -1


def _is_hidden(world):
    robot, way = world.robot.position, world.people[0].position - world.robot.position
    walls = [solid for solid in world.furniture if solid.bottom == 0 and solid.top > 2]
    return bool(crossings(walls, robot.real, robot.imag, np.array([[way.real, way.imag]])).enter.min() < 1)
