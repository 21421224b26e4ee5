"""Makes random people: their paths, and their shapes in a scanner's plane."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Points
from whowhere_tools.simulator.raycast import Shapes

_PERSONAL_SPACE_M = 0.6


class Paths(NamedTuple):
    """Holds people's paths. Each array has the shape (scans, people), and speeds are in metres a second."""

    positions: Points
    headings: Points
    speeds: Floats

    def only(self, people: slice) -> "Paths":
        return Paths(self.positions[:, people], self.headings[:, people], self.speeds[:, people])


def wander(
    rng: Generator, starts: Points, walking_speeds: Floats, stamps: Floats, half_size: complex
) -> Paths:
    """Return paths on which people turn, stop and set off at random.

    They keep clear of each other, and inside a room that reaches `half_size`, as x + iy, from the origin.
    """
    count = len(starts)
    positions, yaws, turning = starts, rng.uniform(0, math.tau, count), np.zeros(count)
    going = rng.random(count) < 0.85
    speeds, steps = walking_speeds * going, []
    for dt in np.diff(stamps, prepend=stamps[0]):
        going ^= rng.random(count) < dt / np.where(going, 10, 3)
        speeds = speeds + (walking_speeds * going - speeds) * min(2.5 * dt, 1)
        turning += -turning * min(dt, 1) + rng.normal(0, 0.7 * math.sqrt(dt), count)
        ahead = positions + speeds * np.exp(1j * yaws)
        outside = (abs(ahead.real) > half_size.real - 0.4) | (abs(ahead.imag) > half_size.imag - 0.4)
        yaws = yaws + dt * np.where(outside, 2.5 * np.sin(np.angle(-positions) - yaws), turning)
        gaps = positions[:, None] - positions
        pushes = (gaps / (abs(gaps) + 1e-9) * (_PERSONAL_SPACE_M - abs(gaps)).clip(0)).sum(axis=1) / 2
        positions = positions + speeds * np.exp(1j * yaws) * dt + pushes * min(10 * dt or 1, 1)
        x = positions.real.clip(0.3 - half_size.real, half_size.real - 0.3)
        y = positions.imag.clip(0.3 - half_size.imag, half_size.imag - 0.3)
        positions = x + 1j * y
        steps.append((positions, np.exp(1j * yaws), speeds))
    return Paths(*map(np.array, zip(*steps, strict=True)))


def body(rng: Generator, paths: Paths, person: int, stamps: Floats, waist_high: bool) -> Shapes:
    """Return one person's shapes in every scan: two legs, one leg, a long coat, or a waist with arms."""
    uniform = rng.uniform
    positions, headings, speeds = paths.only(slice(person, person + 1))
    walked = np.cumsum(speeds[:, 0] * np.gradient(stamps))
    gait_phases = walked * math.tau / uniform(1.0, 1.5) + uniform(0, math.tau)
    swing = np.sin(gait_phases)[:, None] * speeds.clip(0, 1.2)
    kind, sides = rng.random(), np.array([1, -1])
    if waist_high:
        trunk = complex(uniform(0.2, 0.34), uniform(0.3, 0.46))
        arms = (swing * uniform(0.05, 0.2) + 1j * (trunk.imag / 2 + uniform(0.01, 0.09))) * sides
        offsets = np.column_stack([0 * swing, arms + uniform(-0.05, 0.1, 2)])
        sizes = np.array([trunk, *[uniform(0.06, 0.11) * (1 + 1j)] * 2])[: 3 if kind < 0.75 else 1]
    elif kind < 0.06:
        coat = complex(uniform(0.26, 0.42), uniform(0.34, 0.52))
        offsets = np.column_stack([0 * swing, (swing * 0.12 + 0.08j) * sides])
        sizes = np.array([coat, 0.65 * coat, 0.65 * coat])
    else:
        leg = uniform(0.075, 0.18) * complex(uniform(1, 1.3), 1)
        stance = rng.normal(0, 0.07) * (1 - speeds.clip(0, 1)) + 1j * (leg.imag / 2 + uniform(0, 0.1))
        legs = (swing * uniform(0.12, 0.3) + stance) * sides
        # Each trouser leg has a fold.
        folds = legs + 0.3 * leg.imag * np.exp(1j * uniform(0, math.tau, 2))
        offsets = np.column_stack([legs, folds])
        sizes = np.array([leg, leg, *leg * uniform(0.2, 0.7, 2)])[: 1 if kind > 0.98 else 4]
    offsets = offsets[:, : len(sizes)]
    sway = rng.normal(0, uniform(0, 0.008), (*offsets.shape, 2)) @ [1, 1j]
    return Shapes(positions + headings * offsets + sway, headings, sizes, np.ones(len(sizes), bool))
