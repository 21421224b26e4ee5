"""Converts a camera's image into the 32x24 grey image that the paper's classifiers read."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import AfterValidator, BaseModel, FiniteFloat

from whowhere.errors import InvalidInputError
from whowhere.geometry import Box
from whowhere.images import Pixels
from whowhere.readings import SensorKind
from whowhere_services.detector.baselines.multiclassifier.transforms import Grey

# The paper's classifiers read images of this size, in pixels.
WIDTH, HEIGHT = 32, 24
WHOLE_VIEW = Box(0, 0, 1, 1)
# This depth and all beyond it become white.
_WHITE_DEPTH_MM = 10_000


def checked_view(view: Box) -> Box:
    """Return a thermal sensor's view, or refuse it if it is too small, too large or out of the image.

    The view is a box in shares of the colour or depth camera's width and height.
    """
    shown = view.intersection(WHOLE_VIEW)
    if not all(abs(edge) < 10 for edge in view) or min(shown.width, shown.height) < 0.1:
        raise InvalidInputError(
            "the thermal view must be from a tenth to ten times the camera's view, and overlap it"
        )
    return view


def scaled(kind: SensorKind, pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Return the image as one channel of float32, resized by area to this width and height.

    Depth is in millimetres, with 0 for no reading.
    """
    unit = 1
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    elif kind is SensorKind.DEPTH and pixels.dtype == np.float32:
        # This sets NaN and infinity to 0, because they lie in no range.
        pixels, unit = cv2.copyTo(pixels, cv2.inRange(pixels, np.array([0.0]), np.array([1e3]))), 1000
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(np.float32) * unit


def registered(kind: SensorKind, pixels: Pixels, thermal_view: Box) -> Pixels:
    """Return the image's values over the camera's view, shape (24, 32).

    A thermal image is placed at `thermal_view`, with NaN where the thermal sensor does not look.
    """
    if kind is not SensorKind.THERMAL:
        return scaled(kind, pixels, (WIDTH, HEIGHT))
    x0, y0, x1, y1 = (
        round(edge * size) for edge, size in zip(thermal_view, (WIDTH, HEIGHT) * 2, strict=True)
    )
    shift = np.array([[1.0, 0, x0], [0, 1, y0]])
    heat = scaled(kind, pixels, (x1 - x0, y1 - y0))
    return cv2.warpAffine(heat, shift, (WIDTH, HEIGHT), flags=cv2.INTER_NEAREST, borderValue=(np.nan,))


class Framing(BaseModel, frozen=True):
    """Holds how a site's thermal images become grey. Colour and depth need no settings.

    The names of its fields are keys in the model file, so they must not change.
    """

    thermal_view: Annotated[Box, AfterValidator(checked_view)] = WHOLE_VIEW
    thermal_element: str = ""
    """This is the numpy type of the thermal pixels in training. It stands for their unit."""
    thermal_range: tuple[FiniteFloat, FiniteFloat] = (0, 255)
    """These thermal readings become black and white."""

    def grey(self, kind: SensorKind, pixels: Pixels) -> Grey:
        """Return the image as the classifiers read it. A thermal image in another unit is refused."""
        if kind is SensorKind.THERMAL and pixels.dtype.name != self.thermal_element:
            raise InvalidInputError(
                f"the multiclassifier learned thermal frames of {self.thermal_element}, not {pixels.dtype}"
            )
        return self.levels(kind, registered(kind, pixels, self.thermal_view))

    def levels(self, kind: SensorKind, values: Pixels) -> Grey:
        """Map registered values to grey levels from 0 to 255. NaN becomes black."""
        ranges = {SensorKind.DEPTH: (0, _WHITE_DEPTH_MM), SensorKind.THERMAL: self.thermal_range}
        known = np.where(np.isnan(values), -np.inf, values)
        return np.asarray(np.rint(np.interp(known, ranges.get(kind, (0, 255)), (0, 255))), np.uint8)


def score_levels(scores: Pixels) -> Grey:
    """Return each of the default detector's scores as a grey image of one pixel."""
    return np.asarray(np.rint(255 * scores), np.uint8)[..., None, None]
