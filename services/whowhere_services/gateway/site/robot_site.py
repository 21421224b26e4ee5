"""Applies the site's layout to one robot's stream: the map that it is on, and the areas that it can see."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from whowhere.faults import Fault, FaultCode
from whowhere.maps import DEFAULT_LINGER_S
from whowhere.readings import MAP_FRAME
from whowhere.results import People, Track
from whowhere.v1 import maps_pb2
from whowhere_services.common.pose2d import Pose2D
from whowhere_services.common.rig import SensorPose
from whowhere_services.gateway.site.area_monitor import AreaConfig, AreaMonitor, Polygons, Position
from whowhere_services.gateway.site.layout_cache import SiteLayout

_EMPTY_LAYOUT = SiteLayout()
_NO_MAP_NAMED = maps_pb2.FloorMap()
_DEFAULT_CONFIG = AreaConfig()


def _map_name(pose: SensorPose | None) -> str:
    return pose.odometry.pose.map_name if pose and pose.odometry else ""


class RobotSite:
    """Says which map the robot's tracker is to use, and adds the map's name and the areas to each result."""

    def __init__(self, config: AreaConfig = _DEFAULT_CONFIG) -> None:
        self.layout: Callable[[], SiteLayout] = lambda: _EMPTY_LAYOUT
        """This gives the layout to use now."""
        self._config, self._monitor = config, AreaMonitor(config)
        self._stream_id = ""
        self._chosen_for: object = None
        self._polygons: dict[str, Polygons] = {}
        """These are the areas that apply to the robot now, by the name of their frame."""

    def floor_map(self, pose: SensorPose) -> maps_pb2.FloorMap:
        """Return the map for a reading at this pose, as `TrackRequest.floor_map` takes it."""
        if not (name := _map_name(pose)):
            return _NO_MAP_NAMED
        # If the map is not known, none is used. The walls of another floor would hide people.
        return self.layout().maps.get(name) or maps_pb2.FloorMap(name=name)

    def faults(self, pose: SensorPose | None) -> tuple[Fault, ...]:
        """Return what keeps the site's maps and areas from being used for a robot at this pose."""
        name, layout = _map_name(pose), self.layout()
        is_localised = bool(pose and (pose.map or pose.frame_id == MAP_FRAME))
        if name and not layout.version:
            text = (
                f"the map {name!r} goes unused until the identity service answers; run the gateway with one"
            )
        elif name and name not in layout.maps:
            text = f"the site has no map called {name!r}; add it with `whowhere maps add`"
        elif is_localised and layout.maps and not name:
            text = (
                "the robot does not say which of the site's maps it is on; give --map-name, or Pose.map_name"
            )
        elif name and not is_localised:
            text = f"the areas of {name!r} go unused until the robot is localised; publish map to odom on tf"
        else:
            return ()
        return (Fault(FaultCode.MAP_UNUSED, text, "site"),)

    def linger_s(self, area: str) -> float:
        """Return the time after which somebody in an area is lingering."""
        found = self.layout().areas.get(area)
        return found.linger_s if found else DEFAULT_LINGER_S

    def placed(self, result: People, pose: SensorPose | None) -> People:
        """Return a result with the name of its map, and with the areas of each person."""
        if name := _map_name(pose):
            result = replace(result, map_name=name)
        # A blind result says nothing about who has moved.
        if result.blind:
            return result
        self._choose_areas(result)
        if not self._polygons:
            return result
        self._update_monitor(result)
        people = (
            replace(person, areas=areas) if (areas := self._monitor.areas_of(person.track.number)) else person
            for person in result.people
        )
        return replace(result, people=tuple(people))

    def _choose_areas(self, result: People) -> None:
        """Find the areas that apply, unless nothing that decides it has changed."""
        layout, frames = self.layout(), {result.frame, MAP_FRAME} if result.map else {result.frame}
        if (key := (layout, result.map_name, frames)) == self._chosen_for:
            return
        chosen = [
            area
            for area in layout.areas.values()
            if area.frame in frames
            and area.robot in ("", result.robot)
            and (area.frame != MAP_FRAME or area.map == result.map_name)
        ]
        self._chosen_for = key
        self._polygons = {
            frame: Polygons(area for area in chosen if area.frame == frame)
            for frame in {area.frame for area in chosen}
        }
        self._monitor.keep_only_areas({area.name for area in chosen})
        if not chosen:
            self._monitor.keep_only(())

    def _update_monitor(self, result: People) -> None:
        # A new stream id starts the tracks' numbers again.
        is_same_stream, self._stream_id = result.stream_id == self._stream_id, result.stream_id
        self._monitor.keep_only([person.track.number for person in result.people] if is_same_stream else ())
        # A track that is only predicted can drift through a wall, so it keeps the areas that it had.
        tracks = [person.track for person in result.people if person.track.seen]
        seen = {track.number: position for track in tracks if (position := self._position(track))}
        depths_m: dict[int, dict[str, float]] = {number: {} for number in seen}
        numbers = list(seen)
        for frame, polygons in self._polygons.items() if seen else ():
            positions = list(seen.values())
            if frame != result.frame and result.map:
                in_map = Pose2D.from_transform(result.map).apply(
                    np.array([complex(x, y) for x, y, _ in positions])
                )
                positions = [Position(each.real, each.imag) for each in in_map.tolist()]
            for index, name, depth_m in polygons.near(positions, self._config.exit_margin_m):
                depths_m[numbers[index]][name] = depth_m
        self._monitor.update(result.stamp_ns, depths_m)

    def _position(self, track: Track) -> Position | None:
        """Return a track's place on the floor or, in the frame "image", the place of its feet."""
        if track.motion:
            return Position(track.motion.x, track.motion.y)
        if (box := track.box) and box.y1 > box.y0:
            return Position((box.x0 + box.x1) / 2, box.y1, (box.y1 - box.y0) / self._config.person_height_m)
        return None
