"""The rooms, the people and the robot, stepping through time."""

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
_LANE_M = 0.8
_ELBOW_ROOM_M = 1.0
# Direction, side of the loop and share of the way along it, spread so that the robot soon meets them all.
_STARTS = ((1, 0, 0.2), (-1, 0, 0.3), (-1, 1, 0.8), (1, 2, 0.5), (1, 3, 0.8), (-1, 2, 0.8), (1, 1, 0.3))
_STANDING_SPOTS = (7.1 + 3.9j, 14.9 + 5j, 4.4 + 5j)


@dataclass
class Mover:
    """Steers round the loop, in a lane `outwards` metres from its middle. Places are x + iy."""

    place: complex
    heading: float
    speed: float
    turn_rate: float = 0.0
    direction: int = 1
    outwards: float = 0.0
    corner: int = 1
    walked_m: float = 0.0

    def goal(self) -> complex:
        corner = _CORNERS[self.corner % 4]
        away = corner - _CENTRE
        return corner + self.outwards * complex(math.copysign(1, away.real), math.copysign(1, away.imag))

    def step(self, seconds: float, avoiding: Sequence["Mover"]) -> None:
        if abs(self.goal() - self.place) < 0.7:
            self.corner += self.direction
        wish = cmath.rect(1, cmath.phase(self.goal() - self.place))
        for other in avoiding:
            apart = self.place - other.place
            if 0 < abs(apart) < _ELBOW_ROOM_M:
                wish += 3 * apart / abs(apart) * (_ELBOW_ROOM_M - abs(apart))
        turn = math.remainder(cmath.phase(wish) - self.heading, math.tau)
        self.heading += max(-self.turn_rate, min(3 * turn, self.turn_rate)) * seconds
        self.place += cmath.rect(self.speed * seconds, self.heading)
        self.walked_m += self.speed * seconds

    @property
    def pose(self) -> Transform:
        return Transform.planar(self.place.real, self.place.imag, self.heading)


def _walker(rng: np.random.Generator, direction: int, side: int, share: float) -> Mover:
    """Each direction has its own lane."""
    share += rng.uniform(-0.1, 0.1)
    mover = Mover(0, 0, rng.uniform(0.75, 1.15), 3.0, direction, -direction * _LANE_M, side + (direction < 0))
    start = mover.goal()
    mover.corner += direction
    mover.place, mover.heading = start + share * (mover.goal() - start), cmath.phase(mover.goal() - start)
    return mover


class World:
    """Every fourth person stands; the others walk. The seed sets the furniture, the places and the speeds."""

    def __init__(self, seed: int, figures: Sequence[Figure], *, parked: bool = False) -> None:
        rng = np.random.default_rng(seed)
        self.figures = figures
        self.furniture = rooms.build(rng)
        # Parked, it stands inside the loop and looks across it.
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
        return self.furniture + [
            part.placed(person.place.real, person.place.imag, person.heading)._replace(person=index)
            for index, (figure, person) in enumerate(zip(self.figures, self.people, strict=True))
            for part in body(figure, person.walked_m, person.speed)
        ]
