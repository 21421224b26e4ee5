"""Answers the page's calls about what the robots see now, or saw lately. They run on the server's loop."""

import asyncio

from whowhere import limits
from whowhere.errors import NotFoundError, WhowhereError
from whowhere_tools.web_view.monitor import Monitor
from whowhere_tools.web_view.name_search import NameSearch
from whowhere_tools.web_view.recent_strangers import KEPT_S, Stranger
from whowhere_tools.web_view.services import Services
from whowhere_tools.web_view.watching import STALE_S


class LiveCalls:
    """Names people, and reviews the recent strangers."""

    def __init__(self, services: Services, monitor: Monitor, names: NameSearch) -> None:
        self._services, self._monitor, self._names = services, monitor, names

    async def confirm(
        self, robot: str, stream_id: str, track: int, name: str, label: str = ""
    ) -> dict[str, object]:
        """Give a person a name. Their label is used if they have one, since a track may pass to another."""
        name = limits.checked_name(name, "the person's name")
        answer = await asyncio.to_thread(self._confirm, robot, stream_id, label or track, name)
        self._monitor.strangers.remove_named(stream_id, track, label)
        self._monitor.note_naming(stream_id, name, answer["is_enrolled"] is not False)
        return answer

    async def strangers(self) -> dict[str, object]:
        return {"kept_s": KEPT_S, "strangers": list(map(self._fields, self._monitor.strangers.to_review()))}

    async def stranger_picture(self, id: int) -> bytes:
        for stranger in self._monitor.strangers.to_review():
            if stranger.id == id and stranger.picture:
                return stranger.picture
        raise NotFoundError("there is no picture of that stranger")

    async def dismiss(self, ids: list[int]) -> None:
        self._monitor.strangers.dismiss(ids)

    async def unlist(self, robot: str) -> None:
        self._monitor.unlist(robot)

    def _confirm(self, robot: str, stream_id: str, who: int | str, name: str) -> dict[str, object]:
        learned = self._services.gateway.confirm(robot, stream_id, who, name)
        self._names.invalidate()
        return {"learned": learned, "is_enrolled": bool(learned) or self._is_enrolled(name)}

    def _is_enrolled(self, name: str) -> bool | None:
        """Say whether the gallery has a name. Return None if the page cannot look."""
        try:
            self._services.identity.locate(name)
        except NotFoundError:
            return False
        except WhowhereError:
            return None
        return True

    def _fields(self, stranger: Stranger) -> dict[str, object]:
        unseen_s = self._monitor.strangers.unseen_s(stranger)
        return {
            "id": stranger.id,
            "robot": stranger.robot,
            "stream_id": stranger.stream_id,
            "track": stranger.person.track.number,
            "label": stranger.label,
            "map": stranger.map,
            "areas": stranger.person.areas,
            "gone_s": unseen_s if unseen_s > STALE_S else None,
            "picture_version": stranger.picture_version,
        }
