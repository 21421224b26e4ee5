"""Makes any number of synthetic people from a few real ones, with new colours and new backgrounds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from whowhere.images import Rgb
from whowhere_services.identity.recognition.body_parts.preprocessing import (
    HEIGHT,
    PARTS,
    WIDTH,
    stretch_contrast,
)

Floats = NDArray[np.float32]
Labels = NDArray[np.uint8]

# The head, the chest, the belly and the thighs end at these rows of a crop.
_PART_ENDS = (23, 45, 67, 93)
# The top lies between the first two of these rows, and the trousers between the last two.
_NECK, _WAIST, _ANKLES = 22, 67, 115
_PART_OF_ROW = (1 + np.digitize(np.arange(HEIGHT), _PART_ENDS)).astype(np.uint8)[:, None]
_SCENES = 300
assert len(_PART_ENDS) + 1 == PARTS


class Cutout(NamedTuple):
    """Holds a real crop, of shape (HEIGHT, WIDTH, 3), and a mask that is 1 on its person."""

    pixels: Rgb
    mask: Labels


class Garment(NamedTuple):
    """Names the real person whose top or trousers are used, and says how they are recoloured."""

    wearer: int
    dye: Floats | None
    """This gives an RGB colour for each pixel of the crop. None keeps the wearer's own colours."""


class SyntheticPerson(NamedTuple):
    """Defines one identity for training, by a top and a pair of trousers."""

    top: Garment
    bottom: Garment


