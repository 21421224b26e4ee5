"""Random people: where they go, and what a scanner's plane cuts of them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from whowhere.geometry import Floats
from whowhere_services.common.pose2d import Points
from whowhere_tools.simulator.raycast import Shapes

_PERSONAL_SPACE = 0.6


class Paths(NamedTuple):
    """Scans by people. Headings have unit length."""

    places: Points
    headings: Points
    speeds: Floats

    def only(self, people: slice) -> "Paths":
        return Paths(self.places[:, people], self.headings[:, people], self.speeds[:, people])


def wander(rng: Generator, starts: Points, paces: Floats, stamps: Floats, half: complex) -> Paths:
    """They bend, stop and set off at random, and keep clear of each other and of the room's walls."""
    count = len(starts)
    places, yaws, turning = starts, rng.uniform(0, math.tau, count), np.zeros(count)
    going = rng.random(count) < 0.85
    speeds, steps = paces * going, []
    for dt in np.diff(stamps, prepend=stamps[0]):
        going ^= rng.random(count) < dt / np.where(going, 10, 3)
        speeds = speeds + (paces * going - speeds) * min(2.5 * dt, 1)
        turning += -turning * min(dt, 1) + rng.normal(0, 0.7 * math.sqrt(dt), count)
        ahead = places + speeds * np.exp(1j * yaws)
        outside = (abs(ahead.real) > half.real - 0.4) | (abs(ahead.imag) > half.imag - 0.4)
        yaws = yaws + dt * np.where(outside, 2.5 * np.sin(np.angle(-places) - yaws), turning)
        gaps = places[:, None] - places
        pushes = (gaps / (abs(gaps) + 1e-9) * (_PERSONAL_SPACE - abs(gaps)).clip(0)).sum(axis=1) / 2
        places = places + speeds * np.exp(1j * yaws) * dt + pushes * min(10 * dt or 1, 1)
        places = places.real.clip(0.3 - half.real, half.real - 0.3) + 1j * places.imag.clip(
            0.3 - half.imag, half.imag - 0.3
        )
        steps.append((places, np.exp(1j * yaws), speeds))
    return Paths(*map(np.array, zip(*steps, strict=True)))


def body(rng: Generator, paths: Paths, person: int, stamps: Floats, waist_high: bool) -> Shapes:
    """Legs, one leg, a long coat, or a waist with arms."""
    uniform = rng.uniform
    places, headings, speeds = paths.only(slice(person, person + 1))
    walked = np.cumsum(speeds[:, 0] * np.gradient(stamps))
    swing = np.sin(walked * math.tau / uniform(1.0, 1.5) + uniform(0, math.tau))[:, None] * speeds.clip(
        0, 1.2
    )
    kind, sides = rng.random(), np.array([1, -1])
    if waist_high:
        trunk = complex(uniform(0.2, 0.34), uniform(0.3, 0.46))
        arms = (swing * uniform(0.05, 0.2) + 1j * (trunk.imag / 2 + uniform(0.01, 0.09))) * sides
        offsets = np.column_stack([0 * swing, arms + uniform(-0.05, 0.1, 2)])
        sizes = np.array([trunk, *[uniform(0.06, 0.11) * (1 + 1j)] * 2])[: 3 if kind < 0.75 else 1]
    elif kind < 0.1:
        coat = complex(uniform(0.26, 0.42), uniform(0.34, 0.52))
        offsets = np.column_stack([0 * swing, (swing * 0.12 + 0.08j) * sides])
        sizes = np.array([coat, 0.65 * coat, 0.65 * coat])
    else:
        leg = uniform(0.085, 0.18) * complex(uniform(1, 1.3), 1)
        stance = rng.normal(0, 0.05) * (1 - speeds.clip(0, 1)) + 1j * (leg.imag / 2 + uniform(0, 0.1))
        legs = (swing * uniform(0.12, 0.3) + stance) * sides
        # Each trouser leg has a fold.
        folds = legs + 0.3 * leg.imag * np.exp(1j * uniform(0, math.tau, 2))
        offsets = np.column_stack([legs, folds])
        sizes = np.array([leg, leg, *leg * uniform(0.2, 0.7, 2)])[: 1 if kind > 0.98 else 4]
    offsets = offsets[:, : len(sizes)]
    sway = rng.normal(0, uniform(0, 0.008), (*offsets.shape, 2)) @ [1, 1j]
    return Shapes(places + headings * offsets + sway, headings, sizes, np.ones(len(sizes), bool))
