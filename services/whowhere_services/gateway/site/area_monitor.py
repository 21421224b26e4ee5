"""Decides which areas each track is in, with hysteresis, so that somebody on a border does not flicker."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from whowhere.maps import Area


@dataclass(frozen=True)
class AreaConfig:
    """Holds the values that decide when a track enters or exits an area. None of them was fitted to data."""

    enter_after_s: float = 0.2
    """A track enters once it has been inside for this long. It is two scans at 10 Hz, so one bad position
    does nothing. A walker covers about 0.3 m in it, and can cross a narrower area unnoticed."""
    exit_margin_m: float = 0.3
    """A track exits only if it is further outside than this. It is about half of a stride, by which the
    position of somebody who shifts their feet moves. With less, they flicker on a border."""
    exit_after_s: float = 0.5
    """A track exits once it has been beyond the margin for this long. This rides out a short jump of the
    track or of the robot's localisation, and makes each visit this much longer."""
    person_height_m: float = 1.7
    """In the frame "image", a box is taken to be this tall, to turn the margin into pixels."""


class Position(NamedTuple):
    """Says where a track was seen, in the frame of some polygons."""

    x: float
    y: float
    units_per_metre: float = 1.0


class Polygons:
    """Holds areas that share a coordinate frame, in a form that is quick to test."""

    def __init__(self, areas: Iterable[Area]) -> None:
        corners = {area.name: np.array(area.corners) for area in areas}
        self.names = list(corners)
        # These are the bounding boxes, as (areas, 2) arrays of x and y.
        self._lows = np.array([each.min(axis=0) for each in corners.values()]).reshape(-1, 2)
        self._highs = np.array([each.max(axis=0) for each in corners.values()]).reshape(-1, 2)
        # OpenCV takes float32, which is too coarse far from the origin, so each polygon gets its own.
        self._outlines = [
            ((each - low).astype(np.float32), *low.tolist())
            for each, low in zip(corners.values(), self._lows, strict=True)
        ]

    def near(self, positions: Sequence[Position], margin_m: float) -> Iterable[tuple[int, str, float]]:
        """Yield each pair of a position and an area that it is in, or is outside by at most `margin_m`.

        A pair is the position's index, the area's name, and the distance to its border in metres, which is
        negative outside.
        """
        table = np.array(positions).reshape(-1, 1, 3)
        points, margins = table[..., :2], table[..., 2:] * margin_m
        is_in_box = ((points + margins >= self._lows) & (points - margins <= self._highs)).all(axis=2)
        for index, area in np.argwhere(is_in_box).tolist():
            (x, y, units_per_metre), (outline, x0, y0) = positions[index], self._outlines[area]
            depth_m = cv2.pointPolygonTest(outline, (x - x0, y - y0), True) / units_per_metre
            if depth_m >= -margin_m:
                yield index, self.names[area], depth_m


@dataclass
class _TrackAreas:
    inside: set[str]
    crossed_ns: dict[str, int] = field(default_factory=dict)
    """For each area that the track seems to be entering or exiting, this is the stamp since which it has."""


class AreaMonitor:
    """Keeps the areas of one stream's tracks."""

    def __init__(self, config: AreaConfig) -> None:
        self._config = config
        self._tracks: dict[int, _TrackAreas] = {}

    def keep_only(self, tracks: Iterable[int]) -> None:
        """Forget every track but these."""
        self._tracks = {number: self._tracks[number] for number in tracks if number in self._tracks}

    def keep_only_areas(self, names: set[str]) -> None:
        """Take every track out of the areas that no longer apply."""
        for track in self._tracks.values():
            track.inside &= names

    def update(self, stamp_ns: int, seen: Mapping[int, Mapping[str, float]]) -> None:
        """Take in the tracks that were seen. Each has its depth in metres in every area that it is near."""
        for number, depths_m in seen.items():
            within = {name for name, depth_m in depths_m.items() if depth_m >= 0}
            # A new track has been confirmed over several readings already, so it need not wait.
            track = self._tracks.setdefault(number, _TrackAreas(within))
            crossing = (within - track.inside) | (track.inside - depths_m.keys())
            track.crossed_ns = {name: track.crossed_ns.get(name, stamp_ns) for name in crossing}
            for name in crossing:
                wait_s = self._config.exit_after_s if name in track.inside else self._config.enter_after_s
                if stamp_ns - track.crossed_ns[name] >= wait_s * 1e9:
                    track.inside ^= {name}
                    del track.crossed_ns[name]

    def areas_of(self, number: int) -> tuple[str, ...]:
        """Return the sorted names of the areas that a track is in."""
        return tuple(sorted(self._tracks[number].inside)) if number in self._tracks else ()
