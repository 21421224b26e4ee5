"""How people appear in a colour frame: their boxes, how much of them shows, and their crops."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from whowhere.geometry import Box, Floats
from whowhere.images import Rgb

# With less of a body than this, head, torso and legs are not where the descriptor expects them.
_CLEAR, _SHOWS = 0.7, 0.3
_LEAST_HEIGHT_PX, _AMPLE_HEIGHT_PX = 24, 96
# The mean absolute Laplacian of a crop over its deviation. 95 % of WARD's train crops have more.
_AMPLE_SHARPNESS = 0.2
_CROP_SIZE = 64, 128
_CANVAS_PX = 256
# Height over width of a box round a whole person.
_SLENDERNESS = 2.6
_EDGE_PX = 2

# A person is a card that faces the camera. Its mesh has points at these shares of its height and width,
# enough to follow a lens's bending of straight lines.
ROWS, COLUMNS = np.linspace(0, 1, 9), np.linspace(0, 1, 2)


def _blend(knots: Floats, size: int) -> Floats:
    """The weights that interpolate from the knots to the centres of so many pixels."""
    centres = (np.arange(size) + 0.5) / size
    return np.array([np.interp(centres, knots, weights) for weights in np.eye(len(knots))]).T


# Twice the size, then averaged: a near person's stripes would otherwise alias.
_DOWN, _ACROSS = _blend(ROWS, 2 * _CROP_SIZE[1]), _blend(COLUMNS, 2 * _CROP_SIZE[0])


@dataclass(frozen=True, eq=False)
class PersonView:
    mesh: Floats
    """Rows by columns by (x, y) in pixels, from the top left of the head to the bottom right of the feet."""
    box: Box
    """Cut to the image."""
    visible: float
    """The share of the whole body that is in the image and not behind somebody nearer."""

    @property
    def is_clear(self) -> bool:
        """Fit to be learned."""
        return self.visible >= _CLEAR and self.box.height >= _LEAST_HEIGHT_PX

    @property
    def shows(self) -> bool:
        return self.visible >= _SHOWS

    @property
    def is_usable(self) -> bool:
        """Fit to be evidence."""
        return self.shows and self.box.height >= _LEAST_HEIGHT_PX

    def crop(self, frame: Rgb, scale: float = 1.0) -> Rgb:
        """`scale` is the size at which the frame was decoded, as a share of its full size."""
        mesh = self.mesh * scale
        x, y = ((_DOWN @ mesh[..., axis] @ _ACROSS.T - 0.5).astype(np.float32) for axis in (0, 1))
        fine = cv2.remap(frame, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(cv2.resize(fine, _CROP_SIZE, interpolation=cv2.INTER_AREA))

    def quality(self, crop: Rgb) -> float:
        """From 0 to 1: how much this view's crop should count."""
        grey = cv2.pyrDown(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32))
        sharpness = float(np.abs(cv2.Laplacian(grey, cv2.CV_32F)).mean() / (grey.std() + 1))
        size = self.box.height / _AMPLE_HEIGHT_PX
        return self.visible * min(size, 1) * min(sharpness / _AMPLE_SHARPNESS, 1)


def cut_edges(box: Box, width: int, height: int) -> tuple[bool, bool, bool]:
    """Whether the image ends where a detector's box does: at its top, its bottom, or a side."""
    return box.y0 < _EDGE_PX, box.y1 > height - _EDGE_PX, box.x0 < _EDGE_PX or box.x1 > width - _EDGE_PX


def views_of_boxes(boxes: Sequence[Box], width: int, height: int) -> list[PersonView | None]:
    """None for a box outside the image. On one floor, the person whose feet are lower in it is nearer."""
    inside = [box.intersection(Box(0, 0, width, height)) for box in boxes]
    meshes = [
        np.stack(np.meshgrid(box.x0 + COLUMNS * box.width, box.y0 + ROWS * box.height), axis=-1)
        for box in inside
    ]
    views = views_of_meshes(meshes, [-box.y1 for box in boxes], width, height)
    return [
        view and replace(view, visible=view.visible * _share_in_image(view.box, width, height))
        for view in views
    ]


def _share_in_image(box: Box, width: int, height: int) -> float:
    """A box ends at the image's edge however much of the person lies beyond, so its shape must tell."""
    top, bottom, side = cut_edges(box, width, height)
    slenderness = box.height / box.width / _SLENDERNESS
    return (min(slenderness, 0.9) if top or bottom else 1) * (min(1 / slenderness, 0.65) if side else 1)


def views_of_meshes(
    meshes: Sequence[Floats | None], distances: Sequence[float], width: int, height: int
) -> list[PersonView | None]:
    """Paints people on a small canvas, nearest first, to see how much of each is still free."""
    scale = _CANVAS_PX / max(width, height)
    taken = np.zeros((max(round(height * scale), 1), max(round(width * scale), 1)), np.uint8)
    views: list[PersonView | None] = [None] * len(meshes)
    for index in np.argsort(distances, kind="stable").tolist():
        if (mesh := meshes[index]) is None:
            continue
        whole = Box(*mesh.min(axis=(0, 1)).tolist(), *mesh.max(axis=(0, 1)).tolist())
        if (box := whole.intersection(Box(0, 0, width, height))).area >= 1:
            outline = (np.concatenate([mesh[:, 0], mesh[::-1, -1]]) * scale).clip(-1e4, 1e4).astype(np.int32)
            body = np.zeros_like(taken)
            cv2.fillPoly(body, [outline], 1)
            free = cv2.countNonZero(body & ~taken) / max(cv2.countNonZero(body), 1)
            views[index] = PersonView(mesh, box, free * box.area / whole.area)
            taken |= body
    return views
