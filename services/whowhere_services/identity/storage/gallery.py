"""Renames, merges, forgets, exports, imports and lists people. Each function runs in one transaction."""

import time
from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.v1 import identity_pb2
from whowhere_services.identity.recognition import FACE_DESCRIPTOR, Outfit, Recogniser
from whowhere_services.identity.storage import audit, outfit_rows, scrubbing, sightings
from whowhere_services.identity.storage.people import (
    find,
    find_or_add,
    importable_name,
    normalised_name,
    page_size,
    require_id,
)
from whowhere_services.identity.storage.schema import outfits, people

_MAX_ITEMS_PER_CALL = 1000


def rename(connection: sa.Connection, caller: str, request: identity_pb2.RenamePersonRequest) -> None:
    person, new_name = require_id(connection, request.name, request.person), normalised_name(request.new_name)
    if find(connection, new_name) not in (None, person):
        raise InvalidInputError(
            f"somebody is called {new_name!r} already; if they are one person, merge them"
        )
    connection.execute(people.update().where(people.c.id == person).values(name=new_name))
    outfit_rows.bump_change_counter(connection)
    audit.record(connection, caller, "rename", person)


def merge(
    connection: sa.Connection, recogniser: Recogniser, caller: str, request: identity_pb2.MergePeopleRequest
) -> None:
    """Give one person's outfits and history to another, and remove the first."""
    person = require_id(connection, request.name, request.person)
    kept = require_id(connection, request.into, request.into_person)
    if person == kept:
        raise InvalidInputError("a person cannot be merged into themselves")
    connection.execute(outfits.update().where(outfits.c.person_id == person).values(person_id=kept))
    stored_outfits = outfit_rows.load_for_person(connection, kept)
    outfit_rows.replace(connection, kept, stored_outfits, recogniser.merged(list(stored_outfits.values())))
    sightings.reassign(connection, person, kept)
    _remove(connection, person)
    audit.record_merge(connection, caller, person, kept)


def forget(connection: sa.Connection, caller: str, request: identity_pb2.ForgetPersonRequest) -> None:
    """Delete a person's rows. Their bytes stay in the files until `scrubbing.scrub` has run."""
    person = require_id(connection, request.name, request.person)
    sightings.erase(connection, person)
    outfit_rows.delete(connection, sa.select(outfits.c.id).where(outfits.c.person_id == person))
    _remove(connection, person)
    audit.record(connection, caller, "forget", person)
    scrubbing.request(connection, person)


def _remove(connection: sa.Connection, person: int) -> None:
    connection.execute(people.delete().where(people.c.id == person))
    outfit_rows.bump_change_counter(connection)


def ids_to_export(connection: sa.Connection, names: Sequence[str]) -> Sequence[int]:
    """Return the ids of the named people, or of everybody."""
    limits.at_most(_MAX_ITEMS_PER_CALL, len(names), "names in one call")
    if names:
        return list(dict.fromkeys(require_id(connection, name) for name in names))
    return connection.scalars(sa.select(people.c.id).order_by(_sortable_name(connection))).all()


def record_export(
    connection: sa.Connection, caller: str, person_ids: Sequence[int], is_everybody: bool
) -> None:
    if is_everybody:
        audit.record(connection, caller, "export", None, f"everybody ({len(person_ids)})")
        return
    for person in person_ids:
        audit.record(connection, caller, "export", person)


def export_person(connection: sa.Connection, person: int) -> list[identity_pb2.Outfit]:
    """Return a person's outfits as messages, without those that a face taught.

    There are none if the person has just been removed.
    """
    name = connection.scalar(sa.select(people.c.name).where(people.c.id == person))
    stored_outfits = outfit_rows.load_for_person(connection, person).values()
    return [identity_pb2.Outfit(name=name, **outfit_rows.fields_of(outfit)) for outfit in stored_outfits]


def import_outfits(
    connection: sa.Connection, recogniser: Recogniser, caller: str, messages: Sequence[identity_pb2.Outfit]
) -> int:
    """Add the people and outfits that the gallery lacks, and return how many outfits were new."""
    limits.at_most(_MAX_ITEMS_PER_CALL, len(messages), "outfits in one call")
    offered: dict[str, list[Outfit]] = defaultdict(list)
    for message in messages:
        outfit = outfit_rows.outfit_from(message)
        recogniser.check(outfit)
        offered[limits.exact_name(message.name, "the person's name")].append(outfit)
    total = 0
    for name, own in offered.items():
        person = find(connection, name) or find_or_add(connection, importable_name(name))
        stored_outfits = outfit_rows.load_for_person(connection, person)
        wanted = recogniser.merged([*stored_outfits.values(), *own])
        added = outfit_rows.replace(connection, person, stored_outfits, wanted, "import")
        audit.record(connection, caller, "import", person, f"new outfits: {added}")
        total += added
    return total


def _sortable_name(connection: sa.Connection) -> sa.ColumnElement[str]:
    """Return the column of names, sorted by code point whatever the server's locale is."""
    return people.c.name.collate("BINARY" if connection.dialect.name == "sqlite" else "C")


def page(
    connection: sa.Connection, request: identity_pb2.ListPeopleRequest
) -> identity_pb2.ListPeopleResponse:
    """Return one page of people in order of name, each with their counts and their last sighting."""
    size = page_size(request.page_size)
    # The token is the last name, so a change between pages repeats or skips nobody else.
    after = request.page_token and limits.exact_name(request.page_token, "the page token")
    own = (outfits.c.person_id == people.c.id) & outfits.c.id.not_in(outfit_rows.expired_ids(time.time_ns()))
    rows = connection.execute(
        sa.select(
            people,
            sa.select(sa.func.count()).where(own).scalar_subquery().label("outfits"),
            sa.select(sa.func.sum(outfit_rows.VIEW_COUNT)).where(own).scalar_subquery().label("views"),
            sa.exists().where(own, outfits.c.descriptor == FACE_DESCRIPTOR).label("has_face"),
        )
        .where(_sortable_name(connection) > after)
        .order_by(_sortable_name(connection))
        .limit(size + 1)
    ).all()
    seen = sightings.last_seen(connection, [row.id for row in rows])
    return identity_pb2.ListPeopleResponse(
        people=[
            identity_pb2.Profile(
                person=row.id,
                name=row.name,
                outfits=row.outfits,
                views=row.views,
                last_seen=seen.get(row.id),
                has_face=row.has_face,
            )
            for row in rows[:size]
        ],
        next_page_token=rows[size - 1].name if len(rows) > size else "",
        enrolled=connection.execute(sa.select(sa.func.count()).select_from(people)).scalar_one(),
    )
