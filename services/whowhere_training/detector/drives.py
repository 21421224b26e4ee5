"""Frames of the simulated robot's three cameras to score on, every third with the lights off."""

from collections.abc import Iterator

import numpy as np

from whowhere.images import Pixels
from whowhere.readings import CAMERAS, Calibration, Frame, SensorKind
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation
from whowhere_training.datasets.labelled_images import LabelledImages

_SEEDS, _SECONDS, _EVERY = range(6), 16, 5
# Of a body that is nearly hidden, or at the very edge.
_MIN_BOX_PIXELS = 14


def drives() -> Iterator[LabelledImages]:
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
                        dark = images[SensorKind.COLOR] * 0.02 + rng.normal(
                            4, 2, images[SensorKind.COLOR].shape
                        )
                        images[SensorKind.COLOR] = dark.clip(0).astype(np.uint8)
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
