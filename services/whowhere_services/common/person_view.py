"""Describes how people appear in a colour image: their boxes, their occlusion, and their crops."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from whowhere.geometry import Box, Floats
from whowhere.images import Rgb

# A view is clear if this share of the body is visible. With less, the head, torso and legs are not where the
# descriptor expects them.
_CLEAR_SHARE = 0.7
# A view is unhidden if other people's boxes cover no more than this share of it. A body fills about half
# of its box, and least of the edges, so that is about an arm or a head. With 0.1, enrolment on the classroom
# test recordings lost many crops that showed nobody else.
_UNHIDDEN_SHARE = 0.2
# With less than this share visible, a person counts as hidden.
_VISIBLE_SHARE = 0.3
# A crop is not used below the first of these heights, and gets its full weight from the second.
_LEAST_HEIGHT_PX = 24
_AMPLE_HEIGHT_PX = 96
# Sharpness is a crop's mean absolute Laplacian over its standard deviation. A crop gets its full weight from
# this value, which 95 % of the crops in WARD's train split exceed.
_AMPLE_SHARPNESS = 0.2
# The width and height of a crop, in pixels.
_CROP_SIZE = 64, 128
# Occlusion is worked out on a canvas whose longer side has this many pixels.
_CANVAS_PX = 256
# The height of a box around a whole person, over its width.
_ASPECT_RATIO = 2.6
# A face is not looked for if this share of the place where it should be may show somebody else.
_MOST_SHARED_FACE = 0.3
# A box that ends this near to the image's border is taken to be cut off by it.
_BORDER_PX = 2

# A person is modelled as a billboard: an upright rectangle that faces the camera. Its mesh has points at
# these shares of its height and width, which is enough to follow a lens's distortion.
MESH_ROWS = np.linspace(0, 1, 9)
MESH_COLUMNS = np.linspace(0, 1, 2)
_UNIT_MESH = np.stack(np.meshgrid(MESH_COLUMNS, MESH_ROWS), axis=-1)


def _interpolation_matrix(knots: Floats, size: int) -> Floats:
    """Return the matrix, of shape (size, knots), that interpolates from the knots to the pixels' centres."""
    centres = (np.arange(size) + 0.5) / size
    return np.array([np.interp(centres, knots, weights) for weights in np.eye(len(knots))]).T


# A crop is sampled at twice its size and then averaged down. A near person's stripes would otherwise alias.
_DOWN = _interpolation_matrix(MESH_ROWS, 2 * _CROP_SIZE[1])
_ACROSS = _interpolation_matrix(MESH_COLUMNS, 2 * _CROP_SIZE[0])


@dataclass(frozen=True, eq=False)
class PersonView:
    """Where one person is in an image, and how much of them can be seen."""

    mesh: Floats
    """The billboard's x and y in pixels, of shape (rows, columns, 2), starting at the top left."""
    box: Box
    """The part of the person's box that lies inside the image."""
    visible: float
    """The share of the whole body that is in the image and not behind somebody nearer."""
    hidden: float = 0.0
    """The share of `box` that is behind somebody nearer."""

    @property
    def is_clear(self) -> bool:
        """Whether the crop is good enough to be enrolled."""
        return self.visible >= _CLEAR_SHARE and self.box.height >= _LEAST_HEIGHT_PX

    @property
    def is_unhidden(self) -> bool:
        """Whether the crop is clear and shows nobody in front, whose clothes would be learned with it."""
        return self.is_clear and self.hidden <= _UNHIDDEN_SHARE

    @property
    def is_visible(self) -> bool:
        """Whether enough of the person can be seen to give them a box."""
        return self.visible >= _VISIBLE_SHARE

    @property
    def is_usable(self) -> bool:
        """Whether the crop is good enough to count as evidence of who this is."""
        return self.is_visible and self.box.height >= _LEAST_HEIGHT_PX

    def crop(self, image: Rgb, scale: float = 1.0) -> Rgb:
        """Warp the person out of an image, into an upright crop of shape (128, 64, 3).

        `scale` is the size at which the image was decoded, as a share of its full size.
        """
        mesh = self.mesh * scale
        x, y = ((_DOWN @ mesh[..., axis] @ _ACROSS.T - 0.5).astype(np.float32) for axis in (0, 1))
        fine = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(cv2.resize(fine, _CROP_SIZE, interpolation=cv2.INTER_AREA))

    def quality(self, crop: Rgb) -> float:
        """Return the weight of this view's crop, from 0 to 1, by its occlusion, size and sharpness."""
        grey = cv2.pyrDown(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32))
        sharpness = float(np.abs(cv2.Laplacian(grey, cv2.CV_32F)).mean() / (grey.std() + 1))
        size = self.box.height / _AMPLE_HEIGHT_PX
        return self.visible * min(size, 1) * min(sharpness / _AMPLE_SHARPNESS, 1)


