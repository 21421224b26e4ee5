"""Stores a site's maps and areas."""

import uuid
from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from whowhere import limits
from whowhere.errors import InvalidInputError, NotFoundError
from whowhere.maps import Area, FloorMap
from whowhere.v1 import maps_pb2, site_pb2
from whowhere_services.common.areas import MAX_AREAS
from whowhere_services.identity.storage import audit
from whowhere_services.identity.storage.schema import areas, maps, state

_MAX_MAPS = 64


def _stored_areas(connection: sa.Connection) -> dict[str, Area]:
    rows = connection.execute(areas.select())
    return {row.name: replace(Area(*row), corners=tuple(map(tuple, row.corners))) for row in rows}


def _map_names(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(maps.c.name)))


def _no_map(name: str) -> str:
    return f"the site has no map called {name!r}"


def _note_change(connection: sa.Connection, caller: str, action: audit.Action, detail: str) -> None:
    # A counter could come round again after a backup is restored, and a gateway would then miss a change.
    connection.execute(state.update().values(layout_version=uuid.uuid4().hex))
    audit.record(connection, caller, action, None, detail)


def read(connection: sa.Connection, known_version: str) -> site_pb2.GetLayoutResponse:
    """Return the areas and the maps without their cells, or only the version if the caller has that one."""
    version = connection.execute(sa.select(state.c.layout_version)).scalar_one()
    if version == known_version:
        return site_pb2.GetLayoutResponse(version=version)
    rows = connection.execute(sa.select(*(column for column in maps.c if column is not maps.c.png)))
    return site_pb2.GetLayoutResponse(
        version=version,
        maps=[maps_pb2.FloorMap(**row._asdict()) for row in sorted(rows, key=lambda row: row.name)],
        areas=[area.to_proto() for _, area in sorted(_stored_areas(connection).items())],
    )


def read_map(connection: sa.Connection, name: str) -> maps_pb2.FloorMap:
    if (row := connection.execute(maps.select().where(maps.c.name == name)).first()) is None:
        raise NotFoundError(_no_map(name))
    return maps_pb2.FloorMap(**row._asdict())


def set_map(connection: sa.Connection, caller: str, floor_map: FloorMap) -> None:
    """Store a map that has been checked, in place of any that has its name."""
    limits.at_most(_MAX_MAPS, len(_map_names(connection) | {floor_map.name}), "maps in a site")
    message = floor_map.to_proto()
    connection.execute(maps.delete().where(maps.c.name == floor_map.name))
    connection.execute(maps.insert(), {column.name: getattr(message, column.name) for column in maps.c})
    _note_change(connection, caller, "set_map", floor_map.name)


def remove_map(connection: sa.Connection, caller: str, name: str) -> None:
    if area := connection.scalar(sa.select(areas.c.name).where(areas.c.map == name).limit(1)):
        raise InvalidInputError(f"the area {area!r} lies on this map; remove the map's areas first")
    if not connection.execute(maps.delete().where(maps.c.name == name)).rowcount:
        raise NotFoundError(_no_map(name))
    _note_change(connection, caller, "remove_map", name)


def set_areas(
    connection: sa.Connection, caller: str, given: Sequence[Area], remove: set[str], remove_others: bool
) -> list[str]:
    """Store areas that have been checked, and return the names of those that were removed."""
    stored, map_names = _stored_areas(connection), _map_names(connection)
    for area in given:
        if area.map and area.map not in map_names:
            raise InvalidInputError(f"the area {area.name!r}: {_no_map(area.map)}; add the map first")
    others = stored.keys() - {area.name for area in given}
    removed = sorted(others if remove_others else others & remove)
    limits.at_most(MAX_AREAS, len(others) - len(removed) + len(given), "areas in a site")
    changed = [area for area in given if area != stored.get(area.name)]
    connection.execute(areas.delete().where(areas.c.name.in_([*removed, *(area.name for area in changed)])))
    if changed:
        connection.execute(areas.insert(), [vars(area) for area in changed])
    for name in removed:
        _note_change(connection, caller, "remove_area", name)
    for area in changed:
        _note_change(connection, caller, "set_area", area.name)
    return removed
