"""Implements the RPCs for a site's maps, areas and history, which `site.proto` documents."""

import asyncio
from collections.abc import Sequence

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.maps import Area, FloorMap
from whowhere.v1 import maps_pb2, site_pb2_grpc
from whowhere.v1 import site_pb2 as pb
from whowhere_services.common.areas import MAX_AREAS, checked_area
from whowhere_services.common.map_encoding import decode_map, encode_map
from whowhere_services.identity.storage import history, layout, robots, visits
from whowhere_services.identity.storage.async_database import AsyncDatabase
from whowhere_services.runtime.audit import caller_name


def _map_name(text: str) -> str:
    return limits.checked_name(text, "the map's name")


def _checked_map(message: maps_pb2.FloorMap) -> FloorMap:
    """Check a map, and encode it again, so that nothing but its cells is stored and shown to others."""
    name = _map_name(message.name)
    return encode_map(name, decode_map(FloorMap.from_proto(message)))


def _checked_areas(messages: Sequence[maps_pb2.Area]) -> list[Area]:
    limits.at_most(MAX_AREAS, len(messages), "areas")
    by_name = {}
    for message in messages:
        name = limits.checked_name(message.name, "the area's name")
        if name in by_name:
            raise InvalidInputError(f"the area {name!r} is given twice")
        try:
            by_name[name] = checked_area(Area.from_proto(message))
        except InvalidInputError as error:
            raise type(error)(f"the area {name!r}: {error}") from None
    return list(by_name.values())


class SiteServicer(site_pb2_grpc.SiteServicer):
    """Answers every call from the database, so all replicas give the same answers."""

    def __init__(self, database: AsyncDatabase) -> None:
        self._database = database

    async def GetLayout(self, request: pb.GetLayoutRequest, context: object) -> pb.GetLayoutResponse:
        return await self._database.read(layout.read, request.known_version)

    async def GetMap(self, request: pb.GetMapRequest, context: object) -> pb.GetMapResponse:
        return pb.GetMapResponse(map=await self._database.read(layout.read_map, _map_name(request.name)))

    async def SetMap(self, request: pb.SetMapRequest, context: object) -> pb.SetMapResponse:
        floor_map = await asyncio.to_thread(_checked_map, request.map)
        await self._database.write(layout.set_map, caller_name(), floor_map)
        return pb.SetMapResponse()

    async def RemoveMap(self, request: pb.RemoveMapRequest, context: object) -> pb.RemoveMapResponse:
        await self._database.write(layout.remove_map, caller_name(), _map_name(request.name))
        return pb.RemoveMapResponse()

    async def SetAreas(self, request: pb.SetAreasRequest, context: object) -> pb.SetAreasResponse:
        limits.at_most(MAX_AREAS, len(request.remove), "areas to remove")
        remove = {limits.checked_name(name, "the area's name") for name in request.remove}
        areas = await asyncio.to_thread(_checked_areas, request.areas)
        removed = await self._database.write(
            layout.set_areas, caller_name(), areas, remove, request.remove_others
        )
        return pb.SetAreasResponse(removed=removed)

    async def ListEvents(self, request: pb.ListEventsRequest, context: object) -> pb.ListEventsResponse:
        return await self._database.read(history.page, request)

    async def ListVisits(self, request: pb.ListVisitsRequest, context: object) -> pb.ListVisitsResponse:
        return await self._database.read(visits.visits, request)

    async def ListRobots(self, request: pb.ListRobotsRequest, context: object) -> pb.ListRobotsResponse:
        return pb.ListRobotsResponse(robots=await self._database.read(robots.listed))
