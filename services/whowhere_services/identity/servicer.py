"""Implements the identity service's RPCs, which `identity.proto` documents."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from prometheus_client import Counter

from whowhere import limits
from whowhere.errors import NotFoundError
from whowhere.images import decoded_rgb
from whowhere.results import Identification
from whowhere.results.sightings import EventKind
from whowhere.v1 import identity_pb2 as pb
from whowhere.v1 import identity_pb2_grpc
from whowhere_services.identity.enrolment import Enrolment
from whowhere_services.identity.gallery_cache import GalleryCache
from whowhere_services.identity.recognition import Recogniser
from whowhere_services.identity.storage import audit, gallery, people, sightings
from whowhere_services.identity.storage.async_database import AsyncDatabase
from whowhere_services.runtime.audit import caller_name

_MAX_EXPECTED = 5000
_WATCH_PERIOD_S = 0.05

_EVENTS = Counter("whowhere_stored_events", "Events that this replica stored.", ["kind"])
# The counters start at 0 now, so that Prometheus sees the first event of a kind as an increase.
_EVENTS_BY_KIND = {kind: _EVENTS.labels(kind.name.lower()) for kind in EventKind}


def _verification(answer: Identification, name: str) -> pb.Verification:
    claimed = next((each for each in answer.to_proto().candidates if each.name == name), None)
    return pb.Verification(accepted=answer.name == name, claimed=claimed)


class IdentityServicer(identity_pb2_grpc.IdentityServicer):
    """Answers Identify and Verify from the cache in memory, and every other call from the database."""

    def __init__(self, database: AsyncDatabase, cache: GalleryCache, recogniser: Recogniser) -> None:
        self._database, self._cache, self._recogniser = database, cache, recogniser

    async def Enroll(self, request: pb.EnrollRequest, context: object) -> pb.EnrollResponse:
        response = await Enrolment(self._recogniser, request).run(self._database)
        await self._cache.after_write()
        return response

    async def Identify(self, request: pb.IdentifyRequest, context: object) -> pb.IdentifyResponse:
        limits.at_most(_MAX_EXPECTED, len(request.expected), "expected names")
        limits.at_most(_MAX_EXPECTED, len(request.people), "ids of people")
        matcher, roster = await self._cache.current(request.expected, request.people)
        expected = {given: people.stored_spelling(roster.ids, given) for given in request.expected}
        names = {person: name for person in request.people if (name := roster.current_name(person))}
        known = list(filter(None, expected.values()))
        answers = await asyncio.to_thread(
            matcher.identify, decoded_rgb(request.crops, "crop"), known, request.with_signatures
        )
        mentioned = {
            *known,
            *names.values(),
            *(each.name for answer in answers for each in answer.candidates),
        }
        return pb.IdentifyResponse(
            identifications=[answer.to_proto() for answer in answers],
            missing=[given for given, name in expected.items() if not name],
            enrolled=len(roster.ids),
            names=names,
            ids={name: roster.ids[name] for name in mentioned},
            newest_person=roster.newest_person,
            newest_forgotten=roster.newest_forgotten,
        )

    async def Verify(self, request: pb.VerifyRequest, context: object) -> pb.VerifyResponse:
        matcher, roster = await self._cache.current([request.name])
        if not (name := people.stored_spelling(roster.ids, request.name)):
            raise people.not_found(request.name)
        answers = await asyncio.to_thread(matcher.identify, decoded_rgb(request.crops, "crop"), [name])
        return pb.VerifyResponse(verifications=[_verification(answer, name) for answer in answers])

    async def Record(self, request: pb.RecordRequest, context: object) -> pb.RecordResponse:
        for kind in await self._database.write(sightings.record, request):
            _EVENTS_BY_KIND[kind].inc()
        return pb.RecordResponse()

    async def Locate(self, request: pb.LocateRequest, context: object) -> pb.LocateResponse:
        return await self._database.read(sightings.locate, request.name)

    async def WatchEvents(
        self, request: pb.WatchEventsRequest, context: object
    ) -> AsyncIterator[pb.WatchEventsResponse]:
        database = self._database
        cursor = await database.read(sightings.first_cursor, request)
        while True:
            changes = database.changes
            response, has_more = await database.read(sightings.events_after, cursor)
            yield response
            cursor = response.cursor
            if request.stored_only and not has_more:
                return
            # A change to the people also ends the wait. `response` may hold a name that was just forgotten,
            # and the next one replaces it in memory.
            while not has_more and database.last_cursor <= cursor and database.changes == changes:
                await asyncio.sleep(_WATCH_PERIOD_S)
                database.check()

    async def ListPeople(self, request: pb.ListPeopleRequest, context: object) -> pb.ListPeopleResponse:
        return await self._database.read(gallery.page, request)

    async def RenamePerson(self, request: pb.RenamePersonRequest, context: object) -> pb.RenamePersonResponse:
        await self._database.write(gallery.rename, caller_name(), request)
        await self._cache.after_write()
        return pb.RenamePersonResponse()

    async def MergePeople(self, request: pb.MergePeopleRequest, context: object) -> pb.MergePeopleResponse:
        await self._database.write(gallery.merge, self._recogniser, caller_name(), request)
        await self._cache.after_write()
        return pb.MergePeopleResponse()

    async def ForgetPerson(self, request: pb.ForgetPersonRequest, context: object) -> pb.ForgetPersonResponse:
        try:
            await self._database.write(gallery.forget, caller_name(), request)
        except NotFoundError:
            # An earlier call may have deleted the person and failed before it rewrote the files. Repeating
            # the call must finish that. If the name is only mistyped, there is nothing to do.
            await self._database.scrub()
            raise
        await self._cache.refresh()
        await self._database.scrub()
        return pb.ForgetPersonResponse()

    async def ExportOutfits(
        self, request: pb.ExportOutfitsRequest, context: object
    ) -> AsyncIterator[pb.ExportOutfitsResponse]:
        person_ids = await self._database.read(gallery.ids_to_export, request.names)
        await self._database.audit_export(
            partial(
                gallery.record_export,
                caller=caller_name(),
                person_ids=person_ids,
                is_everybody=not request.names,
            )
        )
        # Each person is read separately, so that a slow caller holds no transaction open.
        for person in person_ids:
            for outfit in await self._database.read(gallery.export_person, person):
                yield pb.ExportOutfitsResponse(outfit=outfit)

    async def ImportOutfits(
        self, request: pb.ImportOutfitsRequest, context: object
    ) -> pb.ImportOutfitsResponse:
        added = await self._database.write(
            gallery.import_outfits, self._recogniser, caller_name(), request.outfits
        )
        await self._cache.after_write()
        return pb.ImportOutfitsResponse(added=added)

    async def ListAudit(self, request: pb.ListAuditRequest, context: object) -> pb.ListAuditResponse:
        return await self._database.read(audit.page, request)
