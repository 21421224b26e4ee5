"""Describes the face in a portrait or on a body, and keeps a person's faces as one outfit."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from whowhere.errors import InvalidInputError
from whowhere.geometry import Box
from whowhere.images import Rgb
from whowhere_services.common.vectors import unit
from whowhere_services.identity.models import SFACE, YUNET
from whowhere_services.identity.recognition.descriptor import (
    Outfit,
    Vectors,
    median_spacing,
    stable_sample,
    unique_rows,
)
from whowhere_services.identity.recognition.faces.config import FaceConfig
from whowhere_services.identity.recognition.faces.detection import (
    FaceDetector,
    FoundFace,
    main_face,
    own_face,
)
from whowhere_services.runtime.models.registry import OnnxRuntime

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

FACE_DESCRIPTOR = SFACE.name
"""An outfit of this descriptor is a face, and any other is clothes."""

# A face with less than this share of a portrait's length is looked at again from nearer, for its landmarks.
_SMALL_FACE_SHARE = 0.15


class NoFaceError(InvalidInputError):
    """A portrait has no clear main face."""


class FaceView(NamedTuple):
    """Holds one face as SFace sees it."""

    vector: Vectors
    """This is a unit vector of shape (128,). It must not leave the service unless its person is enrolled."""
    weight: float


class FaceDescriptor:
    """Turns faces into vectors. Its networks are loaded when the first face is looked for."""

    dimensions = 128
    prototype_counts = range(1, 2)
    # The hash is that of the published weights, so stored faces outlast a change in how they are quantised.
    made_by: tuple[str, int, str | None] = FACE_DESCRIPTOR, 1, SFACE.source.sha256

    def __init__(self, runtime: OnnxRuntime, config: FaceConfig) -> None:
        self.config, self.max_views = config, config.max_views
        self._runtime = runtime
        self._loading = threading.Lock()
        self._networks: tuple[FaceDetector, InferenceSession] | None = None

    def load(self) -> tuple[FaceDetector, "InferenceSession"]:
        """Return the two networks, or raise UnavailableError. Fetching them later needs no restart."""
        with self._loading:
            if self._networks is None:
                detector_file, session = YUNET.checked_path(), self._runtime.load(SFACE)
                self._networks = FaceDetector(detector_file, self.config), session
            return self._networks

    def describe_portrait(self, portrait: Rgb) -> FaceView:
        """Describe a portrait's main face, or raise NoFaceError."""
        config, (detector, _), (height, width, _) = self.config, self.load(), portrait.shape
        if not (faces := detector.find(portrait, config.portrait_canvas_px)):
            raise NoFaceError("no face was found")
        if not (face := main_face(faces, width, height, config)):
            raise NoFaceError(f"it shows {len(faces)} faces, and none is clearly the main one")
        if (side := face.box.width) < _SMALL_FACE_SHARE * max(width, height):
            box = face.box
            around = Box(box.x0 - side, box.y0 - side, box.x1 + side, box.y1 + side)
            nearer = detector.find(portrait, config.head_canvas_px, around)
            face = max(nearer or [face], key=lambda each: each.box.overlap(box))
        if not (view := self._view(portrait, face)):
            raise NoFaceError(
                f"the face is too small, unclear or turned away ({face.box.width:.0f} pixels wide)"
            )
        return view

    def describe_head(self, picture: Rgb) -> FaceView | None:
        """Describe the face at the top of a person's crop or of a part of it, if a usable one is there."""
        width = picture.shape[1]
        faces = self.load()[0].find(picture, self.config.head_canvas_px, Box(0, 0, width, width))
        face = own_face(faces, width, self.config)
        return self._view(picture, face) if face else None

    def _view(self, picture: Rgb, face: FoundFace) -> FaceView | None:
        if (weight := face.weight(self.config)) < self.config.min_weight:
            return None
        (vectors,) = self.load()[1].run(None, {"pixels": face.aligned(picture)[None]})
        return FaceView(unit(vectors[0]), weight)

    @staticmethod
    def is_plausible(rows: Vectors) -> bool:
        return bool(np.allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-3))

    def learn(self, views: Vectors, outfits: Sequence[Outfit]) -> list[Outfit]:
        """Return a person's faces after adding these views, of shape (n, 128), to the newest of them.

        A person has several only after a merge or an import.
        """
        older, newest = outfits[:-1], outfits[-1:]
        sample = stable_sample(unique_rows(*(each.views for each in newest), views), self.max_views)
        if newest and np.array_equal(sample, newest[0].views):
            return list(outfits)
        prototype = unit(sample.mean(axis=0, keepdims=True))
        return [*older, Outfit(*self.made_by, prototype, sample, median_spacing(sample))]

    def are_unlike_the_others(self, views: Sequence[Vectors]) -> list[bool]:
        """Say which of one person's views show somebody else than most of them do."""
        rows = np.reshape(views, (-1, self.dimensions))
        counts = (rows @ rows.T >= self.config.other_face_similarity).sum(axis=1)
        has_majority = counts.max(initial=0) > max(len(views) / 2, 1)
        return [bool(has_majority and count == 1) for count in counts]
