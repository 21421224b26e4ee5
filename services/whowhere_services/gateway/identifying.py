"""A robot's calls to the identity service: crops, confirmations, and which names still exist."""

import asyncio
from collections.abc import Mapping

from whowhere.errors import NotFoundError, UnavailableError
from whowhere.images import Image
from whowhere.readings import Frame
from whowhere.results import Identification, Mode
from whowhere.v1 import identity_pb2
from whowhere_services.gateway.backends import Backends
from whowhere_services.gateway.following import Following
from whowhere_services.gateway.naming import Naming
from whowhere_services.gateway.views import View

# A less sure confirmation moves the belief, but must not put somebody else's clothes into the gallery.
_LEARNED_FROM = 0.9


class Identifying:
    """Each call holds on to its `Naming`, since a new tracker may bring another while it waits."""

    def __init__(self, mode: Mode, backends: Backends, following: Following) -> None:
        self._mode, self._backends, self._following = mode, backends, following
        self._in_sight: set[int] = set()
        self.failure = ""
        """Why the last call came to nothing, if it did."""

    async def look(self, frame: Frame, views: Mapping[int, View]) -> None:
        """Weigh the crops of those tracks in a colour frame that are due for one."""
        naming = self._following.naming
        usable = {number: view for number, view in views.items() if view.is_usable}
        # Out of the camera's sight, a track may have moved to somebody else.
        wanted = [n for n in usable if n not in self._in_sight or naming.wants_crop(n, frame.stamp_ns)]
        self._in_sight = set(usable)
        if not wanted or not self._backends.identity:
            return
        crops = await asyncio.to_thread(_crops, frame, [usable[number] for number in wanted])
        if found := await self._ask(naming, [crop for crop, _ in crops]):
            answers, enrolled = found
            for number, (crop, quality), answer in zip(wanted, crops, answers, strict=True):
                clear = crop if usable[number].is_clear else None
                naming.weigh(number, frame.stamp_ns, answer, enrolled, quality, clear)

    async def check_names(self) -> None:
        """Drop names that have left the gallery, also from tracks that no camera sees."""
        if self._backends.identity and (self._following.naming.names() or self.failure):
            await self._ask(self._following.naming, [])

    async def confirm(
        self, track: int, name: str, confidence: float, confirmation: identity_pb2.Confirmation
    ) -> int:
        """Returns how many crops were learned."""
        naming = self._following.naming
        if track not in naming:
            raise NotFoundError(f"the stream has no track {track} now")
        crops = naming.crops(track) if confidence >= _LEARNED_FROM else []
        views = await self._backends.enroll(name, crops, confirmation) if self._backends.identity else 0
        if track in naming:
            naming.confirm(track, name, confidence, is_enrolled=views > 0)
        return len(crops)

    async def _ask(self, naming: Naming, crops: list[Image]) -> tuple[list[Identification], int] | None:
        try:
            answers, missing, enrolled = await self._backends.identify(crops, naming.names(), self._mode)
        except UnavailableError as error:
            # A replay that went on without names would not be the same every time.
            if self._mode is Mode.REPLAY:
                raise
            self.failure = str(error)
            return None
        self.failure = ""
        naming.forget(missing)
        return answers, enrolled


def _crops(frame: Frame, views: list[View]) -> list[tuple[Image, float]]:
    """Each with its quality."""
    pixels = frame.pixels()
    crops = [view.crop(pixels) for view in views]
    return [(Image.lossless(crop), view.quality(crop)) for view, crop in zip(views, crops, strict=True)]
