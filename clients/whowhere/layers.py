"""Defines the reduced form of a 3D lidar's cloud: a 2D scan for each layer of height."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.geometry import Floats, Transform
from whowhere.v1 import sensors_pb2

RANGE_UNIT_M = 0.001
TIME_UNIT_S = 0.002
MAX_RANGE_M = 30.0
"""A return that is further from the lidar than this, along the floor, is left out."""


@dataclass(frozen=True, eq=False)
class Layers:
    """Holds the nearest return of a cloud for each beam of a `Scan`, in each layer of height above the floor.

    Such a scan is measured in the lidar's level frame, which has the lidar's origin and the base frame's
    axes. So it does not matter how the lidar is tilted. `CloudReducer` makes these scans.
    """

    ranges: NDArray[np.uint16] = field(repr=False)
    """These are (layers, beams) horizontal distances in millimetres, lowest layer first. 0 is no return."""
    times: NDArray[np.int8] | None = field(repr=False)
    """These are (layers, beams) times after the scan's stamp in units of 2 ms, if the lidar gives them."""
    view: NDArray[np.float16] = field(repr=False)
    """These are (2, beams) radians: the lowest and the highest elevation that the lidar sees at each beam."""
    bottom_m: float
    """The lowest layer starts this high above the floor."""
    thickness_m: float
    lidar_height_m: float
    """The lidar is this high above the floor."""
    level: Transform
    """This is the level frame in the lidar's own frame."""
    base_frame: str
    """This names the robot's base frame. Without odometry, people are tracked in it."""

    @property
    def heights(self) -> Floats:
        """These are the (layers,) heights of the layers' middles above the floor, in metres."""
        return self.bottom_m + self.thickness_m * (np.arange(len(self.ranges), dtype=np.float64) + 0.5)

    def nearest(self, low_m: float = -math.inf, high_m: float = math.inf) -> NDArray[np.float32]:
        """Return each beam's nearest return between two heights, as (beams,) metres. None gives infinity."""
        chosen = self.ranges[(self.heights >= low_m) & (self.heights <= high_m)]
        # Subtracting 1 turns 0, which is no return, into the largest value.
        least = (chosen - np.uint16(1)).min(axis=0, initial=0xFFFF) + np.uint16(1)
        # A lidar with fewer bearings than the scan leaves single beams empty, which is no gap in a surface.
        before, after = np.roll(least, 1), np.roll(least, -1)
        least = np.where((least == 0) & (before > 0) & (after > 0), np.maximum(before, after), least)
        return np.where(least > 0, least * RANGE_UNIT_M, np.inf).astype(np.float32)

    def to_proto(self) -> sensors_pb2.Layers:
        return sensors_pb2.Layers(
            ranges=np.asarray(self.ranges, "<u2").tobytes(),
            times=b"" if self.times is None else np.asarray(self.times, "i1").tobytes(),
            view=np.asarray(self.view, "<f2").tobytes(),
            bottom=self.bottom_m,
            thickness=self.thickness_m,
            lidar_height=self.lidar_height_m,
            level=self.level.to_proto(),
            base_frame=self.base_frame,
        )

    @classmethod
    def from_proto(cls, message: sensors_pb2.Layers, beams: int) -> Layers:
        ranges, times, view_bytes = message.ranges, message.times, message.view
        count, spare = divmod(len(ranges), 2 * beams)
        limits.at_most(limits.LAYER_RANGES, count * beams, "ranges in a scan's layers")
        if spare or not count or len(times) not in (0, count * beams) or len(view_bytes) != 4 * beams:
            raise InvalidInputError(f"the layers' ranges, times and view do not fit the scan's {beams} beams")
        view = np.frombuffer(view_bytes, "<f2").reshape(2, beams)
        if not (np.isfinite(view).all() and (np.abs(view) <= math.pi / 2).all()):
            raise InvalidInputError("the layers' view must be elevations in radians")
        bottom, thickness, height = message.bottom, message.thickness, message.lidar_height
        if not (0.01 <= thickness <= 1 and abs(bottom) < 100 and abs(height) < 100):
            raise InvalidInputError("the layers' heights must be in metres, with a thickness from 0.01 to 1")
        return cls(
            np.frombuffer(ranges, "<u2").reshape(count, beams),
            np.frombuffer(times, "i1").reshape(count, beams) if times else None,
            view,
            bottom,
            thickness,
            height,
            Transform.from_field(message, "level", "the level frame") or Transform(),
            limits.checked_name(message.base_frame or "base_link", "the base frame's name"),
        )


def least_in_cells(cells: NDArray[np.intp], values: NDArray[Any], count: int) -> NDArray[Any]:
    """Return the least of the integer `values` in each of `count` cells. An empty one has the maximum.

    This does what `np.minimum.at` does, which is very slow before NumPy 1.25. Each pass writes every value
    that is still less than its cell's. Passes alternate in direction, so that sorted values need few.
    """
    least = np.full(count, np.iinfo(values.dtype).max, values.dtype)
    while len(cells):
        least[cells] = values
        lesser = np.flatnonzero(values < least[cells])[::-1]
        cells, values = cells[lesser], values[lesser]
    return least


def nearest_returns(
    shape: tuple[int, int], cells: NDArray[np.intp], metres: NDArray[Any], times: NDArray[Any] | None = None
) -> tuple[NDArray[np.uint16], NDArray[np.int8] | None]:
    """Return `Layers.ranges` and `Layers.times` of this shape, from each point's flat index, range and time.

    `times` are integers in units of `TIME_UNIT_S`.
    """
    # The time rides in the lowest byte, so that the nearest return of a cell brings its own time along.
    keys = (metres * (1 / RANGE_UNIT_M) + 0.5).astype(np.int32) << 8
    if times is not None:
        keys |= times & 0xFF
    least = least_in_cells(cells, keys, shape[0] * shape[1]).reshape(shape)
    least[least == np.iinfo(np.int32).max] = 0
    return (least >> 8).astype(np.uint16), None if times is None else least.astype(np.int8)
