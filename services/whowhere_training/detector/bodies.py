"""Builds people of many shapes, clothes and postures from the simulator's solids."""

import itertools
import math

import numpy as np

from whowhere.geometry import Floats
from whowhere_tools.simulator.figures import CAST, Figure, body
from whowhere_tools.simulator.raycast import Color, Solid

# Each row is a cross-section of a person 1.75 m tall: its height above the hips, depth and width, in metres.
_TRUNK = np.array(
    [
        (-0.08, 0.2, 0.3),
        (0, 0.24, 0.35),
        (0.18, 0.22, 0.31),
        (0.38, 0.25, 0.35),
        (0.5, 0.19, 0.42),
        (0.57, 0.11, 0.13),
        (0.62, 0.1, 0.1),
    ]
)
_HEAD = np.array(
    [(0.62, 0.11, 0.1), (0.67, 0.18, 0.14), (0.75, 0.2, 0.16), (0.81, 0.16, 0.13), (0.84, 0.07, 0.06)]
)
# A body is cut into slices of about this length. Thinner slices look smoother, and take longer to render.
_SLICE_M = 0.045


def random_color(rng: np.random.Generator) -> Color:
    """Return a colour of random brightness and saturation."""
    red, green, blue = (rng.uniform(20, 200) + rng.normal(0, rng.uniform(5, 70), 3)).clip(10, 245).tolist()
    return int(red), int(green), int(blue)


def random_person(rng: np.random.Generator) -> list[Solid]:
    """Return the solids of a random person who is at the origin and faces along x."""
    figure = CAST[rng.integers(len(CAST))]
    if rng.random() < 0.7:
        figure = figure._replace(
            top=random_color(rng), trousers=random_color(rng), height=rng.uniform(1.45, 1.95)
        )
    return body(figure, rng.uniform(0, 10), rng.random()) if rng.random() < 0.4 else _posed(figure, rng)


def _posed(figure: Figure, rng: np.random.Generator) -> list[Solid]:
    """Return a standing or seated body with random limb angles, made of thin horizontal slices."""
    scale, girth, lean = figure.height / 1.75, rng.uniform(0.9, 1.3), rng.normal(0.05, 0.12)
    is_seated, stride = rng.random() < 0.12, rng.normal(0, 0.22)
    hips = 0.5 if is_seated else 0.91
    skin = rng.uniform(31, 35)
    solids = []

    def add_slices(rings: Floats, color: Color) -> None:
        """Add the slices that join consecutive rings. A ring is a row of x, y, z, depth and width."""
        celsius = skin if color == figure.skin else skin - rng.uniform(2, 8)
        for start, end in itertools.pairwise(rings * scale):
            count = math.ceil(math.dist(start[:3], end[:3]) / _SLICE_M)
            rise = abs(end[2] - start[2])
            # The slices of a level limb are as high as the limb is thick.
            flatness = 1 - rise / math.dist(start[:3], end[:3])
            half = max(rise / count, end[4] * flatness) / 2
            middles = start + (np.arange(count)[:, None] + 0.5) / count * (end - start)
            for x, y, z, depth, width in middles.tolist():
                solids.append(
                    Solid(x, y, depth, width, z - half, z + half, color, round=True, celsius=celsius)
                )

    def limb(
        root: Floats, forwards: tuple[float, float], outwards: float, length: float, widths: Floats
    ) -> Floats:
        """Return the rings at the three joints of an arm or a leg.

        `forwards` holds the angles of its two segments from hanging straight down, and `outwards` its angle
        to the side, in radians. `length` is that of one segment, in metres.
        """
        steps = [
            (math.sin(a) * math.cos(outwards), math.sin(outwards), -math.cos(a) * math.cos(outwards))
            for a in forwards
        ]
        joints = root + length * np.cumsum([(0, 0, 0), *steps], axis=0)
        return np.column_stack([joints, girth * widths, girth * widths])

    def upright(rings: Floats, thickness: float) -> Floats:
        """Return the rings of the trunk or the head, placed above the hips and leaning forwards."""
        return np.column_stack(
            [lean * rings[:, 0], np.zeros(len(rings)), hips + rings[:, 0], thickness * rings[:, 1:]]
        )

    add_slices(upright(_TRUNK, girth), figure.top)
    add_slices(upright(_HEAD[:3], 1), figure.skin)
    add_slices(upright(_HEAD[2:], 1.03), figure.hair)
    for side in (-1, 1):
        bend = (1.45, 0.0) if is_seated else (side * stride, side * stride - abs(rng.normal(0, 0.2)))
        hip, widths = np.array([0, side * 0.09, hips]), np.array([0.18, 0.125, 0.1])
        add_slices(limb(hip, bend, side * rng.uniform(0, 0.1), 0.45, widths), figure.trousers)
        swing, spread = rng.normal(0, rng.choice([0.25, 0.9], p=[0.8, 0.2])), 0.08 + abs(rng.normal(0, 0.2))
        shoulder = np.array([lean * 0.48, side * 0.19 * girth, hips + 0.48])
        bend = swing, swing + rng.choice([0.2, 1.5]) * rng.uniform(0.3, 1.3)
        arm = limb(shoulder, bend, side * spread, 0.31, np.array([0.11, 0.09, 0.06]))
        add_slices(arm[:2], figure.top)
        add_slices(arm[1:], figure.skin if rng.random() < 0.3 else figure.top)
    return solids
