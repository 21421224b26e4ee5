"""Defines the simulated people's clothes and bodies. Each person is named after what they wear."""

import math
from typing import NamedTuple

from whowhere_tools.simulator.raycast import Color, Solid

_STRIDE_M = 1.3
_SKIN_CELSIUS = 33.0
_CLOTH_CELSIUS = 27.5
_SHOES = (38, 34, 32)


class Figure(NamedTuple):
    """Describes how one person looks. Colours are RGB, and the height is in metres."""

    name: str
    top: Color
    trousers: Color
    skin: Color
    hair: Color
    height: float


CAST = (
    Figure("orange_top", (230, 120, 30), (44, 62, 110), (224, 178, 146), (70, 46, 26), 1.74),
    Figure("green_top", (44, 150, 84), (60, 60, 68), (140, 96, 66), (26, 22, 20), 1.80),
    Figure("blue_top", (44, 104, 208), (182, 160, 118), (236, 196, 170), (180, 144, 76), 1.68),
    Figure("purple_top", (128, 62, 168), (40, 44, 52), (196, 144, 104), (40, 30, 24), 1.76),
    Figure("yellow_top", (228, 204, 56), (82, 100, 62), (104, 70, 48), (24, 22, 20), 1.70),
    Figure("teal_top", (30, 160, 168), (116, 76, 48), (228, 184, 156), (150, 148, 144), 1.84),
)


def body(figure: Figure, walked_m: float, speed: float) -> list[Solid]:
    """Return a person's solids, standing at the origin and facing along x.

    The legs and arms swing with the distance walked, and further at a higher `speed`, in metres a second.
    """
    swing = 0.3 * min(speed, 1.0) * math.sin(2 * math.pi * walked_m / _STRIDE_M)
    scale = figure.height / 1.75

    def part(
        x: float, y: float, length: float, width: float, bottom: float, top: float, color: Color
    ) -> Solid:
        celsius = _SKIN_CELSIUS if color == figure.skin else _CLOTH_CELSIUS
        return Solid(x, y, length, width, bottom * scale, top * scale, color, round=True, celsius=celsius)

    parts = [
        part(0, 0, 0.23, 0.36, 0.82, 0.98, figure.trousers),
        part(0, 0, 0.25, 0.38, 0.98, 1.44, figure.top),
        part(0, 0, 0.21, 0.42, 1.38, 1.48, figure.top),
        part(0, 0, 0.10, 0.10, 1.48, 1.53, figure.skin),
        part(0.01, 0, 0.19, 0.155, 1.53, 1.68, figure.skin),
        part(-0.02, 0, 0.19, 0.17, 1.59, 1.72, figure.hair),
        part(0, 0, 0.18, 0.145, 1.68, 1.75, figure.hair),
    ]
    for side in (-1, 1):
        step = side * swing
        parts.append(part(step + 0.04, side * 0.1, 0.26, 0.1, 0, 0.08, _SHOES))
        for level in range(5):
            bottom, girth = 0.08 + 0.15 * level, 0.115 + 0.012 * level
            parts.append(
                part(step * (1 - level / 5), side * 0.1, girth, girth, bottom, bottom + 0.15, figure.trousers)
            )
        parts.append(part(-0.15 * step, side * 0.225, 0.1, 0.09, 1.15, 1.45, figure.top))
        parts.append(part(-0.35 * step, side * 0.235, 0.09, 0.08, 0.92, 1.15, figure.top))
        parts.append(part(-0.45 * step, side * 0.235, 0.08, 0.05, 0.8, 0.92, figure.skin))
    return parts
