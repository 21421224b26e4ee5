"""Builds two furnished rooms, joined by two doorways, with a clear loop through both."""

import math
from collections.abc import Callable

import numpy as np

from whowhere_tools.simulator.raycast import Color, Solid

# This is the size of both rooms together in metres, along x, y and z.
LENGTH, WIDTH, HEIGHT = 16.0, 10.0, 2.7
# These are the corners of the loop's centre line. The loop is 2.4 m wide.
LOOP = np.array([(2.5, 2.5), (13.5, 2.5), (13.5, 7.5), (2.5, 7.5)])

_WOODS: tuple[Color, ...] = ((150, 111, 70), (190, 160, 120), (105, 78, 58), (205, 205, 200))
_PAINTS: tuple[Color, ...] = ((214, 210, 198), (198, 208, 214), (206, 214, 200), (220, 208, 196))
_METAL = (70, 72, 78)


def _on_legs(length: float, width: float, height: float, leg: float, color: Color) -> list[Solid]:
    corners = [(a * (length / 2 - leg), b * (width / 2 - leg)) for a in (-1, 1) for b in (-1, 1)]
    legs = [Solid(x, y, leg, leg, 0, height, _METAL, round=True) for x, y in corners]
    return [*legs, Solid(0, 0, length, width, height, height + 0.04, color)]


def _table(color: Color) -> list[Solid]:
    return _on_legs(1.4, 0.7, 0.7, 0.04, color)


def _chair(color: Color) -> list[Solid]:
    return [*_on_legs(0.45, 0.45, 0.42, 0.025, color), Solid(0, -0.21, 0.45, 0.03, 0.46, 0.9, color)]


def _cabinet(color: Color) -> list[Solid]:
    return [Solid(0, -0.15, 1.2, 0.45, 0, 1.5, color)]


def _sofa(color: Color) -> list[Solid]:
    return [Solid(0, 0, 1.7, 0.75, 0, 0.45, color), Solid(0, -0.28, 1.7, 0.2, 0.45, 0.85, color)]


def _radiator(color: Color) -> list[Solid]:
    return [Solid(0, -0.33, 1.1, 0.1, 0.15, 0.75, (232, 232, 228), celsius=45.0)]


_FURNITURE: tuple[Callable[[Color], list[Solid]], ...] = (_table, _chair, _cabinet, _sofa, _radiator)


def build(rng: np.random.Generator) -> list[Solid]:
    """Return the walls, and furniture of random kinds and colours at fixed spots."""
    paint, other = (_PAINTS[index] for index in rng.permutation(len(_PAINTS))[:2])
    solids = [Solid(LENGTH / 2, y, LENGTH, 0.1, 0, HEIGHT, paint) for y in (0, WIDTH)]
    solids += [Solid(x, WIDTH / 2, 0.1, WIDTH, 0, HEIGHT, other) for x in (0, LENGTH)]
    solids += [Solid(LENGTH / 2, y, 0.12, size, 0, HEIGHT, other) for y, size in ((0.5, 1), (5, 2), (9.5, 1))]
    solids.append(Solid(LENGTH / 2, WIDTH / 2, 0.12, WIDTH, 2.2, HEIGHT, other))

    spots = [
        (x, y, yaw) for x in (1.6, 4, 6.4, 9.6, 12, 14.4) for y, yaw in ((0.45, 0.0), (WIDTH - 0.45, math.pi))
    ]
    spots += [(x, y, yaw) for y in (3, 7) for x, yaw in ((0.45, -math.pi / 2), (LENGTH - 0.45, math.pi / 2))]
    things = [(_FURNITURE[rng.integers(len(_FURNITURE))], spot) for spot in spots]
    for x in (6.0, 10.0):
        things += [(_table, (x, 5.0, 0.0)), (_chair, (x, 4.4, 0.0)), (_chair, (x, 5.6, math.pi))]
    for make, (x, y, yaw) in things:
        shift = rng.uniform(-0.2, 0.2)
        parts = make(_WOODS[rng.integers(len(_WOODS))])
        solids += [part._replace(x=part.x + shift).placed(x, y, yaw) for part in parts]
    return solids
