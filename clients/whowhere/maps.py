"""Defines a site's floor maps, and the named areas on them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhere.readings import MAP_FRAME
from whowhere.v1 import maps_pb2, site_pb2

OCCUPIED_SHADE, UNKNOWN_SHADE, FREE_SHADE = 0, 205, 254
"""These are the shades of a map's cells, as ROS's map_saver writes them."""
DEFAULT_LINGER_S = 60.0


class MapGrid(NamedTuple):
    """Holds a map's cells. Both arrays are (rows, columns), and row 0 is the top, at the highest y."""

    is_occupied: NDArray[np.bool_]
    is_free: NDArray[np.bool_]
    resolution: float
    """This is the side of a cell, in metres."""
    origin: tuple[float, float, float]
    """This is the lower left corner's x and y in metres, and its yaw in radians, in the map frame."""


@dataclass(frozen=True)
class FloorMap:
    """Holds the occupancy map of one floor.

    `png` is a greyscale image with one pixel for each cell, and with the row of the highest y first. It is
    empty in a `Layout`. `resolution` is the side of a cell in metres. `origin` is the pose of the image's
    lower left corner in the frame "map": x and y in metres, and the yaw in radians. The service sets the
    rest.
    """

    name: str
    png: bytes = field(repr=False)
    resolution: float
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    width: int = 0
    height: int = 0
    digest: str = ""
    """This changes whenever the cells, the resolution or the origin do."""

    def to_proto(self) -> maps_pb2.FloorMap:
        fields = vars(self).copy()
        x, y, yaw = fields.pop("origin")
        return maps_pb2.FloorMap(origin_x=x, origin_y=y, origin_yaw=yaw, **fields)

    @classmethod
    def from_proto(cls, message: maps_pb2.FloorMap) -> FloorMap:
        origin = message.origin_x, message.origin_y, message.origin_yaw
        size = message.width, message.height
        return cls(message.name, message.png, message.resolution, origin, *size, message.digest)


@dataclass(frozen=True)
class Area:
    """Names a part of the floor, such as a room. No two areas of a site have the same name.

    `corners` are the polygon's x and y in the coordinate frame `frame`: metres, or pixels in the frame
    "image". In the frame "map", the area applies to the robots that are on the map `map`. For a fixed sensor,
    give the frame of its results. With `robot`, the area applies to that robot alone. Somebody who stays for
    `linger_s` seconds is lingering.
    """

    name: str
    corners: tuple[tuple[float, float], ...]
    map: str = ""
    frame: str = MAP_FRAME
    robot: str = ""
    linger_s: float = DEFAULT_LINGER_S

    def to_proto(self) -> maps_pb2.Area:
        corners = [maps_pb2.Corner(x=x, y=y) for x, y in self.corners]
        return maps_pb2.Area(
            name=self.name,
            corners=corners,
            map=self.map,
            frame=self.frame,
            robot=self.robot,
            linger_s=self.linger_s,
        )

    @classmethod
    def from_proto(cls, message: maps_pb2.Area) -> Area:
        corners = tuple((each.x, each.y) for each in message.corners)
        frame, linger_s = message.frame or MAP_FRAME, message.linger_s or DEFAULT_LINGER_S
        return cls(message.name, corners, message.map, frame, message.robot, linger_s)


@dataclass(frozen=True)
class Layout:
    """Lists a site's maps and areas by name. `version` is new after each change to them."""

    version: str = ""
    maps: tuple[FloorMap, ...] = ()
    areas: tuple[Area, ...] = ()

    @classmethod
    def from_proto(cls, message: site_pb2.GetLayoutResponse) -> Layout:
        maps, areas = map(FloorMap.from_proto, message.maps), map(Area.from_proto, message.areas)
        return cls(message.version, tuple(maps), tuple(areas))
