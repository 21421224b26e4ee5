"""Checks that a camera's image shows something, and that it is in the unit that the protocol asks for."""

import numpy as np

from whowhere.faults import FaultCode
from whowhere.images import Pixels, Rgb
from whowhere.readings import Frame, SensorKind
from whowhere_services.common.checks import Finding

# The checks sample about this many pixels, so a JPEG need not be decoded at a larger size.
_SAMPLED_PIXELS = 80 * 60

# The limits on exposure were chosen by dimming and brightening the train splits of WARD and PKU-Reid. Naming
# starts to fail once a crop's highlights are under 30, or once most of it is white. Levels are out of 255.
# An image whose highlights are under this level is too dark, and gives no names.
_MIN_IMAGE_HIGHLIGHTS = 40
# A crop whose highlights are under this level is not used.
_MIN_CROP_HIGHLIGHTS = 25
# A pixel is white if all of its channels reach this level.
_WHITE_LEVEL = 250
# An image whose highlights are fewer than this many levels above its shadows is blank, and gives no names.
_MIN_CONTRAST = 16
# An image in which more than this share of the pixels is white is washed out, and gives no names.
_MAX_IMAGE_WHITE_SHARE = 0.75
# A crop in which more than this share of the pixels is white is not used.
_MAX_CROP_WHITE_SHARE = 0.6

# A depth camera whose median is outside this range, in metres, has the wrong unit and is left out.
_INDOOR_RANGE_M = (0.15, 15.0)
# A thermal camera whose median is outside this range, in degrees Celsius, is reported. It is still used.
_ROOM_RANGE_CELSIUS = (-40.0, 80.0)


def thumbnail(pixels: Pixels) -> Pixels:
    """Return a small copy of an image, made of about as many evenly spaced pixels as the checks sample."""
    step = max(round((pixels.shape[0] * pixels.shape[1] / _SAMPLED_PIXELS) ** 0.5), 1)
    return pixels[::step, ::step].copy()


def _exposure(rgb: Rgb) -> tuple[int, int, float]:
    """Return the level of the shadows, the level of the highlights, and the share of white pixels.

    The shadows are the lowest value in any channel. The highlights are the 99th percentile of each pixel's
    brightest channel.
    """
    red, green, blue = thumbnail(rgb).transpose(2, 0, 1)
    brightest = np.sort(np.maximum(np.maximum(red, green), blue), axis=None, kind="stable")
    darkest = np.minimum(np.minimum(red, green), blue)
    hundredth = len(brightest) // 100
    return int(darkest.min()), int(brightest[-1 - hundredth]), float(np.mean(darkest >= _WHITE_LEVEL))


def is_well_exposed(crop: Rgb) -> bool:
    """Say whether a crop of a person is exposed well enough to show their clothes.

    The check on the whole image is not enough, because a person may stand in a dark corner of a bright room.
    """
    _, highlights, white = _exposure(crop)
    return highlights >= _MIN_CROP_HIGHLIGHTS and white <= _MAX_CROP_WHITE_SHARE


def median_reading(kind: SensorKind, pixels: Pixels) -> float | None:
    """Return the median of the valid pixels in a depth or thermal image, or None if none is valid.

    `pixels` is (height, width). Depth is returned in metres, and heat in the image's own unit.
    """
    sample = thumbnail(pixels)
    is_valid = np.isfinite(sample)
    if kind is SensorKind.DEPTH:
        is_valid &= (sample > 0) & (sample != np.iinfo(np.uint16).max)
    if not is_valid.any():
        return None
    is_millimetres = kind is SensorKind.DEPTH and pixels.dtype != np.float32
    return float(np.median(sample[is_valid])) / (1000 if is_millimetres else 1)


def check_image(kind: SensorKind, pixels: Pixels) -> Finding | None:
    """Return the fault in a camera's decoded image, if there is one."""
    if kind is SensorKind.COLOR:
        return _check_color(pixels)
    return _check_depth(pixels) if kind is SensorKind.DEPTH else _check_thermal(pixels)


def _check_depth(pixels: Pixels) -> Finding | None:
    median_m = median_reading(SensorKind.DEPTH, pixels)
    if median_m is None:
        text = "it measures nothing; check that it is uncovered, and its emitter on"
        return Finding(FaultCode.DEPTH_NO_DATA, text)
    low, high = _INDOOR_RANGE_M
    if low < median_m < high:
        return None
    text = f"its median of {median_m:.3g} m is no indoor distance, so it is left out"
    return Finding(
        FaultCode.WRONG_UNIT, f"{text}; give its `metres_per_count` in a --rig file", is_fatal=True
    )


def _check_thermal(pixels: Pixels) -> Finding | None:
    # Only float32 is in degrees Celsius. Integer counts have no unit that could be wrong.
    if pixels.dtype != np.float32:
        return None
    median = median_reading(SensorKind.THERMAL, pixels)
    low, high = _ROOM_RANGE_CELSIUS
    if median is None or low < median < high:
        return None
    text = f"its median of {median:.0f} degrees Celsius is no room's temperature"
    return Finding(FaultCode.WRONG_UNIT, f"{text}; give its `kelvin_per_count` in a --rig file")


def _check_color(rgb: Rgb) -> Finding | None:
    shadows, highlights, white = _exposure(rgb)
    if highlights < _MIN_IMAGE_HIGHLIGHTS:
        state = "too dark"
    elif white > _MAX_IMAGE_WHITE_SHARE:
        state = "washed out"
    elif highlights - shadows < _MIN_CONTRAST:
        state = "blank"
    else:
        return None
    text = f"its image is {state}, so it gives no names and no strangers; check its cap, exposure and light"
    return Finding(FaultCode.BAD_EXPOSURE, text)


def decoded_thumbnail(frame: Frame) -> Pixels:
    """Decode a frame at a small size for `check_image`. A damaged one raises `InvalidInputError`."""
    return thumbnail(frame.pixels(_SAMPLED_PIXELS))
