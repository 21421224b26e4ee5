"""Defines what the identity service answers about the people in its gallery."""

from __future__ import annotations

from dataclasses import dataclass

from whowhere.results.sightings import Sighting
from whowhere.v1 import identity_pb2


@dataclass(frozen=True)
class Profile:
    """Describes an enrolled person.

    `views` counts their views in all `outfits` together. `person` is their id, which never changes and is
    never given to somebody else. With `has_face`, one of the outfits is their face.
    """

    name: str
    outfits: int
    views: int
    last_seen: Sighting | None
    person: int = 0
    has_face: bool = False

    @classmethod
    def from_proto(cls, message: identity_pb2.Profile) -> Profile:
        last_seen = Sighting.from_proto(message.last_seen) if message.HasField("last_seen") else None
        return cls(message.name, message.outfits, message.views, last_seen, message.person, message.has_face)


@dataclass(frozen=True)
class ProfilePage:
    """Holds one page of people. `next_token` is empty on the last, and `enrolled` counts all pages."""

    people: tuple[Profile, ...]
    next_token: str
    enrolled: int


@dataclass(frozen=True)
class Verification:
    """Says whether a crop shows the claimed person. `score` means the same as in `Candidate`."""

    accepted: bool
    score: float
    refusal: str = ""
    """If a portrait could not be used, this says why."""
    face_problem: str = ""
    """This means the same as in `Identification`."""

    @classmethod
    def from_proto(cls, message: identity_pb2.Verification, face_problem: str = "") -> Verification:
        return cls(message.accepted, message.claimed.score, message.refusal, face_problem)


@dataclass(frozen=True)
class Enrolled:
    """Says what an enrolment did. `views` counts all that the gallery now has of this `person`."""

    person: int
    views: int
    face_views: int
    left_out: dict[int, str]
    """This maps the index of each picture that was not learned to the reason."""
    taken_from: tuple[str, ...]
    """The same pictures had been enrolled under these names, which have now lost them."""
    merged: tuple[str, ...]
    """Those of `taken_from` who had nothing else were merged into the person."""

    @classmethod
    def from_proto(cls, message: identity_pb2.EnrollResponse) -> Enrolled:
        return cls(
            message.person,
            message.views,
            message.face_views,
            {each.index: each.reason for each in message.left_out},
            tuple(each.name for each in message.corrections),
            tuple(each.name for each in message.corrections if each.merged),
        )


@dataclass(frozen=True)
class OutfitSummary:
    """Describes a stored outfit, which is a set of clothes or a face. Its `id` changes when its views do.

    `origin` is "enroll", "confirm", "import", or "face" for clothes that a face taught. The times are
    nanoseconds since 1970 UTC. `stored_unix_ns` is None if it is not known.
    """

    id: int
    is_face: bool
    origin: str
    descriptor: str
    views: int
    stored_unix_ns: int | None
    expires_unix_ns: int | None

    @classmethod
    def from_proto(cls, message: identity_pb2.OutfitSummary) -> OutfitSummary:
        return cls(
            message.id,
            message.is_face,
            message.origin,
            message.descriptor,
            message.views,
            message.stored_unix_ns or None,
            message.expires_unix_ns or None,
        )


@dataclass(frozen=True)
class AuditRecord:
    """Records who changed or exported the gallery.

    `unix_ns` is nanoseconds since 1970 UTC on the identity service's clock. `person` is the id of the person
    concerned, if there is one. `name` is their present name, or None if they are no longer in the gallery.
    """

    number: int
    unix_ns: int
    action: str
    caller: str
    person: int | None
    name: str | None
    detail: str

    @classmethod
    def from_proto(cls, message: identity_pb2.AuditRecord) -> AuditRecord:
        return cls(
            message.number,
            message.unix_ns,
            message.action,
            message.caller,
            message.person or None,
            message.name or None,
            message.detail,
        )
