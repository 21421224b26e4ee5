"""Holds what the user knows of a site: a ROS occupancy map, and zones in which nobody is reported."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy.ndimage import maximum_filter

from whowhere import limits
from whowhere.faults import Fault, FaultCode
from whowhere.geometry import Transform
from whowhere.maps import FloorMap, MapGrid
from whowhere.readings import MAP_FRAME
from whowhere_services.common.map_encoding import decode_map
from whowhere_services.common.pose2d import Flags, Points, Pose2D
from whowhere_services.runtime.yaml_lines import read_model
from whowhere_services.tracker.config import DEFAULT_CONFIG

# A decoded map takes one byte for each cell. A stream keeps its own map after the cache has dropped it.
_CACHED_MAPS = 8
_NOT_LOCALISED = Fault(
    FaultCode.MAP_UNUSED,
    "the map or zones go unused until the robot has a pose in their frame; publish map to odom on tf",
    "tracker",
)
_ZONES_LACK_MAP = Fault(
    FaultCode.MAP_UNUSED,
    "the zones go unused, since the robot names its map and they do not; list them under `maps`",
    "tracker",
)

_Polygons = dict[str, Annotated[list[tuple[float, float]], Field(min_length=3)]]


class _ZonesFile(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    frame: str = MAP_FRAME
    zones: _Polygons = {}
    maps: dict[str, _Polygons] = {}

    @model_validator(mode="after")
    def _has_zones(self) -> "_ZonesFile":
        if not self.model_fields_set & {"zones", "maps"}:
            raise ValueError("it needs `zones` or `maps`")
        return self


class OccupancyMap:
    """Holds the occupied cells of a ROS map, widened by a margin in metres."""

    def __init__(self, grid: MapGrid, margin_m: float = DEFAULT_CONFIG.map_margin_m) -> None:
        cells = math.ceil(margin_m / grid.resolution)
        # The border is free, and stands for everything outside the map.
        occupied = np.pad(grid.is_occupied[::-1], cells + 1)
        self._occupied = maximum_filter(occupied, 2 * cells + 1)
        self._border = (cells + 1) * (1 + 1j)
        self._from_map = Pose2D.from_xy_yaw(*grid.origin).inverse()
        self._resolution = grid.resolution

    def contains(self, positions: Points) -> Flags:
        """Return for each position in the frame `map` whether it lies on an occupied cell."""
        cells = self._from_map.apply(positions) / self._resolution + self._border
        height, width = self._occupied.shape
        rows, columns = cells.imag.clip(0, height - 1), cells.real.clip(0, width - 1)
        return np.asarray(self._occupied[rows.astype(int), columns.astype(int)])


@lru_cache(_CACHED_MAPS)
def shared_occupancy(floor_map: FloorMap, margin_m: float) -> OccupancyMap:
    """Decode a map that a stream has sent. All streams that send the same map share the result."""
    return OccupancyMap(decode_map(floor_map), margin_m)


class Zones:
    """Holds polygons on the floor, in the coordinate frame `frame_id`."""

    def __init__(self, polygons: _Polygons, frame_id: str) -> None:
        self.frame_id = frame_id
        corners = [np.array([complex(*corner) for corner in zone]) for zone in polygons.values()]
        self._edges = [(each, np.roll(each, 1)) for each in corners]

    def contains(self, positions: Points) -> Flags:
        """Return for each position whether it lies in a polygon, by the polygon's winding number."""
        inside = np.zeros(len(positions), bool)
        for starts, ends in self._edges:
            turns = np.angle((ends - positions[:, None]) * (starts - positions[:, None]).conj())
            inside |= np.abs(turns.sum(axis=1)) > math.pi
        return inside


class SiteZones:
    """Reads a file of zones, and chooses those for the map that a robot is on.

    The frame `map` is another place on each floor, so one floor's zones would hide people on the others.
    """

    def __init__(self, path: Path) -> None:
        described = read_model(_ZonesFile, path, keeps_text=True)
        self._plain = Zones(described.zones, described.frame) if described.zones else None
        self._by_map = {
            limits.checked_name(name, "the map's name"): Zones(polygons, MAP_FRAME)
            for name, polygons in described.maps.items()
        }

    def on_map(self, name: str) -> Zones | None:
        """Return the zones for a robot that names this map, or that names none if `name` is empty."""
        is_on_a_floor = name and self._plain and self._plain.frame_id == MAP_FRAME
        return self._by_map.get(name, None if is_on_a_floor else self._plain)

    def lack_map(self, name: str) -> bool:
        """Say whether zones go unused on this map only because their file lists no map."""
        return bool(self._plain and not self._by_map and not self.on_map(name))


@dataclass
class StaticMap:
    """Applies the occupancy map and the zones to positions in the frame to track in.

    In each method, `frame_id` names that frame, and `in_map` is its pose in the frame `map` if the robot is
    localised. A map or zones whose own frame cannot be reached from it apply to no position.
    The fields are replaced when the stream's robot changes floors.
    """

    occupancy: OccupancyMap | None = None
    zones: Zones | None = None
    zones_lack_map: bool = False
    """Whether there are zones that go unused, because their file does not say which map they are on."""

    def faults(self, frame_id: str, in_map: Transform | None) -> tuple[Fault, ...]:
        """Return what keeps the map or the zones, if there are any, from being applied."""
        needed = [MAP_FRAME] if self.occupancy else []
        needed += [self.zones.frame_id] if self.zones else []
        if not all(_pose_in(each, frame_id, in_map) for each in needed):
            return (_NOT_LOCALISED,)
        return (_ZONES_LACK_MAP,) if self.zones_lack_map else ()

    def is_occupied(self, positions: Points, frame_id: str, in_map: Transform | None) -> Flags:
        """Return for each position whether the map has an obstacle there."""
        if self.occupancy and (pose := _pose_in(MAP_FRAME, frame_id, in_map)):
            return self.occupancy.contains(pose.apply(positions))
        return np.zeros(len(positions), bool)

    def is_excluded(self, positions: Points, frame_id: str, in_map: Transform | None) -> Flags:
        """Return for each position whether it lies in a zone."""
        if self.zones and (pose := _pose_in(self.zones.frame_id, frame_id, in_map)):
            return self.zones.contains(pose.apply(positions))
        return np.zeros(len(positions), bool)


def _pose_in(target: str, frame_id: str, in_map: Transform | None) -> Pose2D | None:
    """Return the pose of the frame `frame_id` in the frame `target`, if it is known."""
    if target == frame_id:
        return Pose2D()
    return Pose2D.from_transform(in_map) if in_map and target == MAP_FRAME else None
