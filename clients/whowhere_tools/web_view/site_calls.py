"""Answers the page's calls about maps, areas and the past. Each blocks, and so runs on a thread."""

import re
from dataclasses import asdict, replace
from typing import Annotated

from pydantic import Field, FiniteFloat

from whowhere import limits
from whowhere.errors import InvalidInputError, NotFoundError, WhowhereError
from whowhere.maps import Area, Layout
from whowhere.readings import IMAGE_FRAME
from whowhere.results.gallery import Profile
from whowhere.results.history import EventFilter
from whowhere.results.sightings import Event, EventKind
from whowhere_tools.web_view.floors import Floor
from whowhere_tools.web_view.monitor import Monitor
from whowhere_tools.web_view.name_search import NameSearch, folded
from whowhere_tools.web_view.services import Services, plain_words

_PAGE_SIZE = 50
# If more names than this match a search, the user is offered the first ones and must type more.
_MOST_CANDIDATES = 12
_LABEL = re.compile(r"(person|stranger) \d+")

Corner = Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)]
"""This is x and y in metres."""
UnixMs = int | None
"""This is a time in milliseconds since 1970 UTC, as JavaScript has it. None sets no limit."""


class SiteCalls:
    """Lists the floors, changes their areas, and searches the history."""

    def __init__(self, services: Services, monitor: Monitor, names: NameSearch) -> None:
        self._services, self._monitor, self._names = services, monitor, names

    def floors(self) -> dict[str, object]:
        """Return the site's maps and the robots' own frames. The latter are given even with an `error`."""
        try:
            layout, error = self._services.site.layout(), ""
        except WhowhereError as failure:
            layout, error = Layout(), plain_words(failure)
        maps = {Floor(each.name): each for each in layout.maps}
        in_use = {floor for heard in self._monitor.newest() if (floor := Floor.of(heard.result))}
        shown = {*maps, *in_use}
        unshown = [area for area in layout.areas if not any(floor.shows(area) for floor in shown)]
        shown |= {Floor.of_area(area) for area in unshown if area.frame != IMAGE_FRAME}
        floors = [
            {
                "key": floor.key,
                "title": floor.title,
                "is_map": floor.is_map,
                "is_in_use": floor in in_use,
                "map": asdict(maps[floor]) | {"png": None} if floor in maps else None,
                "areas": [asdict(area) for area in layout.areas if floor.shows(area)],
            }
            for floor in sorted(shown, key=lambda floor: (not floor.is_map, floor.title))
        ]
        return {"floors": floors, "error": error}

    def map_picture(self, name: str) -> bytes:
        return self._services.site.map(name).png

    def save_area(self, floor: str, name: str, corners: list[Corner], former_name: str | None = None) -> None:
        """Add an area to a floor, or give the area `former_name` this name and these corners."""
        name = limits.checked_name(name, "the area's name")
        areas = {area.name: area for area in self._services.site.layout().areas}
        if name != former_name and name in areas:
            raise InvalidInputError(f"there is already an area named {name}")
        area = areas.get(former_name or "") or Area(name, (), **Floor.from_key(floor)._asdict())
        area = replace(area, name=name, corners=tuple((x, y) for x, y in corners))
        self._services.site.set_areas(
            [area], remove=[former_name] if former_name and former_name != name else []
        )

    def delete_area(self, name: str) -> None:
        self._services.site.set_areas(remove=[name])

    def events(
        self,
        who: str = "",
        kinds: list[str] | None = None,
        robot: str = "",
        area: str = "",
        strangers_only: bool = False,
        since_ms: UnixMs = None,
        until_ms: UnixMs = None,
        token: str = "",
    ) -> dict[str, object]:
        """Return one page of events, newest first. `who` is a label, or a part of a name.

        If several names match, `candidates` lists them and there are no events. Events are read anew each
        time, so that a name that was changed or forgotten leaves the page.
        """
        chosen = EventFilter(
            kinds=[EventKind[kind.upper()] for kind in kinds or ()],
            robot=robot,
            area=area,
            strangers_only=strangers_only,
            since_unix_ns=_unix_ns(since_ms),
            until_unix_ns=_unix_ns(until_ms),
        )
        if _LABEL.fullmatch(label := " ".join(who.lower().split())):
            chosen = replace(chosen, label=label)
        elif who:
            if len(people := self._people_named(who)) > 1:
                return {"events": [], "candidates": [each.name for each in people]}
            chosen = replace(chosen, person=people[0].person)
        page = self._services.site.events_page(chosen, token, _PAGE_SIZE)
        return {"events": list(map(_event_fields, page.events)), "next_token": page.next_token}

    def visits(
        self, who: str, since_ms: UnixMs = None, until_ms: UnixMs = None, token: str = ""
    ) -> dict[str, object]:
        """Return one page of a person's visits, oldest first. `candidates` is as in `events`."""
        if len(people := self._people_named(who)) > 1:
            return {"visits": [], "candidates": [each.name for each in people]}
        name, first = people[0].name, int(token or 0)
        visits = self._services.site.visits(name, _unix_ns(since_ms), _unix_ns(until_ms))
        end = first + _PAGE_SIZE
        return {
            "visits": [asdict(each) | {"name": name} for each in visits[first:end]],
            "next_token": str(end) if end < len(visits) else "",
        }

    def _people_named(self, search: str) -> list[Profile]:
        """Return the person of that name, or else those whose name holds its words. There is at least one."""
        if not (found := self._names.find(search)):
            raise NotFoundError(f"nobody in the gallery has a name like {search}")
        exact = [each for each in found if each.name == search]
        return (exact or [each for each in found if folded(each.name) == folded(search)] or found)[
            :_MOST_CANDIDATES
        ]


def _unix_ns(unix_ms: UnixMs) -> int:
    """Convert a time, and bring one that a user mistyped into the range that the service takes."""
    return 0 if unix_ms is None else min(max(unix_ms * 10**6, 1), 2**63 - 1)


def _event_fields(event: Event) -> dict[str, object]:
    fields = asdict(event)
    return {**fields.pop("sighting"), **fields, "kind": event.kind.name.lower()}
