"""Implements the identity service's RPCs, which `identity.proto` documents."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial

from whowhere import limits
from whowhere.errors import InvalidInputError, NotFoundError
from whowhere.images import decoded_rgb
from whowhere.results import Identification
from whowhere.v1 import identity_pb2 as pb
from whowhere.v1 import identity_pb2_grpc, sensors_pb2
from whowhere_services.identity.enrolment import Enrolment, Teaching
from whowhere_services.identity.gallery_cache import GalleryCache
from whowhere_services.identity.metrics import count_stored_events
from whowhere_services.identity.recognition import PersonMatcher, Recogniser
from whowhere_services.identity.storage import audit, gallery, people, sightings, single_outfits
from whowhere_services.identity.storage.async_database import AsyncDatabase
from whowhere_services.runtime.audit import caller_name

_MAX_EXPECTED = 5000
_WATCH_PERIOD_S = 0.05


def _verification(answer: Identification, name: str) -> pb.Verification:
    message = answer.to_proto()
    return pb.Verification(
        accepted=answer.name == name,
        claimed=next((each for each in message.candidates if each.name == name), None),
        face=message.face if answer.face else None,
        refusal=answer.refusal,
    )


def _answers(
    matcher: PersonMatcher,
    request: pb.IdentifyRequest | pb.VerifyRequest,
    expected: list[str],
    heads: Sequence[sensors_pb2.Image] = (),
    with_signatures: bool = False,
) -> tuple[list[Identification], list[Identification], str]:
    """Return the answers for the crops, those for the portraits, and why faces cannot be used."""
    wanted = request.face_crops
    limits.at_most(limits.CALL_IMAGES, len(wanted), "entries in face_crops")
    if max(wanted, default=-1) >= len(request.crops) or len(set(wanted)) < len(wanted):
        raise InvalidInputError("face_crops must hold places in crops, counted from 0, and each only once")
    if heads and len(heads) != len(wanted):
        raise InvalidInputError("heads must be empty, or have one picture for each of face_crops")
    crops = decoded_rgb(request.crops, "crop")
    return (
        matcher.identify(crops, expected, with_signatures, wanted, decoded_rgb(heads, "head")),
        matcher.identify_portraits(decoded_rgb(request.portraits, "portrait"), expected),
        matcher.face_problem(),
    )


class IdentityServicer(identity_pb2_grpc.IdentityServicer):
    """Answers Identify and Verify from the cache in memory, and every other call from the database."""

    def __init__(
        self, database: AsyncDatabase, cache: GalleryCache, recogniser: Recogniser, taught_lifetime_s: float
    ) -> None:
        self._database, self._cache, self._recogniser = database, cache, recogniser
        self._taught_lifetime_s = taught_lifetime_s

    async def Enroll(self, request: pb.EnrollRequest, context: object) -> pb.EnrollResponse:
        if request.HasField("teaching"):
            response = await Teaching(self._recogniser, request, self._taught_lifetime_s).run(self._database)
        else:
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
        work = partial(_answers, matcher, request, known, request.heads, request.with_signatures)
        # Gateways often ask only for the current names. That takes less time than passing it to a thread.
        has_pictures = request.crops or request.portraits
        answers, for_portraits, face_problem = await asyncio.to_thread(work) if has_pictures else work()
        mentioned = {
            *known,
            *names.values(),
            *(each.name for answer in answers + for_portraits for each in answer.candidates),
        }
        return pb.IdentifyResponse(
            identifications=[answer.to_proto() for answer in answers],
            missing=[given for given, name in expected.items() if not name],
            enrolled=len(roster.ids),
            names=names,
            ids={name: roster.ids[name] for name in mentioned},
            newest_person=roster.newest_person,
            newest_forgotten=roster.newest_forgotten,
            portrait_identifications=[answer.to_proto() for answer in for_portraits],
            with_face=len(matcher.with_face),
            without_clothes=len(roster.ids) - roster.with_clothes,
            face_problem=face_problem,
        )

    async def Verify(self, request: pb.VerifyRequest, context: object) -> pb.VerifyResponse:
        matcher, roster = await self._cache.current([request.name])
        if not (name := people.stored_spelling(roster.ids, request.name)):
            raise people.not_found(request.name)
        if request.portraits and name not in matcher.with_face:
            raise NotFoundError(f"{name!r} has no face enrolled")
        answers, for_portraits, face_problem = await asyncio.to_thread(_answers, matcher, request, [name])
        return pb.VerifyResponse(
            verifications=[_verification(answer, name) for answer in answers],
            portrait_verifications=[_verification(answer, name) for answer in for_portraits],
            face_problem=face_problem,
        )

    async def Record(self, request: pb.RecordRequest, context: object) -> pb.RecordResponse:
        count_stored_events(await self._database.write(sightings.record, request))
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

    async def ListOutfits(self, request: pb.ListOutfitsRequest, context: object) -> pb.ListOutfitsResponse:
        return await self._database.read(single_outfits.listing, request)

    async def RemoveOutfit(self, request: pb.RemoveOutfitRequest, context: object) -> pb.RemoveOutfitResponse:
        await self._database.write(single_outfits.remove, caller_name(), request)
        await self._cache.refresh()
        await self._database.scrub()
        return pb.RemoveOutfitResponse()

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
