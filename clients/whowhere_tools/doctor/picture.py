"""The scan, drawn over a camera frame. With a true calibration, its dots lie on legs and walls."""

from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from whowhere.errors import InvalidInputError
from whowhere.images import Rgb
from whowhere_tools.doctor.report import Report, ScanOverlay
from whowhere_tools.output.file_kinds import PICTURE, marked_picture
from whowhere_tools.output.files import OutputFile

_WIDTH, _STRIP = 960, 28
_NEAREST_M, _FARTHEST_M = 0.1, 8.0


def check_picture_path(path: Path) -> None:
    """Raise an error if the picture could not be written to this path."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InvalidInputError(f"--picture {path} must end in .png or .jpg")
    OutputFile(path, PICTURE).check()


def write_picture(report: Report, path: Path) -> None:
    """Draw the report's overlay to a file, and add the outcome to the report."""
    try:
        image, count = _draw(report.overlay)
    except InvalidInputError as error:
        report.fault(
            "picture", f"it cannot be drawn: {error}", "mend the faults above, or leave out --picture"
        )
        return
    OutputFile(path, PICTURE).write(marked_picture(PIL.Image.fromarray(image), path))
    report.ok("picture", f"wrote {path}, with {count} of the scan's returns in view")
    if not count:
        report.fault("picture", "the camera sees nothing that the laser sees", "check both mounts' angles")


def _draw(sight: ScanOverlay | None) -> tuple[Rgb, int]:
    """The picture, and how many returns are in it."""
    if not (sight and sight.camera.mount and sight.camera.intrinsics):
        raise InvalidInputError("it needs a laser and a colour camera, with their mounts and the intrinsics")
    pixels = sight.frame.pixels()
    height, width = pixels.shape[:2]
    lens, scale = sight.camera.intrinsics.resized(width, height), _WIDTH / width
    picture = cv2.resize(pixels, (_WIDTH, max(round(height * scale), 1)))
    # Each return, and the floor below it.
    pairs = sight.camera.mount.inverse().apply(np.stack([sight.returns, sight.returns * (1, 1, 0)], axis=1))
    pairs = pairs[pairs[..., 2].min(axis=1) > _NEAREST_M]
    spots = np.rint(lens.project(pairs) * scale).clip(-1e5, 1e5).astype(int)
    is_inside = ((spots[:, 0] >= 0) & (spots[:, 0] < picture.shape[1::-1])).all(axis=1)
    nearness = 1 - np.linalg.norm(pairs[is_inside, 0], axis=1) / _FARTHEST_M
    palette = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(-1, 3)[:, ::-1]
    colors = palette[(30 + nearness.clip(0, 1) * 215).astype(int)].tolist()
    for (dot, floor), color in zip(spots[is_inside].tolist(), colors, strict=True):
        cv2.circle(picture, floor, 1, (255, 255, 255), -1, cv2.LINE_AA)
        cv2.circle(picture, dot, 3, color, -1, cv2.LINE_AA)
    strip = np.full((_STRIP, _WIDTH, 3), 24, np.uint8)
    legend = (
        "Dots (red near, blue far) belong on what the laser hits, and white points on the floor below them."
    )
    cv2.putText(strip, legend, (10, 19), (230, 230, 230), cv2.FontFace("sans"), 15)
    return np.vstack([picture, strip]).astype(np.uint8), len(colors)
