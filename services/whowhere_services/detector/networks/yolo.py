"""Runs a user's own colour detector, which is an ONNX file with one of the usual YOLO outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats
from whowhere.images import Rgb
from whowhere_services.detector.boxes import ScoredBoxes, weighted_nms
from whowhere_services.detector.networks.preprocessing import resized

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

YoloInput = Literal["auto", "rgb", "bgr"]
"""Names a model's input: RGB from 0 to 1, BGR from 0 to 255 as for YOLOX, or whichever its output implies."""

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
# YOLOX predicts one box for each cell of three grids. Their cells are this many pixels wide and high.
_YOLOX_STRIDES = (8, 16, 32)
# The logarithm of a YOLOX box's size, in cells, is clipped here, so that its exponential stays finite.
_MAX_LOG_SIZE = 10.0


def _cells(width: int, height: int, count: int) -> Floats | None:
    """Return the column, row and stride of YOLOX's cells in the order of its output, shape (count, 3).

    The result is None if an input of this size has another number of cells.
    """
    cells = [
        (column, row, stride)
        for stride in _YOLOX_STRIDES
        for row in range(height // stride)
        for column in range(width // stride)
    ]
    return np.array(cells, float) if len(cells) == count else None


class Yolo:
    """Finds people in a colour image with a YOLO model.

    The constructor runs the model once, so a file of another form is refused when the service starts.
    """

    def __init__(
        self, session: InferenceSession, person_class: int = 0, input_form: YoloInput = "auto"
    ) -> None:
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
        self._takes_bgr = self._has_row_per_cell = False
        self._undecoded_cells: Floats | None = None
        try:
            self._recognise_form(input_form)
        except InvalidInputError:
            raise
        # The errors of onnxruntime have no common base class below Exception.
        except Exception as error:
            cause = " ".join(str(error).split())
            raise InvalidInputError(f"the YOLO model fails on one image: {cause}") from None

    def _recognise_form(self, input_form: YoloInput) -> None:
        """Learn the model's form from its output for a blank image, and refuse one that cannot be decoded.

        Whatever the image shows, boxes in pixels are spread over it, or are all zero.
        """
        self._takes_bgr = input_form == "bgr"
        output = self._run(np.full((self._height, self._width, 3), _PADDING_GREY, np.uint8))
        rows = output[0]
        cells = _cells(self._width, self._height, len(rows)) if len(rows) > rows.shape[1] > 5 else None
        self._has_row_per_cell = cells is not None
        # Without its decoding, YOLOX gives offsets from each cell and the logarithms of sizes, in cells.
        if self._has_row_per_cell and self._is_too_small_for_pixels(rows[:, :4]):
            self._undecoded_cells = cells
        if input_form == "auto" and self._has_row_per_cell:
            # YOLOv5 has three rows for each cell. YOLOv6 has one, like YOLOX, but its objectness is always 1.
            self._takes_bgr = bool(rows[:, 4].min() < 1)
        if self._is_too_small_for_pixels(self._decode(output)[0]):
            raise InvalidInputError(
                "the YOLO model's boxes are not in pixels, nor are they YOLOX's cells. "
                "RT-DETR's exports are of that kind, and cannot be used"
            )

    def _is_too_small_for_pixels(self, boxes: Floats) -> bool:
        return bool(0 < np.abs(boxes).max(initial=0) < min(self._width, self._height) / 16)

    def _run(self, canvas: Rgb) -> Floats:
        """Return the model's first output, which has three axes, for an image of the input's size."""
        planes = canvas.transpose(2, 0, 1)[None].astype(self._dtype, order="C")
        planes = planes[:, ::-1] if self._takes_bgr else planes / 255
        output: Floats = self._session.run(None, {self._input_name: planes})[0].astype(float)
        if output.ndim != 3 or max(output.shape[1:]) < 5:
            raise InvalidInputError(f"a YOLO model's output has three axes, but this one's is {output.shape}")
        return output

    def find(self, rgb: Rgb) -> ScoredBoxes:
        """Return one box for each person, best first, in the pixels of the given image.

        The image is letterboxed: it is scaled to fit the model's input, and the rest is filled with grey.
        It lies in the middle, or for YOLOX at the top left, as in that model's training.
        """
        height, width = rgb.shape[:2]
        scale = min(self._width / width, self._height / height)
        new_width, new_height = max(round(width * scale), 1), max(round(height * scale), 1)
        centred = (self._width - new_width) // 2, (self._height - new_height) // 2
        left, top = (0, 0) if self._takes_bgr else centred
        canvas = np.full((self._height, self._width, 3), _PADDING_GREY, np.uint8)
        canvas[top : top + new_height, left : left + new_width] = resized(rgb, (new_width, new_height))
        boxes, scores = self._decode(self._run(canvas))
        scores = np.nan_to_num(scores).clip(1 - _MAX_SCORE, _MAX_SCORE)
        return weighted_nms(
            ScoredBoxes((boxes - (left, top) * 2) / scale, np.log(scores / (1 - scores))), width, height
        )

    def _decode(self, output: Floats) -> tuple[Floats, Floats]:
        """Return the boxes, shape (n, 4) in the input's pixels, and the person class's scores, shape (n,)."""
        rows = output[0]
        if not self._has_row_per_cell and 6 <= rows.shape[1] < len(rows) <= _MAX_FILTERED_BOXES:
            # YOLOv10, YOLO26 and exports with built-in NMS give the corners, the score and the class.
            return rows[:, :4], rows[:, 4] * (rows[:, 5] == self._class)
        # YOLOv5 and YOLOX give a row for each box, with an objectness score. YOLOv8 and later give a column
        # for each box, with no objectness score.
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
        middles, sizes = rows[:, :2], rows[:, 2:4]
        if (cells := self._undecoded_cells) is not None:
            middles = (cells[:, :2] + middles) * cells[:, 2:]
            sizes = np.exp(sizes.clip(max=_MAX_LOG_SIZE)) * cells[:, 2:]
        return np.hstack([middles - sizes / 2, middles + sizes / 2]), scores
