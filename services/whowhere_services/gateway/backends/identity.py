"""One robot's calls to the identity service: to identify crops, confirm, teach and refresh names."""

import logging
import math
import time
from collections.abc import Mapping, Sequence

from whowhere.errors import InvalidInputError, NotFoundError, UnavailableError
from whowhere.images import Image
from whowhere.v1 import identity_pb2
from whowhere_services.common.stream_policy import StreamPolicy
from whowhere_services.gateway.backends.interfaces import IdentityBackend
from whowhere_services.gateway.identification.resolver import IdentityResolver

NAME_REFRESH_PERIOD_S = 0.5
"""A forgotten name must be gone from results within 2 s, of which the identity service takes up to one."""
# A less sure confirmation moves the belief, but must not put somebody else's clothes in the gallery.
_ENROLLING_CONFIDENCE = 0.9

_log = logging.getLogger(__name__)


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
        self._teaching_robot = self._teaching_failure = ""

    def start_teaching(self, robot: str) -> None:
        """From now on, let `teach` store the outfits that this robot's faces teach."""
        self._teaching_robot, self._resolver.teaches = robot, True

    async def teach(self) -> None:
        """Have the gallery learn the clothes of the people whom faces have named since the last call.

        A lesson that fails is dropped. The person's label still carries their name on this stream.
        """
        if self._backend is None:
            return
        for person, crops in self._resolver.take_lessons():
            teaching = identity_pb2.Teaching(person=person, robot=self._teaching_robot)
            request = identity_pb2.EnrollRequest(crops=[crop.message for crop in crops], teaching=teaching)
            try:
                await self._backend.enroll(request)
            except (InvalidInputError, UnavailableError) as error:
                if str(error) != self._teaching_failure:
                    _log.warning("an outfit that a face taught was not stored: %s", error)
                self._teaching_failure = str(error)

    async def refresh_names(self) -> None:
        """Follow the gallery's renamings and forgettings, also on tracks that no camera sees.

        This reads the wall clock even in a replay, but it changes nothing unless the gallery has changed.
        """
        is_due = self._backend and time.monotonic() - self._last_call_s >= NAME_REFRESH_PERIOD_S
        if is_due and (self._resolver.likely_names() or self._resolver.gallery_names.ids or self.failure):
            await self.identify([])

    async def confirm(
        self,
        whom: int | str,
        name: str,
        confidence: float,
        confirmation: identity_pb2.Confirmation,
        *,
        with_face: bool = False,
    ) -> int:
        """Say who a track is, enrol its clear crops if that is sure, and return how many were enrolled.

        `whom` is a track's number, or a label. With `with_face`, the faces in those crops are enrolled too.
        """
        resolver, generation = self._resolver, self._resolver.generation
        track = resolver.track_with_label(whom) if isinstance(whom, str) else whom
        if track is None or not resolver.can_confirm(track):
            missing = f"nobody with the label {whom!r}" if isinstance(whom, str) else f"no track {whom}"
            raise NotFoundError(f"the stream has {missing} now, and keeps no crops from before")
        crops = resolver.clear_crops(track) if confidence >= _ENROLLING_CONFIDENCE else []
        stored = identity_pb2.EnrollResponse()
        if self._backend:
            request = identity_pb2.EnrollRequest(
                name=name,
                crops=[crop.body.message for crop in crops],
                heads=[crop.head.message for crop in crops if with_face and crop.head],
                confirmation=confirmation,
            )
            if crops and (before := resolver.learned_as(track)) != resolver.gallery_names.ids.get(name):
                request.confirmation.corrects = before
            stored = await self._backend.enroll(request)
        if resolver.generation == generation and (track in resolver or crops):
            resolver.confirm(track, name, confidence, stored.person)
            if not stored.person:
                # From this call on, the gateway can tell if the name is enrolled and then forgotten.
                await self.identify([])
        return 0 if stored.is_full else len(crops) - len(stored.left_out)

    async def identify(
        self, crops: Sequence[Image], heads: Mapping[int, Image] | None = None
    ) -> identity_pb2.IdentifyResponse | None:
        """Return the answers about crops, or None if the call has failed. It also refreshes the names.

        `heads` has the pictures in which to look for a face, by the places of their crops.
        """
        if self._backend is None:
            return None
        resolver, generation = self._resolver, self._resolver.generation
        expected, person_ids = resolver.likely_names(), set(resolver.gallery_names.ids.values())
        request = identity_pb2.IdentifyRequest(
            crops=[crop.message for crop in crops], expected=expected, people=person_ids, with_signatures=True
        )
        for place, head in (heads or {}).items():
            request.face_crops.append(place)
            request.heads.append(head.message)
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
