"""The default detector: a network finds people in each camera's image, and their boxes are fused."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from whowhere.errors import UnavailableError
from whowhere.images import Pixels
from whowhere.readings import SensorKind
from whowhere.results import Detections
from whowhere_services.detector.boxes import ScoredBoxes
from whowhere_services.detector.fusion import box_fusion
from whowhere_services.detector.fusion.camera_group import upright_camera_images
from whowhere_services.detector.networks.person_network import PersonNetwork
from whowhere_services.detector.networks.yolo import Yolo
from whowhere_services.detector.request_images import RequestImages


class DetectionMethod(Protocol):
    """Is what the service needs of a detector. `Detector` is the default, and a baseline may wrap it."""

    @property
    def enough_color_pixels(self) -> int | None:
        """Return how many pixels of a colour image the method uses, or None if it needs them all."""

    def check(self) -> None:
        """Raise `UnavailableError` if the method cannot answer yet, because its model is missing."""

    def detect(self, images: RequestImages) -> Detections:
        """Return the people in one moment's images, with boxes in the pixels of the first image."""


class Detector:
    """Finds people in any subset of a colour, a depth and a thermal image. It is a `DetectionMethod`.

    `load_network` is called for each image, so it should cache its result. It raises `UnavailableError`
    while the model is missing. A user's `yolo` model takes the network's place for colour.
    """

    def __init__(
        self, load_network: Callable[[], PersonNetwork], color_pixels: int, yolo: Yolo | None = None
    ) -> None:
        self._load_network = load_network
        self._yolo = yolo
        # Decoding all of a large JPEG would take longer than the network, which scales it down anyway.
        self.enough_color_pixels = None if yolo else color_pixels

    def check(self) -> None:
        """Load the network. A YOLO model can answer for colour without it, so it may then be missing."""
        try:
            self._load_network()
        except UnavailableError:
            if not self._yolo:
                raise

    def detect(self, images: RequestImages) -> Detections:
        """Turn the images upright, find and fuse the people, and turn their boxes back."""
        cameras, turns = upright_camera_images(images.pixels, images.calibrations, images.color_size)
        found = box_fusion.detect(cameras, partial(self._find, color_factor=images.color_factor))
        if turns:
            return turns.back.detections(found, cameras[0].intrinsics.width, cameras[0].intrinsics.height)
        return found

    def _find(self, kind: SensorKind, pixels: Pixels, color_factor: float) -> ScoredBoxes:
        if self._yolo and kind is SensorKind.COLOR:
            return self._yolo.find(pixels)
        return self._load_network().find(kind, pixels, color_factor)
