"""Makes training views from everyday photographs, which show far more clothes than a few wearers can."""

from collections.abc import Sequence

import cv2
import numpy as np

from whowhere.images import Rgb
from whowhere_services.identity.recognition.body_parts.preprocessing import HEIGHT, WIDTH, resized
from whowhere_training.reid.synthetic_people import Cutout, Floats, PersonGenerator, blend

# The chest and the belly of a standing person lie in these rows and columns of a crop.
_TORSO = np.s_[26:64, 14:50]


class PhotoPersonGenerator(PersonGenerator):
    """Adds real scenes and real fabrics to the synthetic people, and renders views of photographed people."""

    def __init__(
        self,
        people: Sequence[Sequence[Cutout]],
        photographed: Sequence[Rgb],
        scenes: Sequence[Rgb],
        seed: int,
    ) -> None:
        """`photographed` are crops of people in any pose. `scenes` are pictures with nobody in them."""
        self._photographed, self._empty_scenes = [resized(crop) for crop in photographed], scenes
        super().__init__(people, seed)

    def render_photograph(self) -> Rgb:
        """Return a random crop of a photographed person, perhaps recoloured and with another's legs."""
        rng = self._rng
        crop = self._recoloured_photograph()
        if rng.random() < 0.5:
            is_lower = np.arange(HEIGHT)[:, None] > np.full(WIDTH, rng.integers(55, 85))
            crop = blend(crop, self._recoloured_photograph(), is_lower.astype(np.uint8))
        crop = np.asarray(
            cv2.warpPerspective(
                crop, self._random_homography(), (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT
            )
        )
        return self._with_camera_effects(crop[:, :: rng.choice((-1, 1))].copy())

    def _recoloured_photograph(self) -> Rgb:
        rng = self._rng
        wearer = self._people[int(rng.integers(len(self._people)))]
        crop = self._photographed[rng.integers(len(self._photographed))]
        if rng.random() < 0.25:
            crop = wearer[int(rng.integers(len(wearer)))].pixels
        return crop[..., rng.permutation(3)].copy() if rng.random() < 0.3 else crop

    def _dye(self, chance: float) -> Floats | None:
        """Return a drawn dye or, as often, the fabric on a photographed person's torso."""
        dye = super()._dye(chance)
        if dye is None or self._rng.random() < 0.6:
            return dye
        fabric = cv2.resize(self._recoloured_photograph()[_TORSO], (WIDTH - 16, 46))
        return np.pad(fabric, ((22, HEIGHT - 68), (8, 8), (0, 0)), "symmetric").astype(np.float32)

    def _scene(self) -> Rgb:
        rng, drawn = self._rng, super()._scene()
        if not self._empty_scenes or rng.random() < 0.3:
            return drawn
        scene = self._empty_scenes[int(rng.integers(len(self._empty_scenes)))]
        rows, columns = (np.array(scene.shape[:2]) * rng.uniform(0.3, 1) * (1, 0.6)).astype(int)
        top, left = rng.integers(np.array(scene.shape[:2]) - (rows, columns) + 1)
        return np.asarray(cv2.resize(scene[top : top + rows, left : left + columns], drawn.shape[1::-1]))
