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
_BODY_RADIUS_M = 0.2
_ROBOT_HEIGHT_M = 1.1
# Each walker starts with a direction, a side of the loop and a fraction of the way along that side.
# They are spread so that the robot soon meets them all.
_STARTS = ((1, 0, 0.2), (-1, 0, 0.3), (-1, 1, 0.8), (1, 2, 0.5), (1, 3, 0.8), (-1, 2, 0.8), (1, 1, 0.3))
_STANDING_SPOTS = (7.1 + 3.9j, 14.9 + 5j, 4.4 + 5j)


@dataclass
class Mover:
    """Steers a person or the robot round the loop in a lane `outwards` metres from its centre line.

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
        self.heading += _limited(3 * turn, self.turn_rate) * seconds
        self.position += cmath.rect(self.speed * seconds, self.heading)
        self.walked_m += self.speed * seconds

    @property
    def pose(self) -> Transform:
        return Transform.planar(self.position.real, self.position.imag, self.heading)


@dataclass
class DriveBase:
    """Moves the robot as a differential drive does under velocity commands, within the limits below."""

    command: tuple[float, float] | None = None
    """This is the wanted forward speed in m/s, and the wanted turn to the left in rad/s."""
    max_speed_mps: float = 1.2
    max_turn_rad_s: float = 1.5
    max_acceleration_mps2: float = 1.5
    radius_m: float = 0.25
    bumps: int = 0
    """This counts the times that the robot drove into something, and was stopped by it."""
    _is_touching: bool = False

    def step(self, robot: Mover, seconds: float, furniture: Sequence[Solid], people: Sequence[Mover]) -> None:
        """Turn the robot, and move it on unless that takes it into furniture or a person."""
        speed, turn = self.command or (0.0, 0.0)
        change = _limited(speed, self.max_speed_mps) - robot.speed
        robot.speed += _limited(change, self.max_acceleration_mps2 * seconds)
        robot.heading += _limited(turn, self.max_turn_rad_s) * seconds
        ahead = robot.position + cmath.rect(robot.speed * seconds, robot.heading)
        gap = _clearance(ahead, furniture, people)
        # It may always move away from what it touches, as when somebody has stepped up to it.
        is_blocked = gap < self.radius_m and gap < _clearance(robot.position, furniture, people)
        self.bumps += is_blocked and not self._is_touching
        # Pushing on against the same thing is one bump, until the robot has come 5 cm clear of it.
        self._is_touching = is_blocked or (self._is_touching and gap < self.radius_m + 0.05)
        if is_blocked:
            robot.speed = 0.0
        else:
            robot.position = ahead


def _limited(value: float, limit: float) -> float:
    return max(-limit, min(value, limit))


def _clearance(point: complex, furniture: Sequence[Solid], people: Sequence[Mover]) -> float:
    """Return the metres from a point to the nearest person, or to furniture that is as low as the robot."""
    gaps = [abs(point - person.position) - _BODY_RADIUS_M for person in people]
    for solid in furniture:
        if solid.bottom < _ROBOT_HEIGHT_M:
            local = (point - complex(solid.x, solid.y)) * cmath.rect(1, -solid.yaw)
            along, across = abs(local.real) - solid.length / 2, abs(local.imag) - solid.width / 2
            gaps.append(math.hypot(max(along, 0), max(across, 0)))
    return min(gaps, default=math.inf)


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
        self.base = DriveBase()
        self.people: list[Mover] = []
        for index in range(len(figures)):
            if index % 4 == 3 and index // 4 < len(_STANDING_SPOTS):
                self.people.append(Mover(_STANDING_SPOTS[index // 4], rng.uniform(2.5, 4.0), speed=0.0))
            else:
                self.people.append(_walker(rng, *_STARTS[index % len(_STARTS)]))

    def step(self, seconds: float) -> None:
        """Move the robot and the people on. The robot keeps to the loop until its base has a command."""
        if self.base.command is None:
            self.robot.step(seconds, ())
        else:
            self.base.step(self.robot, seconds, self.furniture, self.people)
        for person in self.people:
            person.step(seconds, [self.robot, *self.people])

    def solids(self) -> list[Solid]:
        """Return the furniture, and the parts of every person as they are now."""
        return self.furniture + [
            part.placed(person.position.real, person.position.imag, person.heading)._replace(person=index)
            for index, (figure, person) in enumerate(zip(self.figures, self.people, strict=True))
            for part in body(figure, person.walked_m, person.speed)
        ]