def cut_out(image: Rgb, box: Box, most_px: int) -> Rgb:
    """Return the part of an image that is in a box. It is shrunk if a side has over `most_px` pixels."""
    x0, y0 = max(int(box.x0), 0), max(int(box.y0), 0)
    part = image[y0 : math.ceil(box.y1), x0 : math.ceil(box.x1)]
    if (scale := most_px / max(part.shape[:2])) < 1:
        size = math.ceil(scale * part.shape[1]), math.ceil(scale * part.shape[0])
        return np.asarray(cv2.resize(part, size, interpolation=cv2.INTER_AREA))
    return np.ascontiguousarray(part)


def head_box(person: Box) -> Box:
    """Return the part of an image in which to look for the face of the person with this box."""
    margin = 0.1 * person.width
    return Box(person.x0 - margin, person.y0 - margin, person.x1 + margin, person.y0 + person.width)


def has_own_face(person: Box, others: Iterable[Box]) -> bool:
    """Say whether a face at the top of a box must be that person's: nobody hides it, or has theirs there."""

    def face_place(box: Box) -> Box:
        margin = 0.2 * box.width
        return Box(box.x0 + margin, box.y0, box.x1 - margin, box.y0 + 0.5 * box.width)

    own = face_place(person)
    rivals = (other if other.y1 > person.y1 else face_place(other) for other in others)
    return all(own.intersection(each).area <= _MOST_SHARED_FACE * own.area for each in rivals)


def cut_edges(box: Box, width: int, height: int) -> tuple[bool, bool, bool]:
    """Say whether the image's border cuts a box off at the top, at the bottom, and at either side."""
    return (
        box.y0 < _BORDER_PX,
        box.y1 > height - _BORDER_PX,
        box.x0 < _BORDER_PX or box.x1 > width - _BORDER_PX,
    )


def views_of_boxes(boxes: Sequence[Box], width: int, height: int) -> list[PersonView | None]:
    """Return a view for each detected box, or None for a box outside the image.

    Of two people on one floor, the one whose feet are lower in the image is the nearer.
    """
    inside = [box.intersection(Box(0, 0, width, height)) for box in boxes]
    meshes = [_UNIT_MESH * (box.width, box.height) + (box.x0, box.y0) for box in inside]
    views = views_of_meshes(meshes, [-box.y1 for box in boxes], width, height)
    return [
        view and replace(view, visible=view.visible * _share_in_image(view.box, width, height))
        for view in views
    ]


def _share_in_image(box: Box, width: int, height: int) -> float:
    """Estimate how much of a person is inside the image, from the shape of a box that the border cuts off."""
    top, bottom, side = cut_edges(box, width, height)
    relative_aspect = box.height / box.width / _ASPECT_RATIO
    return (min(relative_aspect, 0.9) if top or bottom else 1) * (
        min(1 / relative_aspect, 0.65) if side else 1
    )


def views_of_meshes(
    meshes: Sequence[Floats | None], distances: Sequence[float], width: int, height: int
) -> list[PersonView | None]:
    """Return a view for each projected billboard, or None for one outside the image.

    Occlusion is found by painting the people on a small canvas, nearest first.
    """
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
            views[index] = PersonView(mesh, box, free * box.area / whole.area, 1 - free)
            taken |= body
    return views
