"""Carries out Enroll calls.

The slow parts, which describe the pictures and learn outfits, run on threads of their own and hold no lock.
So other calls go on meanwhile.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa

from whowhere import limits
from whowhere.errors import InvalidInputError, NotFoundError
from whowhere.v1 import identity_pb2
from whowhere_services.identity.enrolled_views import EnrolledViews, describe_pictures
from whowhere_services.identity.recognition import Outfit, Recogniser
from whowhere_services.identity.recognition.recogniser import TooManyOutfitsError
from whowhere_services.identity.storage import audit, outfit_rows, single_outfits
from whowhere_services.identity.storage.async_database import AsyncDatabase
from whowhere_services.identity.storage.corrections import Corrector
from whowhere_services.identity.storage.people import find, find_or_add, normalised_name, require_id
from whowhere_services.identity.storage.schema import outfits
from whowhere_services.runtime.audit import caller_name

_THREADS = ThreadPoolExecutor(2)


def _response(connection: sa.Connection, person: int | None) -> identity_pb2.EnrollResponse:
    """Return a response with the counts of what the gallery now holds of a person."""
    own = single_outfits.summaries(connection, person) if person else []
    return identity_pb2.EnrollResponse(
        person=person or 0,
        views=sum(each.views for each in own),
        face_views=sum(each.views for each in own if each.is_face),
    )


class Enrolment:
    """Carries out one Enroll call, which reads a person's outfits, learns, and stores the result.

    The call comes from a user, or from a gateway that relays the confirmation of a track's name.
    """

    def __init__(self, recogniser: Recogniser, request: identity_pb2.EnrollRequest) -> None:
        self._recogniser, self._request = recogniser, request
        relayed_for = request.confirmation.caller
        self._caller = caller_name(relayed_for and limits.checked_name(relayed_for, "the caller's name"))
        self._is_confirmation = request.HasField("confirmation")
        self._robot = self._is_confirmation and limits.checked_name(
            request.confirmation.robot, "the robot's name"
        )

    async def run(self, database: AsyncDatabase) -> identity_pb2.EnrollResponse:
        request = self._request
        if not (self._is_confirmation or request.crops or request.portraits or request.heads):
            raise InvalidInputError("enrolling needs at least one crop or portrait")
        person, stored_outfits = await database.read(self._read_person)
        views = await asyncio.wrap_future(_THREADS.submit(describe_pictures, self._recogniser, request))
        is_full = False
        if len(views.clothes) or len(views.faces):
            try:
                learned = await asyncio.wrap_future(_THREADS.submit(self._learn, views, stored_outfits))
                return await database.write(self._store, person, stored_outfits, views, learned)
            except TooManyOutfitsError:
                # A confirmation must not fail, since the gateway still has to name its track. `is_full`
                # tells the gateway that nothing was learned.
                if not self._is_confirmation:
                    raise
                is_full = True
        elif not self._is_confirmation:
            raise InvalidInputError("none of the heads shows a clear face")
        response = await database.write(self._record, person, 0)
        response.is_full = is_full
        return response

    def _read_person(self, connection: sa.Connection) -> tuple[int | None, outfit_rows.OutfitsById]:
        person = (require_id if self._request.known_only else find)(connection, self._request.name)
        if person is None:
            # This refuses a bad new name now, before the slow work.
            normalised_name(self._request.name)
        return person, outfit_rows.load_for_person(connection, person)

    def _learn(self, views: EnrolledViews, stored_outfits: outfit_rows.OutfitsById) -> list[Outfit]:
        learned = list(stored_outfits.values())
        if len(views.clothes):
            learned = self._recogniser.learn(views.clothes, learned)
        if len(views.faces):
            learned = self._recogniser.learn_face(views.faces, learned)
        return learned

    def _store(
        self,
        connection: sa.Connection,
        person_before: int | None,
        outfits_before: outfit_rows.OutfitsById,
        views: EnrolledViews,
        learned: list[Outfit],
    ) -> identity_pb2.EnrollResponse:
        """Store the learned outfits, under the writers' lock, after checking what changed since the read."""
        known = find(connection, self._request.name)
        if person_before not in (None, known):
            raise NotFoundError("the person was forgotten, renamed or merged during the call")
        person = known or find_or_add(connection, self._request.name)
        stored_outfits = outfit_rows.load_for_person(connection, person, outfits_before)
        if stored_outfits != outfits_before:
            # Another call changed the outfits meanwhile. Learning again keeps the views of both calls.
            learned = self._learn(views, stored_outfits)
        origin: outfit_rows.Origin = "confirm" if self._is_confirmation else "enroll"
        outfit_rows.replace(connection, person, stored_outfits, learned, origin)
        corrector = Corrector(
            connection, self._recogniser, self._caller, person, origin, self._request.confirmation.corrects
        )
        corrections = corrector.run(views.clothes, views.faces)
        response = self._record(connection, person, len(views.faces), is_new=known is None)
        response.left_out.extend(views.left_out)
        response.corrections.extend(corrections)
        return response

    def _record(
        self, connection: sa.Connection, person: int | None, faces: int, *, is_new: bool = False
    ) -> identity_pb2.EnrollResponse:
        details = (
            self._is_confirmation and is_new and audit.NEW_PERSON,
            f"crops: {len(self._request.crops)}",
            faces and f"faces: {faces}",
            self._robot and f"robot: {self._robot}",
        )
        action: audit.Action = "confirm" if self._is_confirmation else "enroll"
        audit.record(connection, self._caller, action, person, ", ".join(each for each in details if each))
        return _response(connection, person)


