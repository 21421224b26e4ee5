"""Lists and removes single outfits, and deletes those that have expired.

Everybody in the gallery has at least one outfit that does not expire, unless a correction has taken
their last one.
"""

import asyncio
import time

import sqlalchemy as sa
import structlog

from whowhere.errors import InvalidInputError, NotFoundError, UnavailableError
from whowhere.v1 import identity_pb2
from whowhere_services.identity.recognition import FACE_DESCRIPTOR
from whowhere_services.identity.storage import audit, outfit_rows, scrubbing
from whowhere_services.identity.storage.async_database import AsyncDatabase
from whowhere_services.identity.storage.people import require_id
from whowhere_services.identity.storage.schema import outfits

# Replicas stop matching an outfit when it expires, so this only bounds how long its row stays.
_DELETION_PERIOD_S = 60


def summaries(connection: sa.Connection, person: int) -> list[identity_pb2.OutfitSummary]:
    """Describe a person's outfits that have not expired, oldest first."""
    rows = connection.execute(
        sa.select(
            outfits.c.id,
            (outfits.c.descriptor == FACE_DESCRIPTOR).label("is_face"),
            outfits.c.origin,
            outfits.c.descriptor,
            outfit_rows.VIEW_COUNT.label("views"),
            outfits.c.stored_ns.label("stored_unix_ns"),
            outfits.c.expires_ns.label("expires_unix_ns"),
        )
        .where(outfits.c.person_id == person, outfits.c.id.not_in(outfit_rows.expired_ids(time.time_ns())))
        .order_by(outfits.c.id)
    )
    return [identity_pb2.OutfitSummary(**row._asdict()) for row in rows]


def listing(
    connection: sa.Connection, request: identity_pb2.ListOutfitsRequest
) -> identity_pb2.ListOutfitsResponse:
    person = require_id(connection, request.name, request.person)
    return identity_pb2.ListOutfitsResponse(outfits=summaries(connection, person))


def remove(connection: sa.Connection, caller: str, request: identity_pb2.RemoveOutfitRequest) -> None:
    """Remove one outfit. A face's bytes stay in the files until `scrubbing.scrub` has run."""
    person = require_id(connection, request.name, request.person)
    own = {each.id: each for each in summaries(connection, person)}
    if (outfit := own.pop(request.outfit, None)) is None:
        raise NotFoundError(f"that person has no outfit {request.outfit}; its id changes when its views do")
    if all(each.expires_unix_ns for each in own.values()):
        raise InvalidInputError("nothing else is enrolled of that person; to remove it, forget them")
    outfit_rows.delete(connection, [outfit.id])
    if outfit.is_face:
        drop_taught_if_faceless(connection, person)
        scrubbing.request(connection, person)
    audit.record(
        connection, caller, "remove", person, f"{'face' if outfit.is_face else 'outfit'} {outfit.id}"
    )


def drop_taught_if_faceless(connection: sa.Connection, person: int) -> None:
    """Delete the outfits that a person's face taught, if the gallery no longer has that face."""
    if not any(each.is_face for each in summaries(connection, person)):
        taught = sa.select(outfits.c.id).where(outfits.c.person_id == person, outfits.c.origin == "face")
        outfit_rows.delete(connection, taught)


def _has_expired(connection: sa.Connection) -> bool:
    return connection.scalar(outfit_rows.expired_ids(time.time_ns()).limit(1)) is not None


def _delete_expired(connection: sa.Connection) -> None:
    outfit_rows.delete(connection, outfit_rows.expired_ids(time.time_ns()))


async def delete_expired_forever(database: AsyncDatabase) -> None:
    while True:
        try:
            if await database.read(_has_expired):
                await database.write(_delete_expired)
        except UnavailableError as error:
            structlog.get_logger().warning("expired outfits could not be deleted", cause=str(error))
        await asyncio.sleep(_DELETION_PERIOD_S)
