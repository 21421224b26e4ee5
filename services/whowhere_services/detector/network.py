"""Runs the project's own network on one sensor's image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.images import Pixels
from whowhere.readings import SensorKind
from whowhere_services.detector import rendering
from whowhere_services.detector.boxes import LEAST_LOGIT, Found, distinct

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

STRIDE = 8
LONGEST_REACH = 6.0


@dataclass(frozen=True)
class Network:
    session: InferenceSession
    color_pixels: int = rendering.COLOR_PIXELS

    def __post_init__(self) -> None:
        if [each.name for each in self.session.get_outputs()] != ["cells"]:
            raise InvalidInputError(
                "the network is not from `whowhere train detector`; is it one for --yolo?"
            )

    def find(self, kind: SensorKind, pixels: Pixels) -> Found:
        """Boxes are in the pixels given."""
        height, width = pixels.shape[:2]
        size = rendering.input_size(kind, width, height, self.color_pixels)
        (cells,) = self.session.run(None, {"pixels": rendering.rendered(kind, pixels, size)[None]})[0]
        rows, columns = np.nonzero(cells[0] > LEAST_LOGIT)
        likely = cells[:, rows, columns].T.astype(float)
        centres = np.column_stack([columns, rows] * 2) + 0.5
        boxes = STRIDE * (centres + np.exp(likely[:, 1:].clip(max=LONGEST_REACH)) * (-1, -1, 1, 1))
        return distinct(Found(boxes * ((width / size[0], height / size[1]) * 2), likely[:, 0]), width, height)
