"""Puts all robots' people on their floor, so that somebody whom two robots see appears once."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from whowhere.geometry import Transform
from whowhere.maps import Area
from whowhere.readings import IMAGE_FRAME, MAP_FRAME
from whowhere.results import Identity, People, Person
from whowhere_tools.web_view.watching import Heard

# A position is carried forward by its velocity for at most this long, to bring robots' results to one time.
_LONGEST_PREDICTION_S = 0.5


@dataclass(frozen=True)
class MergeConfig:
    """Says how far apart two robots may place one person. The values are reasoned, and not measured."""

    distance_m: float = 0.75
    """This allows each robot 0.25 m of error in its own pose, and 0.1 m in the person's."""
    same_name_m: float = 2.0
    """Two tracks with one name are merged up to this distance. Past it, one name is wrong, and both show."""
    disputed_m: float = 0.4
    """A known person hides a stranger only within this distance, which is too small for two bodies."""
    hysteresis: float = 1.5
    """Tracks that are merged stay so up to this multiple of the distance, so that a mark does not flicker."""


class Floor(NamedTuple):
    """Names a coordinate frame that robots share: a site's map, or else one robot's own frame."""

    map: str = ""
    frame: str = MAP_FRAME
    robot: str = ""

    @classmethod
    def of(cls, result: People) -> "Floor | None":
        """Return a result's floor, or None if it has no positions in metres."""
        if result.map or result.frame == MAP_FRAME:
            return cls(result.map_name)
        return None if result.frame in ("", IMAGE_FRAME) else cls("", result.frame, result.robot)

    @classmethod
    def of_area(cls, area: Area) -> "Floor":
        return cls(area.map) if area.frame == MAP_FRAME else cls("", area.frame, area.robot)

    @classmethod
    def from_key(cls, key: str) -> "Floor":
        return cls(*map(unquote, key.split("/", 2)))

    @property
    def key(self) -> str:
        """This stands for the floor in the page."""
        return "/".join(quote(part, safe="") for part in self)

    @property
    def is_map(self) -> bool:
        return self.frame == MAP_FRAME

    @property
    def title(self) -> str:
        return (
            (self.map or "Unnamed map") if self.is_map else f"{self.robot or 'Any robot'}, frame {self.frame}"
        )

    def shows(self, area: Area) -> bool:
        return Floor.of_area(area) in (self, self._replace(robot=""))


class Placed(NamedTuple):
    """Holds one robot's track, with its present position on the floor in metres."""

    heard: Heard
    person: Person
    x: float
    y: float

    @property
    def key(self) -> tuple[str, int]:
        return self.heard.result.stream_id, self.person.track.number


class FloorView:
    """Makes the states of a floor for one page. It remembers which tracks it merged last time."""

    def __init__(self, config: MergeConfig | None = None) -> None:
        self._config = config or MergeConfig()
        self._merged: set[frozenset[tuple[str, int]]] = set()

    def state(self, floor: Floor, newest: Iterable[Heard]) -> dict[str, object]:
        """Return the robots and the people who are on a floor now."""
        here = [each for each in newest if each.is_fresh and Floor.of(each.result) == floor]
        # A recording's people are not there now, so they are never mixed with those of a live robot.
        here = [each for each in here if not each.is_replay] or here
        groups = self.merged([placed for heard in here for placed in _placed_people(heard)])
        return {
            "key": floor.key,
            "robots": list(map(_robot_fields, here)),
            "people": list(map(_person_fields, groups)),
        }

    def merged(self, tracks: list[Placed]) -> list[list[Placed]]:
        """Group the tracks by person. This is complete-linkage clustering, with the closest pairs first."""
        positions = np.array([complex(each.x, each.y) for each in tracks])
        widest_m = self._config.hysteresis * self._config.same_name_m
        near = np.argwhere(np.triu(np.abs(positions[:, None] - positions) < widest_m, 1)).tolist()
        costs = {(a, b): cost for a, b in near if (cost := self._cost(tracks[a], tracks[b])) < 1}
        groups = [[index] for index in range(len(tracks))]
        for a, b in sorted(costs, key=costs.__getitem__):
            pairs = itertools.product(groups[a], groups[b])
            if all((min(pair), max(pair)) in costs for pair in pairs):
                group = sorted(groups[a] + groups[b])
                for index in group:
                    groups[index] = group
        people = [[tracks[each] for each in group] for index, group in enumerate(groups) if group[0] == index]
        self._merged = {
            frozenset((a.key, b.key)) for group in people for a, b in itertools.combinations(group, 2)
        }
        return people

    def _cost(self, a: Placed, b: Placed) -> float:
        """Return the distance between two tracks, as a share of the most at which they are one person."""
        config, names = self._config, (a.person.name, b.person.name)
        if a.heard is b.heard or (all(names) and names[0] != names[1]):
            return math.inf
        is_disputed = {a.person.identity, b.person.identity} == {Identity.KNOWN, Identity.STRANGER}
        limit_m = (
            config.same_name_m if all(names) else config.disputed_m if is_disputed else config.distance_m
        )
        if frozenset((a.key, b.key)) in self._merged:
            limit_m *= config.hysteresis
        return math.hypot(a.x - b.x, a.y - b.y) / limit_m


def _on_floor(result: People, pose: Transform) -> Transform:
    return result.map @ pose if result.map else pose


def _placed_people(heard: Heard) -> Iterable[Placed]:
    ahead_s = min(heard.age_s, _LONGEST_PREDICTION_S)
    for person in heard.result.people:
        if motion := person.track.motion:
            pose = _on_floor(heard.result, Transform(*motion.position_after(ahead_s)))
            yield Placed(heard, person, pose.x, pose.y)


def _robot_fields(heard: Heard) -> dict[str, object]:
    result = heard.result
    pose = _on_floor(result, result.base or Transform())
    return {
        "name": result.robot,
        "x": pose.x,
        "y": pose.y,
        "yaw": pose.yaw,
        "is_blind": result.blind,
        "age_s": heard.age_s,
    }


def _person_fields(group: list[Placed]) -> dict[str, object]:
    """Describe a person by the track that says most about them, at the mean of the tracks that see them."""
    order = [Identity.KNOWN, Identity.STRANGER, Identity.UNDECIDED]
    heard, person, _, _ = min(
        group, key=lambda each: (order.index(each.person.identity), not each.person.label)
    )
    seeing = [each for each in group if each.person.track.seen] or group
    return {
        "robot": heard.result.robot,
        "stream_id": heard.result.stream_id,
        "track": person.track.number,
        "identity": person.identity.name.lower(),
        "name": person.name,
        "label": person.label,
        "confidence": person.confidence,
        "seen": seeing[0].person.track.seen,
        "x": sum(each.x for each in seeing) / len(seeing),
        "y": sum(each.y for each in seeing) / len(seeing),
        "areas": sorted({area for each in group for area in each.person.areas}),
        "seen_by": sorted(each.heard.result.robot for each in group),
        "age_s": min(each.heard.age_s for each in group),
    }
