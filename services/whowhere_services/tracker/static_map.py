"""What the user knows of a site: a ROS occupancy map, and zones in which nobody is to be reported."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import PIL.Image
from pydantic import BaseModel, ConfigDict, Field
from scipy.ndimage import maximum_filter

from whowhere.errors import InvalidInputError
from whowhere.geometry import Transform
from whowhere.readings import MAP_FRAME
from whowhere_services.common.pose2d import Flags, Points, Pose2D
from whowhere_services.runtime.yaml_files import read_mapping, validated

# How far from an occupied cell a return still counts as part of it, in metres: localisation is not exact.
_MARGIN = 0.1


class _MapFile(BaseModel):
    """As ROS's map_server reads it."""

    model_config = ConfigDict(allow_inf_nan=False)

    image: Path
    resolution: float = Field(ge=0.001)
    origin: tuple[float, float, float]
    negate: bool = False
    occupied_thresh: float = Field(0.65, ge=0, le=1)
    mode: Literal["trinary", "scale", "raw"] = "trinary"


class _ZonesFile(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    frame: str = MAP_FRAME
    zones: dict[str | int, Annotated[list[tuple[float, float]], Field(min_length=3)]]


class OccupancyMap:
    def __init__(self, path: Path) -> None:
        described = validated(_MapFile, read_mapping(path), str(path))
        try:
            with PIL.Image.open(path.parent / described.image) as image:
                shades = np.asarray(image.convert("RGB")).mean(axis=2, dtype=np.float32)[::-1]
        except (OSError, ValueError, PIL.Image.DecompressionBombError) as error:
            raise InvalidInputError(f"{path}: its image cannot be read: {error}") from None
        if described.mode == "raw":
            occupancy = np.where(shades <= 100, shades / 100, 0)
        else:
            occupancy = shades / 255 if described.negate else 1 - shades / 255
        cells = math.ceil(_MARGIN / described.resolution)
        # The border is free, and stands for everything outside the map.
        occupied = np.pad(occupancy > described.occupied_thresh, cells + 1)
        self._occupied = maximum_filter(occupied, 2 * cells + 1)
        self._border = (cells + 1) * (1 + 1j)
        self._from_map = Pose2D.from_xy_yaw(*described.origin).inverse()
        self._resolution = described.resolution

    def holds(self, places: Points) -> Flags:
        cells = self._from_map.apply(places) / self._resolution + self._border
        height, width = self._occupied.shape
        rows, columns = cells.imag.clip(0, height - 1), cells.real.clip(0, width - 1)
        return np.asarray(self._occupied[rows.astype(int), columns.astype(int)])


class Zones:
    def __init__(self, path: Path) -> None:
        described = validated(_ZonesFile, read_mapping(path), str(path))
        self.frame = described.frame
        corners = [np.array([complex(*corner) for corner in zone]) for zone in described.zones.values()]
        self._edges = [(each, np.roll(each, 1)) for each in corners]

    def holds(self, places: Points) -> Flags:
        """A polygon's edges go once round a place inside it."""
        inside = np.zeros(len(places), bool)
        for starts, ends in self._edges:
            turns = np.angle((ends - places[:, None]) * (starts - places[:, None]).conj())
            inside |= np.abs(turns.sum(axis=1)) > math.pi
        return inside


@dataclass(frozen=True)
class StaticMap:
    """Places come in the frame to track in; `in_map` is that frame in the map, if the robot is localised."""

    occupancy: OccupancyMap | None = None
    zones: Zones | None = None

    def is_placed(self, frame: str, in_map: Transform | None) -> bool:
        """Whether all that is known can be used."""
        needed = [MAP_FRAME] if self.occupancy else []
        needed += [self.zones.frame] if self.zones else []
        return all(_pose(each, frame, in_map) for each in needed)

    def mapped(self, places: Points, frame: str, in_map: Transform | None) -> Flags:
        if self.occupancy and (pose := _pose(MAP_FRAME, frame, in_map)):
            return self.occupancy.holds(pose.apply(places))
        return np.zeros(len(places), bool)

    def excluded(self, places: Points, frame: str, in_map: Transform | None) -> Flags:
        if self.zones and (pose := _pose(self.zones.frame, frame, in_map)):
            return self.zones.holds(pose.apply(places))
        return np.zeros(len(places), bool)


def _pose(wanted: str, frame: str, in_map: Transform | None) -> Pose2D | None:
    if wanted == frame:
        return Pose2D()
    return Pose2D.from_transform(in_map) if in_map and wanted == MAP_FRAME else None
