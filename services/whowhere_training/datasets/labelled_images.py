"""One moment's images, with the truth about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from whowhere.geometry import Floats
from whowhere.images import Pixels
from whowhere.readings import Calibration, SensorKind
from whowhere_services.detector.fusion.camera_group import camera_images


@dataclass(frozen=True, eq=False)
class LabelledImages:
    """Boxes are in the pixels of the first image. Without calibrations, the others show its view."""

    recording: str
    images: Mapping[SensorKind, Pixels]
    present: bool
    boxes: Floats | None
    """None if somebody is there, but nobody has said where."""
    ignored: Floats = field(default_factory=lambda: np.empty((0, 4)))
    """Crowds and slivers, which are neither to be found nor wrong."""
    calibrations: tuple[Calibration, ...] = ()

    def scale_to(self, kind: SensorKind) -> Floats:
        """What boxes are multiplied by to lie in that sensor's image."""
        first = next(iter(self.images.values()))
        return np.tile(np.divide(self.images[kind].shape[1::-1], first.shape[1::-1]), 2)

    def in_first_image(self, kind: SensorKind, boxes: Floats) -> Floats:
        """For cameras at one place."""
        cameras = {camera.kind: camera for camera in camera_images(self.images, self.calibrations)}
        return cameras[kind].boxes_in_first_image(boxes, np.ones(len(boxes)), next(iter(cameras.values())))
