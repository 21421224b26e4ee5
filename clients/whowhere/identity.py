"""The identity service's client names people in crops and portraits, and manages the gallery.

A crop is a colour image of one upright person from head to feet. A portrait has one main face, as a badge
photograph does. As an array, each is (height, width, 3) uint8 RGB.
"""

import time
from collections.abc import Iterable, Iterator
from functools import cached_property

from whowhere import identity_calls
from whowhere.identity_calls import Crops
from whowhere.images import as_messages
from whowhere.results import Identification
from whowhere.results.gallery import AuditRecord, Enrolled, OutfitSummary, Profile, ProfilePage, Verification
from whowhere.results.sightings import Event, Sighting
from whowhere.transport import Client
from whowhere.v1 import identity_pb2, identity_pb2_grpc

Outfit = identity_pb2.Outfit
Who = str | int
"""This is a person's name, or their id from `Profile.person`. An id is still right after a rename."""

# This is the most people or audit records that the service returns in one call.
_MAX_PAGE_SIZE = 1000


def _name_and_id(who: Who) -> tuple[str, int]:
    return (who, 0) if isinstance(who, str) else ("", who)


class IdentityClient(Client):
    """Calls the identity service. A name that the gallery does not hold raises `NotFoundError`."""

    service = "identity"

    @cached_property
    def _stub(self) -> identity_pb2_grpc.IdentityStub:
        return identity_pb2_grpc.IdentityStub(self._channel)

    def enroll(self, name: str, crops: Crops) -> int:
        """Add a person or more views of them, and return how many different views the gallery has of them."""
        return self.enroll_crops(name, crops).views

    def enroll_crops(self, name: str, crops: Crops) -> Enrolled:
        """Do what `enroll` does, and also say which crops were left out and which names were corrected."""
        request = identity_pb2.EnrollRequest(name=name, crops=as_messages(crops))
        with self._calling():
            return Enrolled.from_proto(self._stub.Enroll(request, self._timeout_s))

    def enroll_faces(self, name: str, portraits: Crops) -> Enrolled:
        """Enrol a person's face. A portrait with no clear main face is left out.

        If all are, `InvalidInputError` says why. `UnavailableError` is raised if the face models are missing.
        """
        request = identity_pb2.EnrollRequest(name=name, portraits=as_messages(portraits))
        with self._calling():
            return Enrolled.from_proto(self._stub.Enroll(request, self._timeout_s))

    def identify(self, crops: Crops, *, with_faces: bool = True) -> list[Identification]:
        """Return who each crop shows, in the order of the crops.

        Once anybody has a face enrolled, a face in the crop counts too, unless `with_faces` is False.
        """
        request = identity_calls.crops_request(crops, with_faces)
        with self._calling():
            return identity_calls.crops_answer(self._stub.Identify(request, self._timeout_s))

    def identify_faces(self, portraits: Crops) -> list[Identification]:
        """Return who each portrait shows. The answer for one with no clear main face has a `refusal`."""
        request = identity_calls.portraits_request(portraits)
        with self._calling():
            return identity_calls.portraits_answer(self._stub.Identify(request, self._timeout_s))

    def verify(self, name: str, crops: Crops, *, with_faces: bool = True) -> list[Verification]:
        """Return, for each crop, whether it shows this person. `with_faces` is as for `identify`."""
        request = identity_pb2.VerifyRequest(name=name, crops=as_messages(crops))
        request.face_crops.extend(range(len(request.crops)) if with_faces else ())
        with self._calling():
            response = self._stub.Verify(request, self._timeout_s)
        return [Verification.from_proto(each, response.face_problem) for each in response.verifications]

    def verify_faces(self, name: str, portraits: Crops) -> list[Verification]:
        """Return, for each portrait, whether it shows this person. A photograph of them passes too."""
        request = identity_pb2.VerifyRequest(name=name, portraits=as_messages(portraits))
        with self._calling():
            response = self._stub.Verify(request, self._timeout_s)
        return [Verification.from_proto(each) for each in response.portrait_verifications]

    def record(self, events: Iterable[Event] = (), sightings: Iterable[Sighting] = ()) -> None:
        """Store events and sightings, as a gateway does. It is safe to repeat a call."""
        request = identity_pb2.RecordRequest(
            events=[each.to_proto() for each in events], sightings=[each.to_proto() for each in sightings]
        )
        with self._calling():
            self._stub.Record(request, self._timeout_s)

    def locate(self, name: str) -> Sighting | None:
        """Return where a person was last seen, or None if no sighting of them is stored."""
        with self._calling():
            response = self._stub.Locate(identity_pb2.LocateRequest(name=name), self._timeout_s)
        return Sighting.from_proto(response.sighting) if response.HasField("sighting") else None

    def events(
        self, after: int | None = None, *, latest: int | None = None, follow: bool = True
    ) -> Iterator[Event]:
        """Yield the stored events and then, with `follow`, each new one as it is stored.

        The stored events are those after the cursor `after`, or the newest `latest` of them, or else all. A
        stream that breaks is opened again where it stopped. The error is raised once that has failed for the
        client's `timeout_s`.
        """
        watch = identity_calls.EventWatch(after, latest, follow, self._timeout_s)
        while True:
            call = self._stub.WatchEvents(watch.request)
            try:
                with watch.attempt(), self._calling():
                    for response in call:
                        yield from watch.read(response)
                    return
            finally:
                call.cancel()
            time.sleep(identity_calls.RECONNECT_DELAY_S)

    def people_page(self, token: str = "", size: int = 100) -> ProfilePage:
        """Return one page of the enrolled people. `token` is the `next_token` of the page before."""
        request = identity_pb2.ListPeopleRequest(page_size=size, page_token=token)
        with self._calling():
            response = self._stub.ListPeople(request, self._timeout_s)
        people = tuple(map(Profile.from_proto, response.people))
        return ProfilePage(people, response.next_page_token, response.enrolled)

    def people(self) -> Iterator[Profile]:
        """Yield every enrolled person, in the order of their names."""
        page = self.people_page(size=_MAX_PAGE_SIZE)
        yield from page.people
        while page.next_token:
            page = self.people_page(page.next_token, _MAX_PAGE_SIZE)
            yield from page.people

    def rename(self, name: Who, new_name: str) -> None:
        """Give a person a new name, which nobody else may have."""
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

    def outfits(self, name: Who) -> list[OutfitSummary]:
        """Return a person's outfits, oldest first. Their face is one of them, if it is enrolled."""
        name, person = _name_and_id(name)
        request = identity_pb2.ListOutfitsRequest(name=name, person=person)
        with self._calling():
            return list(
                map(OutfitSummary.from_proto, self._stub.ListOutfits(request, self._timeout_s).outfits)
            )

    def remove_outfit(self, name: Who, outfit: int) -> None:
        """Remove the person's outfit with this id. Their last is refused, since that is `forget`'s job."""
        name, person = _name_and_id(name)
        request = identity_pb2.RemoveOutfitRequest(name=name, person=person, outfit=outfit)
        with self._calling():
            self._stub.RemoveOutfit(request, self._timeout_s)

    def export_outfits(self, names: Iterable[str] = ()) -> Iterator[Outfit]:
        """Yield the outfits of the named people, or of everybody if `names` is empty."""
        names = [names] if isinstance(names, str) else names
        call = self._stub.ExportOutfits(identity_pb2.ExportOutfitsRequest(names=names))
        try:
            with self._calling():
                yield from (response.outfit for response in call)
        finally:
            call.cancel()

    def import_outfits(self, outfits: Iterable[Outfit]) -> int:
        """Add exported outfits, and return how many were new. If one is refused, none is added."""
        request = identity_pb2.ImportOutfitsRequest(outfits=outfits)
        with self._calling():
            return self._stub.ImportOutfits(request, self._timeout_s).added

    def audit(self, after: int = 0) -> Iterator[AuditRecord]:
        """Yield who changed or exported the gallery, oldest first, from after record number `after`."""
        while True:
            request = identity_pb2.ListAuditRequest(page_size=_MAX_PAGE_SIZE, after=after)
            with self._calling():
                records = self._stub.ListAudit(request, self._timeout_s).records
            if not records:
                return
            yield from map(AuditRecord.from_proto, records)
            after = records[-1].number
