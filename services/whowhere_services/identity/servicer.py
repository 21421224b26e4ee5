"""The identity service's gRPC face."""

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

_MOST_EXPECTED = 5000
_WATCH_PERIOD_S = 0.05

_EVENTS = Counter("whowhere_stored_events", "Events that this replica stored.", ["kind"])
# Made now, so that the first event of a kind shows as an increase.
_EVENTS_BY_KIND = {kind: _EVENTS.labels(kind.name.lower()) for kind in EventKind}


def _verification(answer: Identification, name: str) -> pb.Verification:
    claimed = next((each for each in answer.to_proto().candidates if each.name == name), None)
    return pb.Verification(accepted=answer.name == name, claimed=claimed)


class IdentityServicer(identity_pb2_grpc.IdentityServicer):
    def __init__(self, link: AsyncDatabase, mirror: GalleryCache, recogniser: Recogniser) -> None:
        self._link, self._mirror, self._recogniser = link, mirror, recogniser

    async def Enroll(self, request: pb.EnrollRequest, context: object) -> pb.EnrollResponse:
        response = await Enrolment(self._recogniser, request).run(self._link)
        await self._mirror.changed()
        return response

    async def Identify(self, request: pb.IdentifyRequest, context: object) -> pb.IdentifyResponse:
        limits.at_most(_MOST_EXPECTED, len(request.expected), "expected names")
        limits.at_most(_MOST_EXPECTED, len(request.people), "ids of people")
        matcher, roster = await self._mirror.current(request.expected, request.people)
        expected = {given: people.among(roster.ids, given) for given in request.expected}
        names = {person: name for person in request.people if (name := roster.present_name(person))}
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
        matcher, roster = await self._mirror.current([request.name])
        if not (name := people.among(roster.ids, request.name)):
            raise people.not_found(request.name)
        answers = await asyncio.to_thread(matcher.identify, decoded_rgb(request.crops, "crop"), [name])
        return pb.VerifyResponse(verifications=[_verification(answer, name) for answer in answers])

    async def Record(self, request: pb.RecordRequest, context: object) -> pb.RecordResponse:
        for kind in await self._link.write(sightings.record, request):
            _EVENTS_BY_KIND[kind].inc()
        return pb.RecordResponse()

    async def Locate(self, request: pb.LocateRequest, context: object) -> pb.LocateResponse:
        return await self._link.read(sightings.locate, request.name)

    async def WatchEvents(
        self, request: pb.WatchEventsRequest, context: object
    ) -> AsyncIterator[pb.WatchEventsResponse]:
        link = self._link
        cursor = await link.read(sightings.first_cursor, request)
        while True:
            changes = link.changes
            response, has_more = await link.read(sightings.events_after, cursor)
            yield response
            cursor = response.cursor
            if request.stored_only and not has_more:
                return
            # A change to people brings a response too: the last one, still held here, may bear a lost name.
            while not has_more and link.last_cursor <= cursor and link.changes == changes:
                await asyncio.sleep(_WATCH_PERIOD_S)
                link.check()

    async def ListPeople(self, request: pb.ListPeopleRequest, context: object) -> pb.ListPeopleResponse:
        return await self._link.read(gallery.page, request)

    async def RenamePerson(self, request: pb.RenamePersonRequest, context: object) -> pb.RenamePersonResponse:
        await self._link.write(gallery.rename, caller_name(), request)
        await self._mirror.changed()
        return pb.RenamePersonResponse()

    async def MergePeople(self, request: pb.MergePeopleRequest, context: object) -> pb.MergePeopleResponse:
        await self._link.write(gallery.merge, self._recogniser, caller_name(), request)
        await self._mirror.changed()
        return pb.MergePeopleResponse()

    async def ForgetPerson(self, request: pb.ForgetPersonRequest, context: object) -> pb.ForgetPersonResponse:
        try:
            await self._link.write(gallery.forget, caller_name(), request)
        except NotFoundError:
            # Repeating a call that broke off must finish it. After a mistyped name, this does nothing.
            await self._link.scrub()
            raise
        await self._mirror.catch_up()
        await self._link.scrub()
        return pb.ForgetPersonResponse()

    async def ExportOutfits(
        self, request: pb.ExportOutfitsRequest, context: object
    ) -> AsyncIterator[pb.ExportOutfitsResponse]:
        persons = await self._link.read(gallery.to_export, request.names)
        await self._link.audit_export(
            partial(
                gallery.note_export, caller=caller_name(), persons=persons, is_everybody=not request.names
            )
        )
        # One person at a time, so that a slow caller holds no transaction open.
        for person in persons:
            for outfit in await self._link.read(gallery.exported, person):
                yield pb.ExportOutfitsResponse(outfit=outfit)

    async def ImportOutfits(
        self, request: pb.ImportOutfitsRequest, context: object
    ) -> pb.ImportOutfitsResponse:
        added = await self._link.write(gallery.take_in, self._recogniser, caller_name(), request.outfits)
        await self._mirror.changed()
        return pb.ImportOutfitsResponse(added=added)

    async def ListAudit(self, request: pb.ListAuditRequest, context: object) -> pb.ListAuditResponse:
        return await self._link.read(audit.page, request)
