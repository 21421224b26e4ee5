"""Defines what the identity service answers about the people in its gallery."""

from __future__ import annotations

from dataclasses import dataclass

from whowhere.results.sightings import Sighting
from whowhere.v1 import identity_pb2


@dataclass(frozen=True)
class Profile:
    """Describes an enrolled person.

    `views` counts their views in all `outfits` together. `person` is their id, which never changes and is
    never given to somebody else.
    """

    name: str
    outfits: int
    views: int
    last_seen: Sighting | None
    person: int = 0

    @classmethod
    def from_proto(cls, message: identity_pb2.Profile) -> Profile:
        last_seen = Sighting.from_proto(message.last_seen) if message.HasField("last_seen") else None
        return cls(message.name, message.outfits, message.views, last_seen, message.person)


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
