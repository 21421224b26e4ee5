"""A robot's calls to the identity service: crops, confirmations, and which names still exist."""

import math
import time
from collections.abc import Mapping
from functools import partial

from whowhere.errors import NotFoundError, UnavailableError
from whowhere.images import Image, Pixels
from whowhere.readings import Frame
from whowhere.results import Identification, Mode
from whowhere.v1 import identity_pb2
from whowhere_services.common.checks.images import is_well_exposed, thumbnail
from whowhere_services.common.orientation import QuarterTurns
from whowhere_services.common.person_view import PersonView
from whowhere_services.common.reading_validator import ReadingValidator
from whowhere_services.gateway.backends.channels import Backends
from whowhere_services.gateway.backends.tracker import TrackerSession
from whowhere_services.gateway.identification.resolver import IdentityResolver
from whowhere_services.runtime.decoding import LARGE_PIXELS, in_thread

# A less sure confirmation moves the belief, but must not put somebody else's clothes into the gallery.
_LEARNED_FROM = 0.9
# A forgotten name must be gone from results within 2 s, of which the identity service takes up to one.
NAME_CHECK_PERIOD_S = 0.5


class IdentitySession:
    """Each call holds on to its `IdentityResolver`, since a new tracker may bring another while it waits."""

    def __init__(self, intake: ReadingValidator, backends: Backends, following: TrackerSession) -> None:
        self._intake, self._backends, self._following = intake, backends, following
        self._in_sight: set[int] = set()
        self._asked_at = -math.inf
        self.failure = ""
        """Why the last call came to nothing, if it did."""

    async def look(self, frame: Frame, turns: QuarterTurns, views: Mapping[int, PersonView]) -> None:
        """Weigh the crops of those tracks that are due for one. `views` are in the turned colour frame."""
        naming = self._following.naming
        usable = {number: view for number, view in views.items() if view.is_usable}
        # Out of the camera's sight, a track may have moved to somebody else.
        wanted = {
            number: view
            for number, view in usable.items()
            if number not in self._in_sight or naming.wants_crop(number, frame.stamp_ns)
        }
        self._in_sight = set(usable)
        if not wanted or not self._backends.identity:
            return
        pixels, crops = await in_thread(frame.image.pixel_count(), partial(_crops, frame, turns, wanted))
        # In a bad exposure, nobody looks like their outfits, and staff would be taken for strangers.
        if not self._intake.inspect_pixels(frame, pixels) or not crops:
            return
        if response := await self._ask(naming, [crop for crop, _ in crops.values()]):
            answers = map(Identification.from_proto, response.identifications)
            for (number, (crop, quality)), answer in zip(crops.items(), answers, strict=True):
                clear = crop if usable[number].is_clear else None
                naming.weigh(number, frame.stamp_ns, answer, response.enrolled, quality, clear)

    async def check_names(self) -> None:
        """Follow the gallery's changes to the names, also on tracks that no camera sees.

        This reads the wall clock even in a replay. It changes nothing unless the gallery has changed.
        """
        is_due = self._backends.identity and time.monotonic() - self._asked_at >= NAME_CHECK_PERIOD_S
        if is_due and (self._following.naming.names() or self.failure):
            await self._ask(self._following.naming, [])

    async def confirm(
        self, track: int, name: str, confidence: float, confirmation: identity_pb2.Confirmation
    ) -> int:
        """Returns how many crops were learned."""
        naming = self._following.naming
        if track not in naming:
            raise NotFoundError(f"the stream has no track {track} now")
        crops = naming.crops(track) if confidence >= _LEARNED_FROM else []
        stored = identity_pb2.EnrollResponse()
        if self._backends.identity:
            stored = await self._backends.enroll(name, crops, confirmation)
        if track in naming:
            naming.confirm(track, name, confidence, stored.person)
            if self._backends.identity and not stored.person:
                # From this look on, the gateway can tell if the name is enrolled and then forgotten.
                await self._ask(naming, [])
        return 0 if stored.is_full else len(crops)

    async def _ask(
        self, naming: IdentityResolver, crops: list[Image]
    ) -> identity_pb2.IdentifyResponse | None:
        expected = naming.names()
        asked, self._asked_at = set(naming.gallery.ids.values()), time.monotonic()
        try:
            response = await self._backends.identify(crops, expected, asked, self._intake.mode)
        except UnavailableError as error:
            # A replay that went on without names would not be the same every time.
            if self._intake.mode is Mode.REPLAY:
                raise
            self.failure = str(error)
            return None
        self.failure = ""
        naming.apply(naming.gallery.update(asked, response))
        return response


def _crops(
    frame: Frame, turns: QuarterTurns, views: Mapping[int, PersonView]
) -> tuple[Pixels, dict[int, tuple[Image, float]]]:
    """Return a thumbnail of the frame, and each track's crop with its quality, if it is well exposed."""
    pixels = frame.pixels(LARGE_PIXELS)
    scale, upright = pixels.shape[1] / frame.image.size()[0], turns.pixels(pixels)
    crops = {number: view.crop(upright, scale) for number, view in views.items()}
    return thumbnail(pixels), {
        number: (Image.lossless(crop), views[number].quality(crop))
        for number, crop in crops.items()
        if is_well_exposed(crop)
    }
