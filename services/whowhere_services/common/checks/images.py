"""Checks that a camera's image shows something, and that it is in the unit that the protocol asks for."""

import numpy as np

from whowhere.faults import FaultCode
from whowhere.images import Pixels, Rgb
from whowhere.readings import Frame, SensorKind
from whowhere_services.common.checks import Finding

# The checks look at about so many pixels, so a JPEG need not be decoded any finer.
_ENOUGH_PIXELS = 80 * 60

# These are grey levels out of 255. They were chosen by dimming and brightening the train splits of WARD and
# PKU-Reid: naming starts to fail once a crop's highlights are under 30, or once most of it is white.
_DARKEST_FRAME, _DARKEST_CROP, _WHITE, _LEAST_CONTRAST = 40, 25, 250, 16
_MOST_WHITE_IN_FRAME, _MOST_WHITE_IN_CROP = 0.75, 0.6
_INDOOR_M = (0.15, 15.0)
_ROOM_CELSIUS = (-40.0, 80.0)


def thumbnail(pixels: Pixels) -> Pixels:
    """Return a copy of as few evenly spread pixels as the checks need."""
    step = max(round((pixels.shape[0] * pixels.shape[1] / _ENOUGH_PIXELS) ** 0.5), 1)
    return pixels[::step, ::step].copy()


def _exposure(rgb: Rgb) -> tuple[int, int, float]:
    """Return the level of the shadows, that of the highlights, and the share of pixels that are white."""
    red, green, blue = thumbnail(rgb).transpose(2, 0, 1)
    brightest = np.sort(np.maximum(np.maximum(red, green), blue), axis=None, kind="stable")
    darkest = np.minimum(np.minimum(red, green), blue)
    hundredth = len(brightest) // 100
    return int(darkest.min()), int(brightest[-1 - hundredth]), float(np.mean(darkest >= _WHITE))


def is_well_exposed(crop: Rgb) -> bool:
    """Say whether a crop of a person shows their clothes. One in a dark corner of a bright room does not."""
    _, highlights, white = _exposure(crop)
    return highlights >= _DARKEST_CROP and white <= _MOST_WHITE_IN_CROP


def median_reading(kind: SensorKind, pixels: Pixels) -> float | None:
    """Return the median of the valid pixels, with depth in metres. It is None if none is valid."""
    sample = thumbnail(pixels)
    is_valid = np.isfinite(sample)
    if kind is SensorKind.DEPTH:
        is_valid &= (sample > 0) & (sample != np.iinfo(np.uint16).max)
    if not is_valid.any():
        return None
    is_millimetres = kind is SensorKind.DEPTH and pixels.dtype != np.float32
    return float(np.median(sample[is_valid])) / (1000 if is_millimetres else 1)


def check_image(kind: SensorKind, pixels: Pixels) -> Finding | None:
    """Return the fault that a decoded frame shows, if it shows one."""
    if kind is SensorKind.COLOR:
        return _check_color(pixels)
    median = median_reading(kind, pixels)
    if kind is SensorKind.DEPTH:
        if median is None:
            text = "it measures nothing; check that it is uncovered, and its emitter on"
            return Finding(FaultCode.DEPTH_NO_DATA, text)
        if not _INDOOR_M[0] < median < _INDOOR_M[1]:
            text = f"its median of {median:.3g} m is no indoor distance, so it is left out"
            return Finding(FaultCode.WRONG_UNIT, f"{text}; give its `metres_per_count` in a --rig file", True)
    elif (
        median is not None and pixels.dtype == np.float32 and not _ROOM_CELSIUS[0] < median < _ROOM_CELSIUS[1]
    ):
        text = f"its median of {median:.0f} degrees Celsius is no room's temperature"
        return Finding(FaultCode.WRONG_UNIT, f"{text}; give its `kelvin_per_count` in a --rig file")
    return None


def _check_color(rgb: Rgb) -> Finding | None:
    shadows, highlights, white = _exposure(rgb)
    if highlights < _DARKEST_FRAME:
        state = "too dark"
    elif white > _MOST_WHITE_IN_FRAME:
        state = "washed out"
    elif highlights - shadows < _LEAST_CONTRAST:
        state = "blank"
    else:
        return None
    text = f"its image is {state}, so it gives no names and no strangers; check its cap, exposure and light"
    return Finding(FaultCode.BAD_EXPOSURE, text)


def decoded_thumbnail(frame: Frame) -> Pixels:
    """Decode a frame for `check_image`. It raises an error if the frame is damaged."""
    return thumbnail(frame.pixels(_ENOUGH_PIXELS))