class Teaching:
    """Carries out an Enroll call that stores the clothes of somebody whom a gateway knows by their face.

    These outfits are kept apart from those that users gave: views never join one of the other kind.
    """

    def __init__(
        self, recogniser: Recogniser, request: identity_pb2.EnrollRequest, lifetime_s: float
    ) -> None:
        if request.HasField("confirmation") or request.portraits or request.heads or not request.crops:
            raise InvalidInputError("a teaching needs crops, and takes no portraits, heads or confirmation")
        if not request.teaching.person:
            raise InvalidInputError("a teaching needs the person's id")
        self._recogniser, self._request, self._lifetime_s = recogniser, request, lifetime_s
        self._caller, self._robot = (
            caller_name(),
            limits.checked_name(request.teaching.robot, "the robot's name"),
        )

    async def run(self, database: AsyncDatabase) -> identity_pb2.EnrollResponse:
        views = await asyncio.wrap_future(_THREADS.submit(describe_pictures, self._recogniser, self._request))
        return await database.write(self._store, views)

    def _store(self, connection: sa.Connection, views: EnrolledViews) -> identity_pb2.EnrollResponse:
        person = require_id(connection, "", self._request.teaching.person)
        if not any(each.is_face for each in single_outfits.summaries(connection, person)):
            raise NotFoundError("that person has no face enrolled")
        expires_ns = time.time_ns() + int(self._lifetime_s * 10**9)
        taught = outfit_rows.load_for_person(connection, person, taught=True)
        learned = self._recogniser.learn_taught(views.clothes, list(taught.values()))
        outfit_rows.replace(connection, person, taught, learned, "face", expires_ns)
        # An outfit that had these views already is unchanged, but the clothes are still being worn.
        is_worn = outfits.c.id.in_(list(taught)) & outfits.c.id.in_(outfit_rows.holding_any(views.clothes))
        connection.execute(outfits.update().where(is_worn).values(expires_ns=expires_ns))
        corrections = Corrector(connection, self._recogniser, self._caller, person, "face").run(views.clothes)
        detail = f"crops: {len(self._request.crops)}, robot: {self._robot}"
        audit.record(connection, self._caller, "teach", person, detail)
        response = _response(connection, person)
        response.expires_unix_ns = expires_ns
        response.left_out.extend(views.left_out)
        response.corrections.extend(corrections)
        return response
