"""Makes random rooms and the objects in them, many of which look a little like legs."""

import cmath
import math

import numpy as np
from numpy.random import Generator

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Points
from whowhere_tools.simulator.raycast import Shapes

# A part has a centre, a heading, a size as length + i width, and a flag that says whether it is round.
Part = tuple[complex, complex, complex, bool]

# A part that is nearer than this to somebody's path is removed.
_CLEARANCE_M = 0.28


def _heading(rng: Generator) -> complex:
    return cmath.rect(1, rng.uniform(0, math.tau))


def _four_legs(rng: Generator, length: float, width: float, thickest: float) -> list[Part]:
    size, is_round = rng.uniform(0.015, thickest) * (1 + 1j), rng.random() < 0.5
    return [(complex(x * length, y * width) / 2, 1, size, is_round) for x in (-1, 1) for y in (-1, 1)]


def _random_object(rng: Generator) -> list[Part]:
    """Return the parts of one random object at the origin."""
    uniform = rng.uniform
    match rng.choice(9, p=[0.15, 0.17, 0.07, 0.16, 0.1, 0.06, 0.03, 0.23, 0.03]):
        case 0:  # A table.
            return _four_legs(rng, uniform(0.6, 1.8), uniform(0.5, 0.9), 0.08)
        case 1:  # A chair.
            return _four_legs(rng, uniform(0.3, 0.5), uniform(0.3, 0.5), 0.045)
        case 2:  # An office chair's column.
            return [(0, 1, uniform(0.03, 0.08) * (1 + 1j), True)]
        case 3:  # A box or a cabinet.
            return [(0, 1, complex(uniform(0.12, 1.3), uniform(0.1, 0.6)), False)]
        case 4:  # The side panels of a desk.
            size = complex(uniform(0.02, 0.06), uniform(0.1, 0.7))
            return [(0, 1, size, False), (uniform(0.4, 1.5), 1, size, False)]
        case 5:  # A bin or a pillar.
            return [(0, 1, uniform(0.2, 0.7) * (1 + 1j), True)]
        case 6:  # A post.
            return [(0, 1, uniform(0.08, 0.2) * (1 + 1j), rng.random() < 0.6)]
        case 7:  # A heap or a plant.
            sizes = uniform(0.02, 0.3, 8) + 1j * uniform(0.02, 0.1, 8)
            return [
                (complex(*rng.normal(0, 0.18, 2)), _heading(rng), size, rng.random() < 0.3)
                for size in sizes[: rng.integers(2, 9)]
            ]
    # A railing.
    gap, size = uniform(0.1, 0.4), uniform(0.015, 0.06) * (1 + 1j)
    return [(index * gap, 1, size, True) for index in range(rng.integers(4, 12))]


def walls(rng: Generator, half_size: complex) -> list[Part]:
    """Return the walls of a room that reaches `half_size`, as x + iy, from the origin.

    They are made of pieces with steps and gaps, which stand for doors, glass and objects against the wall.
    """
    parts: list[Part] = []
    for side, (out, along) in zip(
        (1, 1j, -1, -1j),
        [(half_size.real, half_size.imag), (half_size.imag, half_size.real)] * 2,
        strict=True,
    ):
        at = -along
        while at < along:
            length, depth = (
                rng.uniform(0.1, 1 if rng.random() < 0.3 else 4),
                rng.choice([0, 0, 0.06, 0.2, 0.6]),
            )
            if rng.random() < 0.9:
                centre = complex(out + 0.1 + depth * rng.random(), at + length / 2)
                parts.append((centre * side, side, complex(0.2, length), False))
            at += length
    return parts


def random_objects(rng: Generator, positions: Points) -> list[Part]:
    """Return the parts of one random object, turned at random, at each position."""
    placed = [(position, _heading(rng), _random_object(rng)) for position in positions]
    return [
        (position + turn * centre, turn * heading, size, is_round)
        for position, turn, parts in placed
        for centre, heading, size, is_round in parts
    ]


def pillars(rng: Generator, positions: Points) -> list[Part]:
    """Return a pillar or a bin at each position. They stand alone on open floor, as people do."""
    return [
        (position, _heading(rng), rng.uniform(0.25, 0.7) * (1 + 1j), rng.random() < 0.7)
        for position in positions
    ]


def robot_parts(rng: Generator) -> Shapes:
    """Return the posts, wheels and covers that some robots have in their own scanner's view."""
    count = rng.choice([0, 0, 0, 0, 1, 2, 4])
    centres = rng.uniform(0.2, 0.7, count) * np.exp(1j * rng.uniform(0.7, math.tau - 0.7, count))
    sizes = rng.uniform(0.02, 0.2, count) + 1j * rng.uniform(0.02, 0.1, count)
    return Shapes(centres[None], np.exp(6j * rng.random((1, count))), sizes, rng.random(count) < 0.5)


def clear_of(parts: list[Part], paths: Points) -> Shapes:
    """Return the parts that nobody walks into."""
    centres, headings, sizes, rounds = np.array(parts, complex).reshape(-1, 4).T
    local = (paths.reshape(-1, 1) - centres) * headings.conj()
    outside = np.hypot((abs(local.real) - sizes.real / 2).clip(0), (abs(local.imag) - sizes.imag / 2).clip(0))
    clear = outside.min(axis=0, initial=np.inf) > _CLEARANCE_M
    return Shapes(centres[None, clear], headings[None, clear], sizes[clear], rounds[clear] != 0)


def flickering(rng: Generator, shapes: Shapes, stamps: Floats) -> Shapes:
    """Make some shapes come and go, as they do when a robot rocks and its scanner's plane grazes them."""
    count = len(shapes.sizes)
    phases = stamps[:, None] * rng.uniform(0.5, 4, count) + rng.uniform(0, math.tau, count)
    missed = (np.sin(phases) > 0) & (rng.random(count) < 0.08)
    # A shape that is missed is moved far out of range.
    return shapes._replace(centres=shapes.centres + 1e4 * missed)
