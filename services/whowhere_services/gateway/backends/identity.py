"""One robot's calls to the identity service: to identify crops, to confirm tracks, and to refresh names."""

import math
import time
from collections.abc import Sequence

from whowhere.errors import NotFoundError, UnavailableError
from whowhere.images import Image
from whowhere.v1 import identity_pb2
from whowhere_services.common.stream_policy import StreamPolicy
from whowhere_services.gateway.backends.interfaces import IdentityBackend
from whowhere_services.gateway.identification.resolver import IdentityResolver

NAME_REFRESH_PERIOD_S = 0.5
"""A forgotten name must be gone from results within 2 s, of which the identity service takes up to one."""
# A less sure confirmation moves the belief, but must not put somebody else's clothes in the gallery.
_ENROLLING_CONFIDENCE = 0.9


class IdentitySession:
    """Asks the identity service about one robot's tracks, and keeps their names up to date.

    If the resolver is reset during a call, the answer is dropped, because its track numbers are out of date.
    """

    def __init__(
        self, backend: IdentityBackend | None, policy: StreamPolicy, resolver: IdentityResolver
    ) -> None:
        self.is_configured = backend is not None
        self.failure = ""
        """The reason why the last call failed. It is empty after a call that succeeded."""
        self._backend, self._policy, self._resolver = backend, policy, resolver
        self._last_call_s = -math.inf

    async def refresh_names(self) -> None:
        """Follow the gallery's renamings and forgettings, also on tracks that no camera sees.

        This reads the wall clock even in a replay, but it changes nothing unless the gallery has changed.
        """
        is_due = self._backend and time.monotonic() - self._last_call_s >= NAME_REFRESH_PERIOD_S
        if is_due and (self._resolver.likely_names() or self.failure):
            await self.identify([])

    async def confirm(
        self, whom: int | str, name: str, confidence: float, confirmation: identity_pb2.Confirmation
    ) -> int:
        """Say who a track is, enrol its clear crops if that is sure, and return how many were enrolled.

        `whom` is a track's number, or a label.
        """
        resolver, generation = self._resolver, self._resolver.generation
        track = resolver.track_with_label(whom) if isinstance(whom, str) else whom
        if track is None or not resolver.can_confirm(track):
            missing = f"nobody with the label {whom!r}" if isinstance(whom, str) else f"no track {whom}"
            raise NotFoundError(f"the stream has {missing} now, and keeps no crops from before")
        crops = resolver.clear_crops(track) if confidence >= _ENROLLING_CONFIDENCE else []
        stored = identity_pb2.EnrollResponse()
        if self._backend:
            messages = [crop.message for crop in crops]
            stored = await self._backend.enroll(
                identity_pb2.EnrollRequest(name=name, crops=messages, confirmation=confirmation)
            )
        if resolver.generation == generation and (track in resolver or crops):
            resolver.confirm(track, name, confidence, stored.person)
            if not stored.person:
                # From this call on, the gateway can tell if the name is enrolled and then forgotten.
                await self.identify([])
        return 0 if stored.is_full else len(crops)

    async def identify(self, crops: Sequence[Image]) -> identity_pb2.IdentifyResponse | None:
        """Return the answers about crops, or None if the call has failed. It also refreshes the names."""
        if self._backend is None:
            return None
        resolver, generation = self._resolver, self._resolver.generation
        expected, person_ids = resolver.likely_names(), set(resolver.gallery_names.ids.values())
        request = identity_pb2.IdentifyRequest(
            crops=[crop.message for crop in crops], expected=expected, people=person_ids, with_signatures=True
        )
        self._last_call_s = time.monotonic()
        try:
            response = await self._backend.identify(request, self._policy.timeout_s)
        except UnavailableError as error:
            if not self._policy.survives_outages:
                raise
            self.failure = str(error)
            return None
        self.failure = ""
        if resolver.generation != generation:
            return None
        resolver.apply_name_changes(resolver.gallery_names.update(person_ids, response))
        return response
