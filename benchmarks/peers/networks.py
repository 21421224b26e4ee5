"""Runs the published YOLOX-nano and OSNet with onnxruntime, on one thread, as a user's own program would.

This uses none of whowhere's code, so that a change to whowhere cannot change its peer.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import onnxruntime


def _session(path: str | Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class YoloX:
    """Finds people with YOLOX-nano. The thresholds are the usual ones of programs that run it."""

    _SIDE_PX, _PADDING_GREY, _STRIDES_PX = 416, 114, (8, 16, 32)
    _LEAST_SCORE, _SUPPRESSION_IOU = 0.1, 0.45

    def __init__(self, path: str | Path) -> None:
        self._session = _session(path)
        # Each row has the column, the row and the stride of one cell of the network's output.
        self._cells = np.array(
            [
                (column, row, stride)
                for stride in self._STRIDES_PX
                for row, column in np.ndindex(self._SIDE_PX // stride, self._SIDE_PX // stride)
            ],
            np.float32,
        )

    def find_people(self, bgr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return boxes (people, 4) as x0, y0, x1 and y1 in the image's pixels, and their scores (people,)."""
        height, width = bgr.shape[:2]
        scale = self._SIDE_PX / max(height, width)
        small = cv2.resize(bgr, (round(width * scale), round(height * scale)))
        planes = np.full((1, 3, self._SIDE_PX, self._SIDE_PX), self._PADDING_GREY, np.float32)
        planes[0, :, : small.shape[0], : small.shape[1]] = small.transpose(2, 0, 1)
        # A cell has its box's offset and log size, an objectness, and a score for each class, "person" first.
        outputs = self._session.run(None, {"images": planes})[0][0]
        scores = outputs[:, 4] * outputs[:, 5]
        is_likely = scores > self._LEAST_SCORE
        outputs, cells, scores = outputs[is_likely], self._cells[is_likely], scores[is_likely]
        sizes = np.exp(outputs[:, 2:4]) * cells[:, 2:] / scale
        corners = (outputs[:, :2] + cells[:, :2]) * cells[:, 2:] / scale - sizes / 2
        kept = list(cv2.dnn.NMSBoxes(np.hstack([corners, sizes]), scores, 0, self._SUPPRESSION_IOU))
        return np.hstack([corners, corners + sizes])[kept].clip(0, [width, height] * 2), scores[kept]


class OsNet:
    """Describes people's appearance with OSNet x0.25."""

    _SIZE_PX = 128, 256
    _MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
    _DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)

    def __init__(self, path: str | Path) -> None:
        self._session = _session(path)

    def describe(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Return vectors (crops, 512) for BGR crops. They run as one batch, which is faster."""
        planes = cv2.dnn.blobFromImages(crops, size=self._SIZE_PX, swapRB=True)
        return self._session.run(None, {"images": (planes - self._MEAN) / self._DEVIATION})[0]
