"""Runs a user's own colour detector, which is an ONNX file with one of the usual YOLO outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats
from whowhere.images import Rgb
from whowhere_services.detector.boxes import ScoredBoxes, weighted_nms
from whowhere_services.detector.networks.preprocessing import resized

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# The input is this many pixels wide and high if the file fixes no size.
_DEFAULT_SIDE = 640
# This grey level fills the margins of a letterboxed image, as is usual for YOLO models.
_PADDING_GREY = 114
_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
# An output with at most this many rows comes from a model that selects its own boxes. Such a model usually
# gives 300, and one that gives a box for every cell has thousands.
_MAX_FILTERED_BOXES = 1000
# Scores are clipped to this probability and its complement, so that their log-odds are finite.
_MAX_SCORE = 1 - 1e-6


class Yolo:
    """Finds people in a colour image with a YOLO model.

    The constructor runs the model once, so a file of another form is refused when the service starts.
    """

    def __init__(self, session: InferenceSession, person_class: int = 0) -> None:
        self._session, self._class = session, person_class
        image, *others = session.get_inputs()
        if others or image.type not in _DTYPES or len(image.shape) != 4 or image.shape[1] != 3:
            raise InvalidInputError(
                f"a YOLO model takes 1 x 3 x rows x columns in float, not {image.shape} in {image.type}"
            )
        self._input_name, self._dtype = image.name, _DTYPES[image.type]
        self._height, self._width = (
            side if isinstance(side, int) else _DEFAULT_SIDE for side in image.shape[2:]
        )
        try:
            self._check_units()
        except InvalidInputError:
            raise
        # The errors of onnxruntime have no common base class below Exception.
        except Exception as error:
            cause = " ".join(str(error).split())
            raise InvalidInputError(f"the YOLO model fails on one image: {cause}") from None

    def _check_units(self) -> None:
        """Refuse a network whose boxes are not in pixels, since it would never find anybody.

        Whatever the image shows, the boxes of a YOLO model are spread over it, or are all zero.
        """
        boxes, _ = self._run(np.full((self._height, self._width, 3), _PADDING_GREY, np.uint8))
        if 0 < np.abs(boxes).max(initial=0) < min(self._width, self._height) / 16:
            raise InvalidInputError(
                "the YOLO model's boxes are not in pixels. RT-DETR's exports, and YOLOX's without decoding, "
                "are of that kind, and cannot be used"
            )

    def _run(self, canvas: Rgb) -> tuple[Floats, Floats]:
        planes = canvas.transpose(2, 0, 1)[None].astype(self._dtype) / 255
        return self._decode(self._session.run(None, {self._input_name: planes})[0].astype(float))

    def find(self, rgb: Rgb) -> ScoredBoxes:
        """Return one box for each person, best first, in the pixels of the given image.

        The image is letterboxed: it is scaled to fit the model's input, and the rest is filled with grey.
        """
        height, width = rgb.shape[:2]
        scale = min(self._width / width, self._height / height)
        new_width, new_height = max(round(width * scale), 1), max(round(height * scale), 1)
        left, top = (self._width - new_width) // 2, (self._height - new_height) // 2
        canvas = np.full((self._height, self._width, 3), _PADDING_GREY, np.uint8)
        canvas[top : top + new_height, left : left + new_width] = resized(rgb, (new_width, new_height))
        boxes, scores = self._run(canvas)
        scores = np.nan_to_num(scores).clip(1 - _MAX_SCORE, _MAX_SCORE)
        return weighted_nms(
            ScoredBoxes((boxes - (left, top) * 2) / scale, np.log(scores / (1 - scores))), width, height
        )

    def _decode(self, output: Floats) -> tuple[Floats, Floats]:
        """Return the boxes, shape (n, 4) in the input's pixels, and the person class's scores, shape (n,)."""
        if output.ndim != 3 or max(output.shape[1:]) < 5:
            raise InvalidInputError(f"a YOLO model's output has three axes, but this one's is {output.shape}")
        rows = output[0]
        if 6 <= rows.shape[1] < len(rows) <= _MAX_FILTERED_BOXES:
            # YOLOv10, YOLO26 and exports with built-in NMS give the corners, the score and the class.
            return rows[:, :4], rows[:, 4] * (rows[:, 5] == self._class)
        # YOLOv5 gives a row for each box, with an objectness score. YOLOv8 and later give a column for each
        # box, with no objectness score.
        has_objectness = len(rows) > rows.shape[1]
        rows = rows if has_objectness else rows.T
        classes = rows[:, 4 + has_objectness :]
        if self._class >= classes.shape[1]:
            raise InvalidInputError(f"the YOLO model's output {output.shape} has no class {self._class}")
        scores = classes[:, self._class] * (rows[:, 4] if has_objectness else 1)
        if scores.min() < -0.01 or scores.max() > 1.01:
            raise InvalidInputError(
                "the YOLO model's scores are not probabilities; export it with its decoding"
            )
        return np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2]), scores
