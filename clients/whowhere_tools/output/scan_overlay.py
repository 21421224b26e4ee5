"""Draws a scan over a camera image. If the calibration is right, its dots lie on legs and walls."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image

from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats
from whowhere.images import Rgb
from whowhere.readings import Calibration, Frame
from whowhere_tools.output.file_kinds import PICTURE, marked_picture
from whowhere_tools.output.files import OutputFile

_WIDTH_PX = 960
_CAPTION_HEIGHT_PX = 28
_LEGEND = "Dots (red near, blue far) belong on what the laser hits, and white points on the floor below them."
NEEDS = "it needs a laser and a colour camera, with their mounts and the intrinsics"
# Returns that are less than this in front of the camera are not drawn.
_MIN_DEPTH_M = 0.1
# The dots' colour scale ends at this distance.
_MAX_DISTANCE_M = 8.0


class ScanOverlay(NamedTuple):
    """Holds what is needed to draw the lasers' returns over a colour image."""

    frame: Frame
    camera: Calibration
    returns: Floats
    """(N, 3): the returns at the image's time, as x, y and z in metres in the robot's base frame."""


def save_picture(rows: Sequence[Rgb], path: Path) -> None:
    """Write images of one width to a file, one below the other, with the legend under them."""
    picture = PIL.Image.fromarray(with_caption(np.vstack(rows), _LEGEND))
    OutputFile(path, PICTURE).write(marked_picture(picture, path))


def with_caption(image: Rgb, text: str) -> Rgb:
    """Return an image with a line of text below it."""
    strip = np.full((_CAPTION_HEIGHT_PX, image.shape[1], 3), 24, np.uint8)
    cv2.putText(strip, text, (10, 19), (230, 230, 230), cv2.FontFace("sans"), 15)
    return np.vstack([image, strip]).astype(np.uint8)


def draw_overlay(overlay: ScanOverlay) -> tuple[Rgb, int]:
    """Return the frame with the returns drawn on it, and how many of them lie in it."""
    if not (overlay.camera.mount and overlay.camera.intrinsics):
        raise InvalidInputError(NEEDS)
    pixels = overlay.frame.pixels()
    height, width = pixels.shape[:2]
    lens, scale = overlay.camera.intrinsics.resized(width, height), _WIDTH_PX / width
    image = cv2.resize(pixels, (_WIDTH_PX, max(round(height * scale), 1)))

    # `pairs` is (N, 2, 3): each return and the point on the floor below it, in the camera's optical frame.
    on_floor = overlay.returns * (1, 1, 0)
    pairs = overlay.camera.mount.inverse().apply(np.stack([overlay.returns, on_floor], axis=1))
    pairs = pairs[pairs[..., 2].min(axis=1) > _MIN_DEPTH_M]
    projected = np.rint(lens.project(pairs) * scale).clip(-1e5, 1e5).astype(int)
    is_inside = ((projected[:, 0] >= 0) & (projected[:, 0] < image.shape[1::-1])).all(axis=1)

    nearness = 1 - np.linalg.norm(pairs[is_inside, 0], axis=1) / _MAX_DISTANCE_M
    palette = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(-1, 3)[:, ::-1]
    # The dark ends of the palette are left out.
    colors = palette[(30 + nearness.clip(0, 1) * 215).astype(int)].tolist()
    for (dot, floor), color in zip(projected[is_inside].tolist(), colors, strict=True):
        cv2.circle(image, floor, 1, (255, 255, 255), -1, cv2.LINE_AA)
        cv2.circle(image, dot, 3, color, -1, cv2.LINE_AA)
    return image.astype(np.uint8), len(colors)
