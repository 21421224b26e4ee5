"""Stages a walk that is hard to follow: people cross the leader's way, and a door closes behind them."""

import cmath
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from whowhere_tools.simulator import rooms
from whowhere_tools.simulator.figures import CAST, Figure
from whowhere_tools.simulator.raycast import Solid
from whowhere_tools.simulator.world import Mover, World

_DOORWAY = complex(rooms.LENGTH / 2, rooms.WIDTH / 2)
_DOOR_WIDTH_M = 1.8
_DOOR = Solid(_DOORWAY.real, _DOORWAY.imag, 0.06, _DOOR_WIDTH_M, 0, rooms.HEIGHT, (150, 111, 70))
_WALL_COLOR = (206, 208, 204)
# The leader first stands before the robot for this many seconds, so that it can learn who they are.
_INTRODUCTION_S = 2.5
# The door closes once the leader is this many metres past it, unless the robot is as near to it as that.
_DOOR_CLEARANCE_M = 0.6
_ARRIVED_M = 0.3


class Leg(NamedTuple):
    """Describes a part of a route: a walk to `goal`, x + iy in metres, that starts at `start_s` or later."""

    goal: complex
    start_s: float = 0.0


@dataclass
class RouteWalker(Mover):
    """Walks the legs of a route at `pace` metres a second, and stands still between and after them."""

    pace: float = 1.0
    route: list[Leg] = field(default_factory=list)
    _now_s: float = 0.0

    def goal(self) -> complex:
        return self.route[0].goal

    def step(self, seconds: float, avoiding: Sequence[Mover]) -> None:
        self._now_s += seconds
        if self.route and abs(self.goal() - self.position) < _ARRIVED_M:
            del self.route[0]
        self.speed = self.pace if self.route and self._now_s >= self.route[0].start_s else 0.0
        if self.speed:
            super().step(seconds, avoiding)


def _walker(start: complex, pace: float, *route: Leg) -> RouteWalker:
    return RouteWalker(start, cmath.phase(route[0].goal - start), 0.0, 4.0, pace=pace, route=list(route))


def _crosser(rng: np.random.Generator, spot: complex, at_s: float, heading: float) -> RouteWalker:
    """Return somebody who walks a straight line through a spot, and gets there at the time `at_s`."""
    pace, way = rng.uniform(0.9, 1.2), cmath.rect(2.3, heading)
    return _walker(spot - way, pace, Leg(spot + way, at_s - abs(way) / pace))


class FollowWorld(World):
    """Holds two rooms with a door between them, a robot that waits for commands, a leader and five others.

    One person brushes past the leader, and one walks between the leader and the robot. The door then closes
    behind the leader for 3 to 4 s. Meanwhile the leader turns aside and waits, and somebody else takes the
    place straight ahead. When the leader walks on, two more people cross. Nobody waits for the robot.

    The seed sets who plays which part, the furniture, and the places, speeds and times.
    """

    seconds = 30.0
    """By this time, the leader has come to the end of the walk."""

    def __init__(self, seed: int, leader: Figure | None = None) -> None:
        rng = np.random.default_rng([seed, 1])
        figures = [CAST[index] for index in rng.permutation(len(CAST))]
        super().__init__(seed, sorted(figures, key=lambda figure: figure != leader))
        self.leader = self.figures[0]
        """This is the person to follow, who is the first of `figures` and of `people`."""
        self.furniture = _with_one_doorway(self.furniture)
        self.robot, self.base.command = Mover(_DOORWAY - 6.8, 0.0, 0.0), (0.0, 0.0)
        self._closed_for_s = rng.uniform(3, 4)

        pace, side = rng.uniform(0.7, 0.9), rng.choice([-1, 1])
        start = _DOORWAY - 4.6 + 1j * rng.uniform(-0.3, 0.3)
        opens_s = _INTRODUCTION_S + (4.6 + _DOOR_CLEARANCE_M) / pace + self._closed_for_s
        aside = _DOORWAY + 1 + cmath.rect(rng.uniform(2, 2.6), side * rng.uniform(0.6, 1.2))
        end, goes_on_s = _DOORWAY + 6 - 1j * side * rng.uniform(1, 2), opens_s + rng.uniform(4, 5)
        onwards = cmath.phase(end - aside)

        def first_room(metres: float, behind_m: float) -> tuple[complex, float]:
            """Return the spot `behind_m` behind the leader, and the time, once they have walked so far."""
            return start + metres - behind_m, _INTRODUCTION_S + metres / pace

        def second_room(metres: float, behind_m: float) -> tuple[complex, float]:
            return aside + cmath.rect(metres - behind_m, onwards), goes_on_s + metres / pace

        ahead = _DOORWAY + rng.uniform(2.2, 2.8) - 0.3j * side
        self.people = [
            _walker(start, pace, Leg(_DOORWAY + 1, _INTRODUCTION_S), Leg(aside), Leg(end, goes_on_s)),
            _crosser(
                rng, *first_room(rng.uniform(1.2, 1.8), rng.uniform(-0.8, 0)), side * rng.uniform(1.9, 2.4)
            ),
            _crosser(rng, *first_room(rng.uniform(3, 3.6), 1), -side * rng.uniform(1.4, 1.7)),
            _walker(ahead - 2.5j * side, 1.0, Leg(ahead, opens_s - 3), Leg(ahead - 3j * side, opens_s + 1.5)),
            _crosser(
                rng,
                *second_room(rng.uniform(1.4, 1.8), rng.uniform(-0.8, 0)),
                onwards - side * rng.uniform(1.7, 2.1),
            ),
            _crosser(rng, *second_room(rng.uniform(3, 3.4), 1), onwards - side * rng.uniform(1.4, 1.7)),
        ]

    def step(self, seconds: float) -> None:
        super().step(seconds)
        if self.furniture[-1] is _DOOR:
            self._closed_for_s -= seconds
            if self._closed_for_s <= 0:
                self.furniture.pop()
        elif (
            self._closed_for_s > 0
            and self.people[0].position.real > _DOORWAY.real + _DOOR_CLEARANCE_M
            and self.robot.position.real < _DOORWAY.real - _DOOR_CLEARANCE_M
        ):
            self.furniture.append(_DOOR)


def _with_one_doorway(furniture: Sequence[Solid]) -> list[Solid]:
    """Clear the middle of both rooms, and divide them by a wall that has a doorway in its middle."""
    kept = [
        each for each in furniture if not (1 < each.x < rooms.LENGTH - 1 and 1 < each.y < rooms.WIDTH - 1)
    ]
    length = (rooms.WIDTH - _DOOR_WIDTH_M) / 2
    middles = (length / 2, rooms.WIDTH - length / 2)
    return kept + [Solid(_DOORWAY.real, y, 0.14, length, 0, rooms.HEIGHT, _WALL_COLOR) for y in middles]
