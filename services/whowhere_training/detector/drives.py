"""Simulates drives of a robot with three cameras, as a test set for the detector."""

from collections.abc import Iterator

import numpy as np

from whowhere.images import Pixels
from whowhere.readings import CAMERAS, Calibration, Frame, SensorKind
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation
from whowhere_training.datasets.labelled_images import LabelledImages

# There is one drive for each of these seeds.
_SEEDS = range(6)
# Each drive lasts this long.
_SECONDS = 16
# One in this many of the colour camera's images is used.
_EVERY = 5
# A person whose box has a shorter side is ignored. They are nearly hidden, or at the edge of the image.
_MIN_BOX_PIXELS = 14


def _darkened(rgb: Pixels, rng: np.random.Generator) -> Pixels:
    """Return the image as it is with the lights off, which is mostly the camera's noise."""
    dark = rgb * 0.02 + rng.normal(4, 2, rgb.shape)
    return np.asarray(dark.clip(0), np.uint8)


def drives() -> Iterator[LabelledImages]:
    """Yield labelled colour, depth and thermal images. In every third, the lights are off."""
    rng = np.random.default_rng(0)
    for seed in _SEEDS:
        readings = Simulation(seed, _SECONDS, CAST[: 1 + seed % 3 * 2], CAMERAS).with_truth()
        calibrations: list[Calibration] = []
        images: dict[SensorKind, Pixels] = {}
        count = 0
        for reading, truth in readings:
            if isinstance(reading, Calibration):
                calibrations.append(reading)
            elif isinstance(reading, Frame):
                if reading.kind is SensorKind.COLOR:
                    images, count = {}, count + 1
                    boxes = np.reshape([each.box for each in truth if each.box], (-1, 4)).astype(float)
                if count % _EVERY == 0:
                    images[reading.kind] = reading.pixels()
                if len(images) == len(CAMERAS):
                    if count % 3 == 0:
                        images[SensorKind.COLOR] = _darkened(images[SensorKind.COLOR], rng)
                    is_clear = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= _MIN_BOX_PIXELS
                    if is_clear.any() or not len(boxes):
                        yield LabelledImages(
                            str(seed),
                            images,
                            bool(len(boxes)),
                            boxes[is_clear],
                            boxes[~is_clear],
                            tuple(calibrations),
                        )
