"""Defines one labelled frame, which is one moment's images with their ground truth."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from whowhere.geometry import Floats
from whowhere.images import Pixels
from whowhere.readings import Calibration, SensorKind
from whowhere_services.detector.fusion.camera_group import camera_images


@dataclass(frozen=True, eq=False)
class LabelledImages:
    """Holds one moment's images, and the boxes of the people in them.

    Boxes have the shape (n, 4), in the pixels of the first image. Without calibrations, the other images show
    the same view.
    """

    recording: str
    images: Mapping[SensorKind, Pixels]
    present: bool
    boxes: Floats | None
    """It is None if somebody is present, but the set gives no boxes."""
    ignored: Floats = field(default_factory=lambda: np.empty((0, 4)))
    """These boxes hold crowds and barely visible people. Finding or missing them is not scored."""
    calibrations: tuple[Calibration, ...] = ()

    def scale_to(self, kind: SensorKind) -> Floats:
        """Return the four factors that scale a box from the first image to this camera's image."""
        first = next(iter(self.images.values()))
        return np.tile(np.divide(self.images[kind].shape[1::-1], first.shape[1::-1]), 2)

    def in_first_image(self, kind: SensorKind, boxes: Floats) -> Floats:
        """Reproject this camera's boxes into the first image. The cameras must all be at one place."""
        cameras = {camera.kind: camera for camera in camera_images(self.images, self.calibrations)}
        return cameras[kind].boxes_in_first_image(boxes, np.ones(len(boxes)), next(iter(cameras.values())))
