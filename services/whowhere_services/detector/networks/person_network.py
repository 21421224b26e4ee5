"""Runs the project's own network on one camera's image, and decodes its output into boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.images import Pixels, Rgb
from whowhere.readings import SensorKind
from whowhere_services.detector.boxes import MIN_LOGIT, ScoredBoxes, weighted_nms
from whowhere_services.detector.networks import preprocessing

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# One cell of the network's output is this many input pixels wide and high.
STRIDE = 8
# The logarithm of the distance, in cells, from a cell to an edge of its box is clipped here, so that its
# exponential stays finite.
MAX_LOG_DISTANCE = 6.0
# In a large thermal image, a person whose box is more than this share of the image's height is near.
_NEAR_HEIGHT_SHARE = 1 / 3


@dataclass(frozen=True)
class PersonNetwork:
    """Finds people in a colour, depth or thermal image. One ONNX network reads all three kinds."""

    session: InferenceSession
    color_pixels: int = preprocessing.COLOR_PIXELS

    def __post_init__(self) -> None:
        if [each.name for each in self.session.get_outputs()] != ["cells"]:
            raise InvalidInputError(
                "the network is not from `whowhere train detector`; is it one for --yolo?"
            )

    def find(self, kind: SensorKind, pixels: Pixels, color_factor: float = 1.0) -> ScoredBoxes:
        """Return one box for each person, best first, in the pixels of the given image.

        A colour image is read at `color_factor` times `color_pixels`.
        """
        height, width = pixels.shape[:2]
        size = preprocessing.input_size(kind, width, height, round(color_factor * self.color_pixels))
        image = preprocessing.network_input(kind, pixels, size)
        if kind is not SensorKind.THERMAL or width * height <= preprocessing.COLOR_PIXELS:
            return weighted_nms(self._decoded_boxes([image], width, height), width, height)
        return self._find_in_large_thermal(image, width, height)

    def _find_in_large_thermal(self, image: Rgb, width: int, height: int) -> ScoredBoxes:
        """Read an image from a thermal camera of high resolution three times, and merge the boxes.

        Such an image shows shapes, so it is also read as a grey photograph, and the two outputs are averaged.
        A warm object then has to look human too; read only as heat, street scenes gave false alarms. The
        third reading is at a smaller size, because people near the camera are larger than any in training.
        """
        far = self._decoded_boxes([image, image[..., :1].repeat(3, axis=-1)], width, height)
        smaller = preprocessing.resized(image, preprocessing.input_size(SensorKind.COLOR, width, height))
        near = self._decoded_boxes([smaller], width, height)
        is_near = near.boxes[:, 3] - near.boxes[:, 1] > _NEAR_HEIGHT_SHARE * height
        both = ScoredBoxes(
            np.vstack([far.boxes, near.boxes[is_near]]), np.append(far.logits, near.logits[is_near])
        )
        return weighted_nms(both, width, height)

    def _decoded_boxes(self, images: Sequence[Rgb], width: int, height: int) -> ScoredBoxes:
        """Return the box of each output cell that may be a person, scaled to an image of this size.

        The network's outputs are averaged over `images`, which all show the same view. An output has the
        shape (5, rows, columns), as `architecture.OUTPUT` describes.
        """
        cells = np.mean([self.session.run(None, {"pixels": each[None]})[0][0] for each in images], axis=0)
        rows, columns = np.nonzero(cells[0] > MIN_LOGIT)
        likely = cells[:, rows, columns].T.astype(float)
        centres = np.column_stack([columns, rows] * 2) + 0.5
        boxes = centres + np.exp(likely[:, 1:].clip(max=MAX_LOG_DISTANCE)) * (-1, -1, 1, 1)
        return ScoredBoxes(boxes * ((width / cells.shape[2], height / cells.shape[1]) * 2), likely[:, 0])
