"""Reads a ROS occupancy map: the YAML file and the image that `map_saver` writes."""

import math
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, field_validator

from whowhere.errors import InvalidInputError
from whowhere.maps import MapGrid
from whowhere_services.runtime.yaml_lines import read_model


class _MapFile(BaseModel):
    """Describes a map's YAML file, as ROS's map_server reads it."""

    model_config = ConfigDict(allow_inf_nan=False)

    image: str = Field(min_length=1)
    resolution: float = Field(ge=0.001)
    origin: tuple[float, float, float]
    negate: bool = False
    occupied_thresh: float = Field(0.65, ge=0, le=1)
    free_thresh: float = Field(0.196, ge=0, le=1)
    mode: Literal["trinary", "scale", "raw"] = "trinary"

    @field_validator("origin", mode="before")
    @classmethod
    def _unknown_yaw_is_zero(cls, origin: Any) -> Any:
        # map_saver works the yaw out from a quaternion, and writes "nan" or "-nan" if that was left all zero.
        has_yaw = isinstance(origin, list) and len(origin) == 3
        return [*origin[:2], 0.0] if has_yaw and str(origin[2]).lower().lstrip("+-") == "nan" else origin

    @field_validator("mode", mode="before")
    @classmethod
    def _any_case(cls, mode: Any) -> Any:
        return mode.lower() if isinstance(mode, str) else mode


def read_map(path: Path) -> MapGrid:
    """Read a map from its YAML file. One that cannot be read raises `InvalidInputError`."""
    described = read_model(_MapFile, path)
    try:
        with PIL.Image.open(_image_path(path, described.image)) as image:
            shades, is_opaque = _shades(image)
    except (OSError, ValueError, RuntimeError, PIL.Image.DecompressionBombError) as error:
        raise InvalidInputError(f"{path}: its image cannot be read: {error}") from None
    if described.mode == "raw":
        occupancy = np.where(shades <= 100, shades / 100, math.nan)
    else:
        occupancy = shades / 255 if described.negate else 1 - shades / 255
    if described.mode == "scale":
        occupancy[~is_opaque] = math.nan
    is_occupied = occupancy > described.occupied_thresh
    is_free = ~is_occupied & (occupancy < described.free_thresh)
    return MapGrid(is_occupied, is_free, described.resolution, described.origin)


def _image_path(yaml_path: Path, written: str) -> Path:
    """Return the image that a map names or, if the two files have been moved or renamed, the one beside it.

    map_saver writes the path that it was given, which may be absolute, or relative to where it ran.
    """
    # A Windows path is split at both kinds of slash.
    name = PureWindowsPath(written)
    as_written = yaml_path.parent / Path(written).expanduser()
    places = as_written, yaml_path.parent / name.name, yaml_path.with_suffix(name.suffix)
    return next((place for place in places if place.is_file()), as_written)


def _shades(image: PIL.Image.Image) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return each pixel's brightness from 0 to 255, and whether it is opaque. Both are (rows, columns)."""
    # Pillow would clip 16-bit pixels to 8 bits, where they need to be scaled.
    if image.mode.startswith("I"):
        shades = np.asarray(image).astype(np.float32) / np.float32(257)
        return shades, np.ones(shades.shape, bool)
    pixels = np.asarray(image.convert("RGBA"))
    return pixels[..., :3].mean(axis=2, dtype=np.float32), pixels[..., 3] == 255
