"""Says in a robot's poses which of the site's maps it is on."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar, cast

from whowhere.readings import Pose

Item = TypeVar("Item")


def on_map(items: Iterable[Item], map_name: str | None) -> Iterator[Item]:
    """Yield the items, with `map_name` in each pose. Without a name, they are unchanged."""
    for item in items:
        yield cast("Item", replace(item, map_name=map_name)) if map_name and isinstance(item, Pose) else item