class PersonGenerator:
    """Samples synthetic people, and renders random views of them."""

    def __init__(self, people: Sequence[Sequence[Cutout]], seed: int) -> None:
        self._people = people
        self._rng = np.random.default_rng(seed)
        self._scenes = [self._scene() for _ in range(_SCENES)]

    def sample_people(self, count: int) -> list[SyntheticPerson]:
        """Return new people.

        Many share a wearer or a dye with the person before, so that the network needs both to tell them
        apart.
        """
        rng, people = self._rng, list[SyntheticPerson]()
        for wearer in rng.permutation(count * len(self._people))[:count] % len(self._people):
            legs = wearer if rng.random() < 0.6 else int(rng.integers(len(self._people)))
            top, bottom = Garment(wearer, self._dye(0.7)), Garment(legs, self._dye(0.5))
            if people and rng.random() < 0.4:
                last = people[-1]
                top, bottom = (
                    (top._replace(dye=last.top.dye), bottom._replace(dye=last.bottom.dye)),
                    (top._replace(wearer=last.top.wearer, dye=self._dye(1)), last.bottom),
                    (last.top, bottom._replace(dye=self._dye(1))),
                )[rng.integers(3)]
            people.append(SyntheticPerson(top, bottom))
        return people

    def render(self, person: SyntheticPerson) -> tuple[Rgb, Labels]:
        """Return a random crop of the person, and for each pixel the number of its body part, or 0.

        The view may have a drawn background, a neighbour, an obstacle, or a mirror flip.
        """
        rng = self._rng
        figure, mask = self._figure(person)
        homography = self._random_homography()
        crop, parts = _warped(figure, mask * _PART_OF_ROW, homography)
        if person.top.wearer != person.bottom.wearer or rng.random() < 0.75:
            scene = self._scenes[rng.integers(_SCENES)]
            x, y = rng.integers(WIDTH, size=2)
            crop = _blend(scene[y : y + HEIGHT, x : x + WIDTH], crop, parts)
        if rng.random() < 0.3:
            crop, parts = self._with_neighbour(crop, parts)
        if rng.random() < 0.15:
            edge, left = rng.integers(64, 112), rng.integers(-WIDTH, WIDTH // 2)
            hidden = np.s_[edge : edge + rng.integers(15, 80), max(left, 0) : left + rng.integers(70, 160)]
            crop[hidden], parts[hidden] = self._colour(), 0
        if rng.random() < 0.5:
            crop, parts = crop[:, ::-1].copy(), parts[:, ::-1]
        return self._with_camera_effects(crop), parts

    def _colour(self) -> Floats:
        """Return a random RGB colour. Dull and dark ones are the most likely, as in real clothes."""
        hue, saturation, value = self._rng.uniform(0, 360), self._rng.beta(0.8, 1.6), self._rng.beta(0.9, 1.4)
        hsv = np.array([[(hue, saturation, 20 + 225 * value)]], np.float32)
        return np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0, 0])

    def _dye(self, chance: float) -> Floats | None:
        """With this probability, return a plain, striped or printed dye. Otherwise return None."""
        rng = self._rng
        if rng.random() > chance:
            return None
        dye, kind = np.full((HEIGHT, WIDTH, 3), self._colour()), rng.random()
        if kind < 0.1:
            dye[np.arange(HEIGHT) // rng.integers(2, 9) % 2 == 0] = self._colour()
        elif kind < 0.25:
            top, half = rng.integers(_NECK, 50), rng.integers(3, 20)
            dye[top : top + rng.integers(6, 30), WIDTH // 2 - half : WIDTH // 2 + half] = self._colour()
        return dye

    def _figure(self, person: SyntheticPerson) -> tuple[Rgb, Labels]:
        """Join one wearer's upper body to another's legs, dye both, and return the pixels and the mask."""
        upper, lower = (self._people[each.wearer] for each in person)
        first = upper[int(self._rng.integers(len(upper)))]
        second = first if upper is lower else lower[int(self._rng.integers(len(lower)))]
        pixels, mask = (np.concatenate([a[:_WAIST], b[_WAIST:]]) for a, b in zip(first, second, strict=True))
        for garment, rows in zip(person, (np.s_[_NECK:_WAIST], np.s_[_WAIST:_ANKLES]), strict=True):
            if garment.dye is not None:
                grey = cv2.cvtColor(pixels[rows], cv2.COLOR_RGB2GRAY)
                folds = 0.7 * (grey - np.float32(cv2.mean(grey, mask[rows])[0]))
                dyed = (garment.dye[rows] + folds[..., None]).clip(0, 255).astype(np.uint8)
                pixels[rows] = _blend(pixels[rows], dyed, mask[rows])
        return pixels, mask

    def _random_homography(self) -> NDArray[Any]:
        """Return a homography that imitates a detector's inexact box, which at times misses the legs."""
        rng = self._rng
        corners = np.array([(0, 0), (WIDTH, 0), (WIDTH, HEIGHT), (0, HEIGHT)], np.float32)
        size = np.exp(rng.normal((-0.1, 0), (0.17, 0.06)))
        cut = (corners - corners.mean(axis=0)) * size + corners.mean(axis=0) + rng.normal(0, (4, 3.5))
        if rng.random() < 0.12:
            cut[2:, 1] *= rng.uniform(0.55, 0.9)
        cut += rng.normal(0, (2.5, 1), (4, 2))
        return cv2.getPerspectiveTransform(cut.astype(np.float32), corners)

    def _with_neighbour(self, crop: Rgb, parts: Labels) -> tuple[Rgb, Labels]:
        """Add another person at one side, in front or behind. That person counts as background."""
        rng = self._rng
        is_nearer = rng.random() < 0.5
        x, y = (
            rng.choice((-1, 1)) * rng.uniform(20, 42),
            rng.uniform(0, 50) if is_nearer else -rng.uniform(0, 35),
        )
        shift = np.array([(1, 0, x), (0, 1, y), (0, 0, 1)]) @ self._random_homography()
        other, covered = _warped(*self._figure(self.sample_people(1)[0]), shift)
        if is_nearer:
            return _blend(crop, other, covered), parts * (covered == 0)
        return _blend(crop, other, covered * (parts == 0)), parts

    def _scene(self) -> Rgb:
        """Draw a background of random rectangles and lines, from a bare wall to a cluttered room."""
        rng, base = self._rng, self._colour() / 2 + self._rng.uniform(0, 130)
        scene = np.full((HEIGHT + WIDTH, 2 * WIDTH, 3), base, np.uint8)
        largest, variety = rng.choice((10, 30, 80)), rng.uniform(0.2, 1)
        for _ in range(int(rng.uniform(0, 1) * 30_000 / largest**1.6)):
            start = rng.integers(-10, HEIGHT + WIDTH, 2)
            ends = start.tolist(), (start + rng.integers(-largest, largest, 2)).tolist()
            colour = (base + variety * (self._colour() + rng.uniform(0, 80) - base)).tolist()
            if rng.random() < 0.5:
                cv2.rectangle(scene, *ends, colour, cv2.FILLED)
            else:
                cv2.line(scene, *ends, colour, int(rng.integers(1, 5)))
        grain = rng.normal(0, rng.uniform(0, 14), (*scene.shape[:2], 1))
        return np.asarray(cv2.GaussianBlur((scene + grain).clip(0, 255).astype(np.uint8), (3, 3), 0))

    def _with_camera_effects(self, crop: Rgb) -> Rgb:
        """Apply a random camera's gain, colour cast, gamma, haze, blur and JPEG noise."""
        rng = self._rng
        strength = rng.choice((0.4, 1.0))
        tones = np.linspace(0, 1, 256)[:, None] ** np.exp(strength * rng.normal(0, 0.2))
        gain = np.exp(strength * (rng.normal(0, 0.2) + rng.normal(0, 0.07, 3)))
        haze = strength * (rng.exponential(0.06) - 0.03 + rng.normal(0, 0.025, 3))
        table = (255 * (haze + (1 - haze) * gain * tones)).clip(0, 255).astype(np.uint8)
        scale = rng.uniform(0.35, 1.4)
        small = cv2.resize(cv2.LUT(crop, table[None]), None, fx=min(scale, 1), fy=min(scale, 1))
        _, packed = cv2.imencode(".jpg", small, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 98))))
        taken: Rgb = np.asarray(
            cv2.resize(np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR)), (WIDTH, HEIGHT)), np.uint8
        )
        return stretch_contrast(taken) if rng.random() < 0.3 else taken


def _warped(pixels: Rgb, labels: Labels, homography: NDArray[Any]) -> tuple[Rgb, Labels]:
    return (
        np.asarray(cv2.warpPerspective(pixels, homography, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)),
        np.asarray(cv2.warpPerspective(labels, homography, (WIDTH, HEIGHT), flags=cv2.INTER_NEAREST)),
    )


def _blend(background: Rgb, foreground: Rgb, where: Labels) -> Rgb:
    """Paste the foreground where the mask is not 0, with a soft edge."""
    share = cv2.GaussianBlur((where > 0).astype(np.float32), (3, 3), 0)
    return np.asarray(cv2.blendLinear(foreground, background, share, 1 - share))
