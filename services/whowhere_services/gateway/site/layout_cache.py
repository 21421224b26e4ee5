"""Keeps a copy of the site's maps and areas, which the identity service stores."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from whowhere.errors import UnavailableError
from whowhere.maps import Area
from whowhere.v1 import maps_pb2, site_pb2, site_pb2_grpc
from whowhere_services.gateway.backends.channels import GrpcBackend

_REFRESH_PERIOD_S = 1.0
_TIMEOUT_S = 5.0


@dataclass(frozen=True, eq=False)
class SiteLayout:
    """Holds one version of the site's maps, with their cells, and of its areas. Both are keyed by name."""

    version: str = ""
    """This is empty if the identity service has never answered."""
    maps: Mapping[str, maps_pb2.FloorMap] = field(default_factory=dict)
    areas: Mapping[str, Area] = field(default_factory=dict)


class LayoutCache(GrpcBackend):
    """Follows changes to the layout. While the identity service is away, `current` stays as it was."""

    name = "identity"
    current = SiteLayout()

    async def refresh(self) -> None:
        """Bring `current` up to date, if the identity service answers. Only maps that changed are fetched."""
        stub, known = site_pb2_grpc.SiteStub(self._channel), self.current
        with suppress(UnavailableError):
            request = site_pb2.GetLayoutRequest(known_version=known.version)
            listed = await self._response_to(stub.GetLayout(request, timeout=_TIMEOUT_S))
            if listed.version == known.version:
                return
            maps = {}
            for each in listed.maps:
                if (held := known.maps.get(each.name)) is None or held.digest != each.digest:
                    call = stub.GetMap(site_pb2.GetMapRequest(name=each.name), timeout=_TIMEOUT_S)
                    held = (await self._response_to(call)).map
                maps[each.name] = held
            areas = {each.name: Area.from_proto(each) for each in listed.areas}
            self.current = SiteLayout(listed.version, maps, areas)

    async def keep_refreshing(self) -> None:
        """Look for changes once a second, for ever."""
        while True:
            await self.refresh()
            await asyncio.sleep(_REFRESH_PERIOD_S)
