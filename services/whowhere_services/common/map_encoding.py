"""Converts the cells of an occupancy map to and from the form that is sent and stored."""

import hashlib
import io

import numpy as np
import PIL.Image

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.images import Image
from whowhere.maps import FREE_SHADE, OCCUPIED_SHADE, UNKNOWN_SHADE, FloorMap, MapGrid

MAX_COORDINATE = 1e8
"""No map's origin and no area's corner lies further out. This leaves room for UTM coordinates."""
_MIN_RESOLUTION_M, _MAX_RESOLUTION_M = 0.001, 10
# Every gateway holds every map as a PNG.
_MAX_PNG_BYTES = 4 * 2**20
# These are ROS's usual `occupied_thresh` of 0.65 and `free_thresh` of 0.196, as shades.
_OCCUPIED_UNDER, _FREE_OVER = 90, 205


def decode_map(floor_map: FloorMap) -> MapGrid:
    """Check a map that a caller has sent, and decode its cells."""
    if not _MIN_RESOLUTION_M <= floor_map.resolution <= _MAX_RESOLUTION_M:
        raise InvalidInputError(
            f"a map's resolution must be from {_MIN_RESOLUTION_M} to {_MAX_RESOLUTION_M} m"
        )
    if not all(abs(each) <= MAX_COORDINATE for each in floor_map.origin):
        raise InvalidInputError(f"a map's origin must be finite, and within {MAX_COORDINATE:g} of zero")
    limits.at_most(_MAX_PNG_BYTES, len(floor_map.png), "bytes in a map's PNG")
    shades = Image.from_file_bytes(floor_map.png).pixels()
    if shades.dtype != np.uint8 or shades.ndim != 2:
        raise InvalidInputError("a map's PNG must be greyscale, with 8 bits a pixel")
    return MapGrid(shades < _OCCUPIED_UNDER, shades > _FREE_OVER, floor_map.resolution, floor_map.origin)


def encode_map(name: str, grid: MapGrid) -> FloorMap:
    """Return a map with its cells as a PNG, and with its size and digest."""
    limits.at_most(limits.IMAGE_PIXELS, grid.is_free.size, "cells in a map")
    shades = np.full(grid.is_free.shape, UNKNOWN_SHADE, np.uint8)
    shades[grid.is_free], shades[grid.is_occupied] = FREE_SHADE, OCCUPIED_SHADE
    file = io.BytesIO()
    PIL.Image.fromarray(shades).save(file, "PNG")
    png, (height, width) = file.getvalue(), grid.is_free.shape
    limits.at_most(_MAX_PNG_BYTES, len(png), "bytes in a map's PNG")
    digest = hashlib.sha256(png + repr((grid.resolution, grid.origin)).encode()).hexdigest()
    return FloorMap(name, png, grid.resolution, grid.origin, width, height, digest)
