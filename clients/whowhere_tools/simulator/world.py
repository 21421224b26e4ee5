"""Moves the people and the robot through the rooms."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whowhere.geometry import Transform
from whowhere_tools.simulator import rooms
from whowhere_tools.simulator.figures import Figure, body
from whowhere_tools.simulator.raycast import Solid

_CORNERS = [complex(x, y) for x, y in rooms.LOOP]
_CENTRE = sum(_CORNERS) / 4
# People walk this far to one side of the loop's centre line.
_LANE_M = 0.8
_PERSONAL_SPACE_M = 1.0
# Each walker starts with a direction, a side of the loop and a fraction of the way along that side.
# They are spread so that the robot soon meets them all.
_STARTS = ((1, 0, 0.2), (-1, 0, 0.3), (-1, 1, 0.8), (1, 2, 0.5), (1, 3, 0.8), (-1, 2, 0.8), (1, 1, 0.3))
_STANDING_SPOTS = (7.1 + 3.9j, 14.9 + 5j, 4.4 + 5j)


@dataclass
class Mover:
    """Is a person or the robot, which steers round the loop in a lane `outwards` metres from its centre line.

    The position is x + iy in metres, and angles are in radians. `turn_rate` is the fastest turn in a second,
    `direction` is 1 for anticlockwise and -1 for clockwise, and `corner` counts the corner that it heads for.
    """

    position: complex
    heading: float
    speed: float
    turn_rate: float = 0.0
    direction: int = 1
    outwards: float = 0.0
    corner: int = 1
    walked_m: float = 0.0

    def goal(self) -> complex:
        """Return the next corner of its lane."""
        corner = _CORNERS[self.corner % 4]
        away = corner - _CENTRE
        return corner + self.outwards * complex(math.copysign(1, away.real), math.copysign(1, away.imag))

    def step(self, seconds: float, avoiding: Sequence["Mover"]) -> None:
        """Move on towards the goal, and steer away from those who are too near."""
        if abs(self.goal() - self.position) < 0.7:
            self.corner += self.direction
        desired = cmath.rect(1, cmath.phase(self.goal() - self.position))
        for other in avoiding:
            offset = self.position - other.position
            if 0 < abs(offset) < _PERSONAL_SPACE_M:
                desired += 3 * offset / abs(offset) * (_PERSONAL_SPACE_M - abs(offset))
        turn = math.remainder(cmath.phase(desired) - self.heading, math.tau)
        self.heading += max(-self.turn_rate, min(3 * turn, self.turn_rate)) * seconds
        self.position += cmath.rect(self.speed * seconds, self.heading)
        self.walked_m += self.speed * seconds

    @property
    def pose(self) -> Transform:
        return Transform.planar(self.position.real, self.position.imag, self.heading)


def _walker(rng: np.random.Generator, direction: int, side: int, fraction: float) -> Mover:
    """Return a walker at a random speed, part of the way along one side. Each direction has its own lane."""
    fraction += rng.uniform(-0.1, 0.1)
    mover = Mover(0, 0, rng.uniform(0.75, 1.15), 3.0, direction, -direction * _LANE_M, side + (direction < 0))
    start = mover.goal()
    mover.corner += direction
    mover.position, mover.heading = (
        start + fraction * (mover.goal() - start),
        cmath.phase(mover.goal() - start),
    )
    return mover


class World:
    """Holds the furniture, the people and the robot. Every fourth person stands, and the others walk.

    The seed sets the furniture, the starting positions and the speeds.
    """

    def __init__(self, seed: int, figures: Sequence[Figure], *, parked: bool = False) -> None:
        rng = np.random.default_rng(seed)
        self.figures = figures
        self.furniture = rooms.build(rng)
        # A parked robot stands inside the loop and looks across it.
        self.robot = (
            Mover(4.2 + 5.9j, -math.pi / 2, 0.0) if parked else Mover(_CORNERS[0] - 0.5, 0.0, 0.55, 0.7)
        )
        self.people: list[Mover] = []
        for index in range(len(figures)):
            if index % 4 == 3 and index // 4 < len(_STANDING_SPOTS):
                self.people.append(Mover(_STANDING_SPOTS[index // 4], rng.uniform(2.5, 4.0), speed=0.0))
            else:
                self.people.append(_walker(rng, *_STARTS[index % len(_STARTS)]))

    def step(self, seconds: float) -> None:
        self.robot.step(seconds, ())
        for person in self.people:
            person.step(seconds, [self.robot, *self.people])

    def solids(self) -> list[Solid]:
        """Return the furniture, and the parts of every person as they are now."""
        return self.furniture + [
            part.placed(person.position.real, person.position.imag, person.heading)._replace(person=index)
            for index, (figure, person) in enumerate(zip(self.figures, self.people, strict=True))
            for part in body(figure, person.walked_m, person.speed)
        ]
