"""Finds faces with YuNet, chooses the one that a picture is of, and aligns it for SFace."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from whowhere.geometry import Box
from whowhere.images import Rgb
from whowhere_services.identity.recognition.faces.config import FaceConfig

Points = NDArray[np.complexfloating]
"""Points in an image are x + iy in pixels, so that a similarity transform is a product and a sum."""

_ALIGNED_PX = 112
# SFace expects the eyes, the tip of the nose and the corners of the mouth at these pixels, as OpenCV's
# FaceRecognizerSF places them.
_TEMPLATE = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]
)


@dataclass(frozen=True, eq=False)
class FoundFace:
    """Says where a face is in a picture, in pixels."""

    box: Box
    landmarks: Points
    """These are the five points of `_TEMPLATE`."""
    score: float

    @property
    def centre(self) -> complex:
        return complex(self.box.x0 + self.box.x1, self.box.y0 + self.box.y1) / 2

    @property
    def turn(self) -> float:
        """Return how far the head is turned from the camera, in any direction. It is 0 for a frontal face.

        The nose stands out from the face, so turning moves it away from the middle of the eyes and the mouth.
        This is that shift, over the distance from the eyes to the mouth.
        """
        eyes, nose, mouth = self.landmarks[:2].mean(), self.landmarks[2], self.landmarks[3:].mean()
        return float(abs(nose - (eyes + mouth) / 2) / max(abs(mouth - eyes), 1e-6))

    def weight(self, config: FaceConfig) -> float:
        """Return how much the face counts, from 0 to 1, by its size, its pose and YuNet's certainty."""
        by_size = np.interp(self.box.width, config.width_limits_px, (0, 1))
        by_pose = np.interp(self.turn, config.turn_limits, (1, 0))
        return float(by_size * by_pose * np.interp(self.score, config.score_limits, (0, 1)))

    def aligned(self, picture: Rgb) -> Rgb:
        """Return the face as (112, 112, 3), by the least-squares similarity transform to the template."""
        centred = self.landmarks - self.landmarks.mean()
        gain = np.vdot(centred, _TEMPLATE) / max(np.vdot(centred, centred).real, 1e-6)
        shift = _TEMPLATE.mean() - gain * self.landmarks.mean()
        # A large face is sampled at a multiple of the size and then averaged down, so that it does not alias.
        factor = int(np.clip(round(1 / max(abs(gain), 1e-6)), 1, 8))
        gain, shift = factor * gain, factor * shift + (factor - 1) * (0.5 + 0.5j)
        matrix = np.array([[gain.real, -gain.imag, shift.real], [gain.imag, gain.real, shift.imag]])
        fine = cv2.warpAffine(picture, matrix, (factor * _ALIGNED_PX, factor * _ALIGNED_PX))
        return np.asarray(cv2.resize(fine, (_ALIGNED_PX, _ALIGNED_PX), interpolation=cv2.INTER_AREA))


class FaceDetector:
    """Runs YuNet. Several threads may use it."""

    def __init__(self, model: Path, config: FaceConfig) -> None:
        self._network = cv2.FaceDetectorYN.create(str(model), "", (1, 1), config.min_detection_score)
        self._lock = threading.Lock()

    def find(self, picture: Rgb, canvas_px: int, region: Box | None = None) -> list[FoundFace]:
        """Return the faces in a picture or in a region of it, which YuNet sees scaled to `canvas_px`."""
        inside = Box(0, 0, picture.shape[1], picture.shape[0])
        inside = inside.intersection(region) if region else inside
        left, top = int(inside.x0), int(inside.y0)
        part = picture[top : int(inside.y1), left : int(inside.x1)]
        if not part.size:
            return []
        scale = canvas_px / max(part.shape[:2])
        height, width = (max(round(side * scale), 1) for side in part.shape[:2])
        # The canvas is square, so that the network is not set up again for each shape of picture.
        canvas = np.zeros((canvas_px, canvas_px, 3), np.uint8)
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        canvas[:height, :width] = cv2.resize(part, (width, height), interpolation=interpolation)[..., ::-1]
        with self._lock:
            self._network.setInputSize((canvas_px, canvas_px))
            rows = self._network.detect(canvas)[1]
        faces = []
        # A row has the box's corner and size, five landmarks, and the score.
        for row in () if rows is None else rows.astype(float):
            row[:14] /= scale
            x, y = left + row[0], top + row[1]
            landmarks = row[4:14:2] + 1j * row[5:14:2] + complex(left, top)
            faces.append(FoundFace(Box(x, y, x + row[2], y + row[3]), landmarks, row[14]))
        return faces


def main_face(faces: Sequence[FoundFace], width: int, height: int, config: FaceConfig) -> FoundFace | None:
    """Return the face that a portrait of this size is of, or None if that is in doubt."""
    close_ups = [
        face
        for face in faces
        if face.box.x0 < width / 2 < face.box.x1
        and face.box.y0 < height / 2 < face.box.y1
        and face.box.width >= config.close_up_share * max(width, height)
    ]
    widest, *others = sorted(close_ups or faces, key=lambda face: -face.box.width)
    return None if others and widest.box.width < config.main_face_ratio * others[0].box.width else widest


def own_face(faces: Sequence[FoundFace], width: int, config: FaceConfig) -> FoundFace | None:
    """Return the face that belongs to the body whose top a picture shows, or None if that is in doubt."""
    central = [face for face in faces if abs(face.centre.real / width - 0.5) <= config.max_head_offset]
    # A face's own top is used, since its centre lies lower the larger it is.
    offsets = [abs(complex(face.centre.real, face.box.y0) / width - 0.5) for face in central]
    if not central or (len(central) > 1 and np.diff(sorted(offsets))[0] < config.min_head_lead):
        return None
    return central[int(np.argmin(offsets))]
