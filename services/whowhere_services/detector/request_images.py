"""Decodes and checks the images of one `Detect` request."""

from typing import Any, cast

from whowhere.errors import InvalidInputError
from whowhere.images import Image, Pixels
from whowhere.readings import CAMERAS, Calibration, Frame, SensorKind
from whowhere.results import Problem
from whowhere.v1 import detector_pb2
from whowhere_services.detector.fusion.camera_group import calibrations_by_kind, fitted_intrinsics

# On the train split of `photos`, this factor finds 52 % of the smallest people where 1 finds 41 %. A factor
# of 2 finds hardly more of them, and only 79 % of those who fill half of the image, where 1.5 finds 94 %.
_HIGH_RESOLUTION_FACTOR = 1.5


def encoded_images(request: detector_pb2.DetectRequest) -> dict[SensorKind, Image]:
    """Return the images that the request holds, in the order colour, depth, thermal."""
    return {
        kind: Image(getattr(request, str(kind)))
        for kind in CAMERAS
        if request.HasField(cast("Any", str(kind)))
    }


def decode(kind: SensorKind, image: Image, enough_color_pixels: int | None = None) -> Pixels:
    """Return the image's pixels. If it is invalid, raise an error that begins with the camera's kind."""
    try:
        return Frame(0, image, kind, str(kind)).pixels(enough_color_pixels)
    except InvalidInputError as error:
        raise type(error)(f"{kind}: {error}") from None


class RequestImages:
    """Holds a request's usable images and its calibrations, and a problem for each image that is left out.

    A colour JPEG with far more than `enough_color_pixels` is decoded at a smaller size, which is faster.
    """

    def __init__(self, request: detector_pb2.DetectRequest, enough_color_pixels: int | None = None) -> None:
        encoded = encoded_images(request)
        self.color_factor = _HIGH_RESOLUTION_FACTOR if request.high_resolution else 1.0
        """The network reads the colour image at this many times its usual number of pixels."""
        enough = enough_color_pixels and round(enough_color_pixels * self.color_factor)
        self._optional = list(encoded)[1:] if request.skip_invalid_images else []
        self.problems: list[Problem] = []
        self.pixels: dict[SensorKind, Pixels] = {}
        for kind, image in encoded.items():
            try:
                self.pixels[kind] = decode(kind, image, enough)
            except InvalidInputError as error:
                self.leave_out(kind, error)

        self.color_size = encoded[SensorKind.COLOR].size() if SensorKind.COLOR in encoded else None
        """The width and height of the colour image as it was sent."""
        self.calibrations = list(map(Calibration.from_proto, request.calibrations))
        by_kind = calibrations_by_kind(self.calibrations)
        for kind in list(self.pixels):
            try:
                fitted_intrinsics(by_kind.get(kind), self._size(kind))
            except InvalidInputError as error:
                self.leave_out(kind, error)

    def leave_out(self, kind: SensorKind, error: InvalidInputError) -> None:
        """Drop an invalid image and record why, or raise `error` if the request does not allow that.

        The first image is never dropped, because the answer's boxes are in its pixels.
        """
        if kind not in self._optional:
            raise error
        self.pixels.pop(kind, None)
        self.problems.append(Problem(str(kind), 0, str(error)))

    def _size(self, kind: SensorKind) -> tuple[int, int]:
        if kind is SensorKind.COLOR and self.color_size:
            return self.color_size
        height, width = self.pixels[kind].shape[:2]
        return width, height
