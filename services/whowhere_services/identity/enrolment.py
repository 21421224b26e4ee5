"""Carries out Enroll calls.

The slow parts, which describe the crops and learn outfits, run on threads of their own and hold no lock. So
other calls go on meanwhile.
"""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sa

from whowhere import limits
from whowhere.errors import NotFoundError
from whowhere.images import decoded_rgb
from whowhere.v1 import identity_pb2
from whowhere_services.identity.recognition import Outfit, Recogniser, Vectors
from whowhere_services.identity.recognition.recogniser import TooManyOutfitsError
from whowhere_services.identity.storage import audit, outfit_rows
from whowhere_services.identity.storage.async_database import AsyncDatabase
from whowhere_services.identity.storage.people import find, find_or_add, normalised_name, require_id
from whowhere_services.runtime.audit import caller_name


def _count_views(outfits: Iterable[Outfit]) -> int:
    return sum(len(outfit.views) for outfit in outfits)


class Enrolment:
    """Carries out one Enroll call, which reads a person's outfits, learns, and stores the result.

    The call comes from a user, or from a gateway that relays the confirmation of a track's name.
    """

    _threads = ThreadPoolExecutor(2)

    def __init__(self, recogniser: Recogniser, request: identity_pb2.EnrollRequest) -> None:
        self._recogniser, self._request = recogniser, request
        relayed_for = request.confirmation.caller
        self._caller = caller_name(relayed_for and limits.checked_name(relayed_for, "the caller's name"))
        self._action: audit.Action = "enroll"
        self._detail = f"crops: {len(request.crops)}"
        if request.HasField("confirmation"):
            robot = limits.checked_name(request.confirmation.robot, "the robot's name")
            self._action, self._detail = "confirm", f"{self._detail}, robot: {robot}"

    async def run(self, database: AsyncDatabase) -> identity_pb2.EnrollResponse:
        person, stored_outfits = await database.read(self._read_person)
        is_full = False
        if self._action == "enroll" or self._request.crops:
            try:
                views, learned = await asyncio.wrap_future(self._threads.submit(self._learn, stored_outfits))
                return await database.write(self._store, person, stored_outfits, views, learned)
            except TooManyOutfitsError:
                # A confirmation must not fail, since the gateway still has to name its track. `is_full`
                # tells the gateway that nothing was learned.
                if self._action == "enroll":
                    raise
                is_full = True
        await database.write(audit.record, self._caller, self._action, person, self._detail)
        return identity_pb2.EnrollResponse(
            views=_count_views(stored_outfits.values()), person=person or 0, is_full=is_full
        )

    def _read_person(self, connection: sa.Connection) -> tuple[int | None, outfit_rows.OutfitsById]:
        person = (require_id if self._request.known_only else find)(connection, self._request.name)
        if person is None:
            # This refuses a bad new name now, before the slow work.
            normalised_name(self._request.name)
        return person, outfit_rows.load_for_person(connection, person)

    def _learn(self, stored_outfits: outfit_rows.OutfitsById) -> tuple[Vectors, list[Outfit]]:
        views = self._recogniser.describe(decoded_rgb(self._request.crops, "crop"))
        return views, self._recogniser.learn(views, list(stored_outfits.values()))

    def _store(
        self,
        connection: sa.Connection,
        person_before: int | None,
        outfits_before: outfit_rows.OutfitsById,
        views: Vectors,
        learned: list[Outfit],
    ) -> identity_pb2.EnrollResponse:
        """Store the learned outfits, under the writers' lock, after checking what changed since the read."""
        if person_before not in (None, find(connection, self._request.name)):
            raise NotFoundError("the person was forgotten, renamed or merged during the call")
        person = find_or_add(connection, self._request.name)
        stored_outfits = outfit_rows.load_for_person(connection, person, outfits_before)
        if stored_outfits != outfits_before:
            # Another call changed the outfits meanwhile. Learning again keeps the views of both calls.
            learned = self._recogniser.learn(views, list(stored_outfits.values()))
        outfit_rows.replace(connection, person, stored_outfits, learned)
        audit.record(connection, self._caller, self._action, person, self._detail)
        return identity_pb2.EnrollResponse(views=_count_views(learned), person=person)
