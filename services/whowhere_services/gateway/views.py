"""How people appear in a colour frame: their boxes, how much of them shows, and their crops."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from whowhere.geometry import Box, Floats, Transform
from whowhere.images import Image, Rgb
from whowhere.lens import Intrinsics

# A laser does not measure a person's size.
_HEIGHT_M, _WIDTH_M = 1.8, 0.55
_NEAREST_M = 0.1
# With less of a body than this, head, torso and legs are not where the descriptor expects them.
_LEAST_VISIBLE = 0.7
_LEAST_HEIGHT_PX = 24
_CROP_SIZE = 48, 128
_CANVAS_PX = 256

# A person is a card that faces the camera. Its mesh has points at these shares of its height and width,
# enough to follow a lens's bending of straight lines.
_ROWS, _COLUMNS = np.linspace(0, 1, 9), np.linspace(0, 1, 2)


def _blend(knots: Floats, size: int) -> Floats:
    """The weights that interpolate from the knots to the centres of so many pixels."""
    centres = (np.arange(size) + 0.5) / size
    return np.array([np.interp(centres, knots, weights) for weights in np.eye(len(knots))]).T


_DOWN, _ACROSS = _blend(_ROWS, _CROP_SIZE[1]), _blend(_COLUMNS, _CROP_SIZE[0])


@dataclass(frozen=True, eq=False)
class View:
    mesh: Floats
    """Rows by columns by (x, y) in pixels, from the top left of the head to the bottom right of the feet."""
    box: Box
    """Cut to the image."""
    visible: float
    """The share of the whole body that is in the image and not behind somebody nearer."""

    @property
    def is_clear(self) -> bool:
        return self.visible >= _LEAST_VISIBLE and self.box.height >= _LEAST_HEIGHT_PX

    def crop(self, frame: Rgb) -> Image:
        """The person set upright and in true proportion, however the camera is tilted."""
        x, y = ((_DOWN @ self.mesh[..., axis] @ _ACROSS.T - 0.5).astype(np.float32) for axis in (0, 1))
        return Image.lossless(cv2.remap(frame, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def views_of_boxes(boxes: Sequence[Box], width: int, height: int) -> list[View | None]:
    """None for a box outside the image. On one floor, the person whose feet are lower in it is nearer."""
    views = _views([_card_in(box) for box in boxes], [-box.y1 for box in boxes], width, height)
    found: list[View | None] = []
    for view, box in zip(views, boxes, strict=True):
        # A detector's box ends at the image's edge, however much of the person lies beyond it.
        is_whole = box.intersection(Box(1, 1, width - 1, height - 1)) == box
        found.append(
            view and View(view.mesh, box.intersection(Box(0, 0, width, height)), view.visible * is_whole)
        )
    return found


def _card_in(box: Box) -> Floats:
    """As wide as a projected person of that height, so that both kinds of crop match one gallery."""
    across = (box.x0 + box.x1) / 2 + (_COLUMNS - 0.5) * box.height * _WIDTH_M / _HEIGHT_M
    return np.stack(np.meshgrid(across, box.y0 + _ROWS * box.height), axis=-1)


def _views(
    meshes: Sequence[Floats | None], distances: Sequence[float], width: int, height: int
) -> list[View | None]:
    """Paints people on a small canvas, nearest first, to see how much of each is still free."""
    scale = _CANVAS_PX / max(width, height)
    taken = np.zeros((max(round(height * scale), 1), max(round(width * scale), 1)), np.uint8)
    views: list[View | None] = [None] * len(meshes)
    for index in np.argsort(distances, kind="stable").tolist():
        if (mesh := meshes[index]) is None:
            continue
        whole = Box(*mesh.min(axis=(0, 1)).tolist(), *mesh.max(axis=(0, 1)).tolist())
        if (box := whole.intersection(Box(0, 0, width, height))).area >= 1:
            outline = (np.concatenate([mesh[:, 0], mesh[::-1, -1]]) * scale).clip(-1e4, 1e4).astype(np.int32)
            body = np.zeros_like(taken)
            cv2.fillPoly(body, [outline], 1)
            free = cv2.countNonZero(body & ~taken) / max(cv2.countNonZero(body), 1)
            views[index] = View(mesh, box, free * box.area / whole.area)
            taken |= body
    return views


@dataclass(frozen=True)
class Camera:
    """A calibrated camera at one moment. `base` is the robot's base in `frame`."""

    frame: str
    base: Transform
    mount: Transform
    intrinsics: Intrinsics

    def views(self, positions: Sequence[tuple[float, float]]) -> list[View | None]:
        """Project a person who stands on the floor at each x and y of `frame`. None if out of view."""
        feet = self.base.inverse().apply(np.reshape(positions, (-1, 2)))[:, :2]
        rays = feet - (self.mount.x, self.mount.y)
        distances = np.maximum(np.hypot(*rays.T), 1e-9)
        rightwards = rays[:, ::-1] * (1, -1) / distances[:, None]
        cards = np.empty((len(feet), len(_ROWS), len(_COLUMNS), 3))
        cards[..., :2] = (
            feet[:, None, None] + rightwards[:, None, None] * (_COLUMNS[:, None] - 0.5) * _WIDTH_M
        )
        cards[..., 2] = (1 - _ROWS[:, None]) * _HEIGHT_M
        optical = self.mount.inverse().apply(cards)
        # A card with a corner behind the camera has no sound projection, and no useful crop.
        in_front = optical[..., 2].min(axis=(1, 2)) > _NEAREST_M
        projected = iter(self.intrinsics.project(optical[in_front]))
        meshes = [next(projected) if ahead else None for ahead in in_front.tolist()]
        return _views(meshes, distances.tolist(), self.intrinsics.width, self.intrinsics.height)
