"""The site's client sets maps and areas, and searches the past. The identity service answers it."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from whowhere.maps import Area, FloorMap, Layout
from whowhere.results.history import EventFilter, EventPage, RobotStatus, Visit, joined_visits
from whowhere.results.sightings import Event
from whowhere.transport import Client
from whowhere.v1 import site_pb2, site_pb2_grpc

# This is the most events that the service returns in one call.
_MAX_PAGE_SIZE = 1000
_EVERY_EVENT = EventFilter()


class SiteClient(Client):
    """Calls `Site`, at the identity service's address. Times are nanoseconds since 1970 UTC."""

    service = "identity"

    @cached_property
    def _stub(self) -> site_pb2_grpc.SiteStub:
        return site_pb2_grpc.SiteStub(self._channel)

    def layout(self) -> Layout:
        """Return the areas, and the maps without their cells."""
        with self._calling():
            return Layout.from_proto(self._stub.GetLayout(site_pb2.GetLayoutRequest(), self._timeout_s))

    def map(self, name: str) -> FloorMap:
        """Return one map with its cells, or raise `NotFoundError`."""
        with self._calling():
            return FloorMap.from_proto(
                self._stub.GetMap(site_pb2.GetMapRequest(name=name), self._timeout_s).map
            )

    def set_map(self, floor_map: FloorMap) -> None:
        """Add a map, or replace the one of its name."""
        with self._calling():
            self._stub.SetMap(site_pb2.SetMapRequest(map=floor_map.to_proto()), self._timeout_s)

    def remove_map(self, name: str) -> None:
        """Remove a map. Its areas must be removed first."""
        with self._calling():
            self._stub.RemoveMap(site_pb2.RemoveMapRequest(name=name), self._timeout_s)

    def set_areas(
        self, areas: Iterable[Area] = (), *, remove: Iterable[str] = (), remove_others: bool = False
    ) -> list[str]:
        """Add or replace `areas`, and remove those named in `remove`. Return the names that were removed.

        With `remove_others`, the site is left with `areas` alone. If one area is refused, nothing changes.
        """
        request = site_pb2.SetAreasRequest(
            areas=[each.to_proto() for each in areas],
            remove=[remove] if isinstance(remove, str) else remove,
            remove_others=remove_others,
        )
        with self._calling():
            return list(self._stub.SetAreas(request, self._timeout_s).removed)

    def events_page(
        self,
        chosen: EventFilter = _EVERY_EVENT,
        token: str = "",
        size: int = 100,
        *,
        oldest_first: bool = False,
    ) -> EventPage:
        """Return one page of the chosen events, newest first. `token` is the last page's `next_token`."""
        request, events = chosen.to_request(), list[Event]()
        request.oldest_first = oldest_first
        # A call searches only so far, so it may take several to fill a page.
        while True:
            request.page_token, request.page_size = token, size - len(events)
            with self._calling():
                response = self._stub.ListEvents(request, self._timeout_s)
            events += map(Event.from_proto, response.events)
            token = response.next_page_token
            if not token or len(events) >= size:
                return EventPage(tuple(events), token)

    def events(self, chosen: EventFilter = _EVERY_EVENT, *, oldest_first: bool = False) -> Iterator[Event]:
        """Yield all of the chosen events, newest first."""
        page = self.events_page(chosen, oldest_first=oldest_first)
        yield from page.events
        while page.next_token:
            page = self.events_page(chosen, page.next_token, _MAX_PAGE_SIZE, oldest_first=oldest_first)
            yield from page.events

    def visits(self, name: str, since_unix_ns: int = 0, until_unix_ns: int = 0) -> list[Visit]:
        """Return where a person was between two times, oldest first. A time of 0 sets no limit."""
        request = site_pb2.ListVisitsRequest(
            name=name, since_unix_ns=since_unix_ns, until_unix_ns=until_unix_ns
        )
        parts: list[Visit] = []
        while True:
            with self._calling():
                response = self._stub.ListVisits(request, self._timeout_s)
            parts += map(Visit.from_proto, response.visits)
            if not response.next_unix_ns:
                return joined_visits(parts)
            request.since_unix_ns = response.next_unix_ns

    def robots(self) -> list[RobotStatus]:
        """Return every robot that streams live or has done so, including those that are offline."""
        with self._calling():
            response = self._stub.ListRobots(site_pb2.ListRobotsRequest(), self._timeout_s)
        return [RobotStatus.from_proto(each) for each in response.robots]
