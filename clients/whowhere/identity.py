"""The identity service's client: crops in, names out. A crop shows one upright person from head to feet."""

import time
from collections.abc import Iterable, Iterator
from functools import cached_property

from whowhere.errors import InvalidInputError, UnauthenticatedError, UnavailableError
from whowhere.images import Image, Rgb, as_messages
from whowhere.results import Identification
from whowhere.results.gallery import AuditRecord, Profile, ProfilePage, Verification
from whowhere.results.sightings import Event, Sighting
from whowhere.transport import Client
from whowhere.v1 import identity_pb2, identity_pb2_grpc

Outfit = identity_pb2.Outfit
Crops = Iterable[Image | Rgb] | Image | Rgb
"""Several crops, or one."""
Who = str | int
"""A person's name, or their id from `Profile.person`. An id stays right if the name passes to another."""

_FULL_PAGE = 1000
_RECONNECT_S = 0.5


def _name_and_id(who: Who) -> tuple[str, int]:
    return (who, 0) if isinstance(who, str) else ("", who)


class IdentityClient(Client):
    """A name that the gallery does not hold raises `NotFoundError`."""

    service = "identity"

    @cached_property
    def _stub(self) -> identity_pb2_grpc.IdentityStub:
        return identity_pb2_grpc.IdentityStub(self._channel)

    def enroll(self, name: str, crops: Crops) -> int:
        """Add a person, or more views of one. Returns how many different views the gallery holds of them."""
        request = identity_pb2.EnrollRequest(name=name, crops=as_messages(crops))
        with self._calling():
            return self._stub.Enroll(request, self._timeout_s).views

    def identify(self, crops: Crops) -> list[Identification]:
        """One answer for each crop, in order."""
        request = identity_pb2.IdentifyRequest(crops=as_messages(crops))
        with self._calling():
            response = self._stub.Identify(request, self._timeout_s)
        return [Identification.from_proto(each) for each in response.identifications]

    def verify(self, name: str, crops: Crops) -> list[Verification]:
        """For each crop, whether it shows this person."""
        request = identity_pb2.VerifyRequest(name=name, crops=as_messages(crops))
        with self._calling():
            response = self._stub.Verify(request, self._timeout_s)
        return [Verification(each.accepted, each.claimed.score) for each in response.verifications]

    def record(self, events: Iterable[Event] = (), sightings: Iterable[Sighting] = ()) -> None:
        """Store what was seen, as a gateway does. A call may be repeated."""
        request = identity_pb2.RecordRequest(
            events=[each.to_proto() for each in events], sightings=[each.to_proto() for each in sightings]
        )
        with self._calling():
            self._stub.Record(request, self._timeout_s)

    def locate(self, name: str) -> Sighting | None:
        """Where a person was last seen, if they were."""
        with self._calling():
            response = self._stub.Locate(identity_pb2.LocateRequest(name=name), self._timeout_s)
        return Sighting.from_proto(response.sighting) if response.HasField("sighting") else None

    def events(
        self, after: int | None = None, *, latest: int | None = None, follow: bool = True
    ) -> Iterator[Event]:
        """The events after a cursor, or the `latest` so many, or all; then, with `follow`, each new one.

        A stream that breaks is opened again where it stopped, until that has failed for `timeout_s`.
        """
        request = identity_pb2.WatchEventsRequest(after=after or 0, stored_only=not follow)
        if latest is not None:
            if after:
                raise InvalidInputError("events start after a cursor or with the latest ones, not both")
            request.latest = latest
        was_open, lost_at = False, None
        while True:
            call = self._stub.WatchEvents(request)
            try:
                with self._calling():
                    for response in call:
                        was_open, lost_at, request.after = True, None, response.cursor
                        yield from map(Event.from_proto, response.events)
                return
            # The services and the file disagree about a token for a moment while it is renewed.
            except (UnavailableError, UnauthenticatedError):
                lost_at = lost_at or time.monotonic()
                if not was_open or time.monotonic() - lost_at > self._timeout_s:
                    raise
            finally:
                call.cancel()
            time.sleep(_RECONNECT_S)

    def people_page(self, token: str = "", size: int = 100) -> ProfilePage:
        request = identity_pb2.ListPeopleRequest(page_size=size, page_token=token)
        with self._calling():
            response = self._stub.ListPeople(request, self._timeout_s)
        people = tuple(map(Profile.from_proto, response.people))
        return ProfilePage(people, response.next_page_token, response.enrolled)

    def people(self) -> Iterator[Profile]:
        """Everybody, in the order of their names."""
        page = self.people_page(size=_FULL_PAGE)
        yield from page.people
        while page.next_token:
            page = self.people_page(page.next_token, _FULL_PAGE)
            yield from page.people

    def rename(self, name: Who, new_name: str) -> None:
        name, person = _name_and_id(name)
        request = identity_pb2.RenamePersonRequest(name=name, person=person, new_name=new_name)
        with self._calling():
            self._stub.RenamePerson(request, self._timeout_s)

    def merge(self, name: Who, into: Who) -> None:
        """Give the outfits, sightings and events of `name` to `into`, and remove `name`."""
        (name, person), (into, into_person) = _name_and_id(name), _name_and_id(into)
        request = identity_pb2.MergePeopleRequest(
            name=name, person=person, into=into, into_person=into_person
        )
        with self._calling():
            self._stub.MergePeople(request, self._timeout_s)

    def forget(self, name: Who) -> None:
        """Remove a person with their outfits, sightings and events. It cannot be undone."""
        name, person = _name_and_id(name)
        with self._calling():
            self._stub.ForgetPerson(
                identity_pb2.ForgetPersonRequest(name=name, person=person), self._timeout_s
            )

    def export_outfits(self, names: Iterable[str] = ()) -> Iterator[Outfit]:
        """The outfits of the named people, or of everybody."""
        names = [names] if isinstance(names, str) else names
        call = self._stub.ExportOutfits(identity_pb2.ExportOutfitsRequest(names=names))
        try:
            with self._calling():
                yield from (response.outfit for response in call)
        finally:
            call.cancel()

    def import_outfits(self, outfits: Iterable[Outfit]) -> int:
        """Add exported outfits, all or none. Returns how many were new."""
        request = identity_pb2.ImportOutfitsRequest(outfits=outfits)
        with self._calling():
            return self._stub.ImportOutfits(request, self._timeout_s).added

    def audit(self, after: int = 0) -> Iterator[AuditRecord]:
        """Who changed or exported the gallery, oldest first, after the record of that number."""
        while True:
            request = identity_pb2.ListAuditRequest(page_size=_FULL_PAGE, after=after)
            with self._calling():
                records = self._stub.ListAudit(request, self._timeout_s).records
            if not records:
                return
            yield from map(AuditRecord.from_proto, records)
            after = records[-1].number
