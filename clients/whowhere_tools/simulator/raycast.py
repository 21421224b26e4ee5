"""The simulator's only shapes, upright boxes and elliptic cylinders, and where rays meet them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whowhere.geometry import Floats

Color = tuple[int, int, int]
ROOM_CELSIUS = 20.0


class Solid(NamedTuple):
    """Metres. `length` lies along `yaw`."""

    x: float
    y: float
    length: float
    width: float
    bottom: float
    top: float
    color: Color
    yaw: float = 0.0
    round: bool = False
    celsius: float = ROOM_CELSIUS
    person: int = -1
    """The index of the person whose part it is."""

    def placed(self, x: float, y: float, yaw: float) -> "Solid":
        """This solid, of a thing built about the origin, once the thing stands at x, y and yaw."""
        cos, sin = math.cos(yaw), math.sin(yaw)
        return self._replace(
            x=x + self.x * cos - self.y * sin, y=y + self.x * sin + self.y * cos, yaw=self.yaw + yaw
        )


class Crossings(NamedTuple):
    """Solids by rays, in lengths of each ray's direction. A miss has `enter` infinite."""

    enter: Floats
    leave: Floats
    facing: Floats
    """From 0, where the ray grazes the side, to 1, where it meets it squarely."""


def crossings(solids: Sequence[Solid], x: float, y: float, directions: Floats) -> Crossings:
    """Seen from above: where rays from x, y enter and leave each solid's outline."""
    table = np.array([(s.x, s.y, s.length / 2, s.width / 2, s.yaw, s.round) for s in solids]).reshape(-1, 6)
    sx, sy, half_length, half_width, yaw, is_round = table.T[:, :, None]
    cos, sin = np.cos(yaw), np.sin(yaw)

    def local(u: Floats, v: Floats) -> Floats:
        """In axes that make the solid a unit square or circle."""
        return np.array([(u * cos + v * sin) / half_length, (v * cos - u * sin) / half_width])

    origin, ray = local(x - sx, y - sy), local(*directions.T) + 1e-12

    walls = (np.copysign(1, ray) * np.array([-1, 1])[:, None, None, None] - origin) / ray
    along = np.abs(ray * [half_length, half_width]) / np.hypot(*directions.T)
    box = walls[0].max(axis=0), walls[1].min(axis=0), np.where(walls[0, 0] > walls[0, 1], *along)

    speed = (ray**2).sum(axis=0)
    middle = -(origin * ray).sum(axis=0) / speed
    half_chord = np.sqrt((middle**2 - ((origin**2).sum(axis=0) - 1) / speed).clip(0))
    circle = middle - half_chord, middle + half_chord, half_chord * np.sqrt(speed)

    enter, leave, facing = np.where(is_round, circle, box)
    return Crossings(np.where((enter < leave) & (enter > 0), enter, np.inf), leave, facing)
