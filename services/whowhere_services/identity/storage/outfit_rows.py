"""Reads and writes outfits as rows of the database, and converts them to and from messages."""

import math
import time
import zlib
from collections.abc import Container, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa

from whowhere.errors import InvalidInputError
from whowhere.v1 import identity_pb2
from whowhere_services.identity.recognition import FACE_DESCRIPTOR, Outfit, Vectors
from whowhere_services.identity.storage.schema import outfits, state, view_checksums

OutfitsById = dict[int, Outfit]
"""The outfits are in order of their rows' ids, so the oldest comes first."""
Origin = Literal["enroll", "confirm", "import", "face"]
"""This says what began an outfit. Those that a face taught, and no others, expire."""

_MAX_CHECKSUMS = 64
_MAX_IDS_PER_QUERY = 100
_FLOAT_BYTES = 4

# This SQL expression gives the number of an outfit's views.
VIEW_COUNT = sa.func.length(outfits.c.views, type_=sa.Integer) // (_FLOAT_BYTES * outfits.c.dimensions)


def _vectors(blob: bytes, dimensions: int) -> Vectors:
    if not dimensions or len(blob) % (_FLOAT_BYTES * dimensions):
        raise InvalidInputError(f"an outfit's vectors are not rows of {dimensions} float32")
    return np.frombuffer(blob, "<f4").reshape(-1, dimensions)


def outfit_from(stored: sa.Row[Any] | identity_pb2.Outfit) -> Outfit:
    return Outfit(
        stored.descriptor,
        stored.descriptor_version,
        stored.weights_hash or None,
        _vectors(stored.prototypes, stored.dimensions),
        _vectors(stored.views, stored.dimensions),
        stored.spacing,
    )


def fields_of(outfit: Outfit) -> dict[str, Any]:
    """Return an outfit's values by name. The table's columns and the message's fields have these names."""
    return {
        "descriptor": outfit.descriptor,
        "descriptor_version": outfit.version,
        "weights_hash": outfit.weights_hash,
        "dimensions": outfit.dimensions,
        "prototypes": outfit.prototypes.astype("<f4").tobytes(),
        "views": outfit.views.astype("<f4").tobytes(),
        "spacing": outfit.spacing,
    }


def load(
    connection: sa.Connection,
    ids: Sequence[int],
    loaded: Mapping[int, Outfit],
    to_summarise: Container[int] = (),
) -> OutfitsById:
    """Return the outfits with these ids, and only summaries of those in `to_summarise`.

    Those that are in `loaded` are not read again. The others are read a few at a time, so that a large
    gallery's outfits are never all whole in memory.
    """

    def as_wanted(key: int, outfit: Outfit) -> Outfit:
        return outfit.summary() if key in to_summarise else outfit

    stored_outfits = {
        key: as_wanted(key, each)
        for key, each in loaded.items()
        if key in to_summarise or not each.is_summary
    }
    new = [each for each in ids if each not in stored_outfits]
    for start in range(0, len(new), _MAX_IDS_PER_QUERY):
        rows = connection.execute(
            outfits.select().where(outfits.c.id.in_(new[start : start + _MAX_IDS_PER_QUERY]))
        )
        stored_outfits |= {row.id: as_wanted(row.id, outfit_from(row)) for row in rows}
    return {each: stored_outfits[each] for each in ids}


def load_for_person(
    connection: sa.Connection, person: int | None, loaded: OutfitsById | None = None, *, taught: bool = False
) -> OutfitsById:
    """Return the outfits that users gave a person or, with `taught`, those that their face taught.

    Those that are in `loaded` are not read again.
    """
    kind = outfits.c.expires_ns > time.time_ns() if taught else outfits.c.expires_ns.is_(None)
    own = sa.select(outfits.c.id).where(outfits.c.person_id == person, kind).order_by(outfits.c.id)
    return load(connection, connection.scalars(own).all(), loaded or {})


def expired_ids(now_ns: int) -> sa.Select[tuple[int]]:
    """Select the outfits that have expired. This reads only an index, and not the large rows."""
    return sa.select(outfits.c.id).where(outfits.c.expires_ns <= now_ns).correlate(None)


def next_expiry_ns(connection: sa.Connection, now_ns: int) -> float:
    """Return when the next outfit expires, or infinity."""
    query = sa.select(sa.func.min(outfits.c.expires_ns)).where(outfits.c.expires_ns > now_ns)
    return float(connection.scalar(query) or math.inf)


def count_with_clothes(connection: sa.Connection) -> int:
    """Return how many people have clothes that a user gave them."""
    taught = sa.select(outfits.c.id).where(outfits.c.expires_ns > 0).correlate(None)
    query = sa.select(sa.func.count(outfits.c.person_id.distinct())).where(
        outfits.c.descriptor != FACE_DESCRIPTOR, outfits.c.id.not_in(taught)
    )
    return connection.execute(query).scalar_one()


def holding_any(views: Vectors) -> sa.Select[tuple[int]]:
    """Select the outfits that may hold one of these views. A checksum can also be equal by chance."""
    return sa.select(view_checksums.c.outfit_id).where(view_checksums.c.checksum.in_(_checksums(views)))


def _checksums(views: Vectors) -> list[int]:
    return sorted({zlib.crc32(view.tobytes()) for view in views.astype("<f4")})


def replace(
    connection: sa.Connection,
    person: int,
    stored_outfits: OutfitsById,
    wanted: Sequence[Outfit],
    origin: Origin = "enroll",
    expires_ns: int | None = None,
) -> int:
    """Put `wanted` in the place of `stored_outfits`, and return how many are new.

    An unchanged outfit keeps its row.
    """
    gone = [row for row, outfit in stored_outfits.items() if outfit not in wanted]
    new = [outfit for outfit in wanted if outfit not in stored_outfits.values()]
    # A correction may remove a confirmed outfit whole. So an enrolled one that gains views stays so.
    not_confirmed = sa.select(outfits.c.descriptor, outfits.c.origin).where(
        outfits.c.id.in_(gone), outfits.c.origin != "confirm"
    )
    rows = connection.execute(not_confirmed).all() if origin == "confirm" else []
    inherited = {each.descriptor: each.origin for each in rows}
    if gone:
        delete(connection, gone)
    for outfit in new:
        row = fields_of(outfit) | {
            "person_id": person,
            "origin": inherited.get(outfit.descriptor, origin),
            "stored_ns": time.time_ns(),
            "expires_ns": expires_ns,
        }
        added = connection.execute(outfits.insert().returning(outfits.c.id), row).scalar_one()
        checksums = _checksums(outfit.views)[:_MAX_CHECKSUMS]
        connection.execute(
            view_checksums.insert(), [{"checksum": each, "outfit_id": added} for each in checksums]
        )
    if new:
        bump_change_counter(connection)
    return len(new)


def delete(connection: sa.Connection, ids: Sequence[int] | sa.Select[tuple[int]]) -> None:
    connection.execute(view_checksums.delete().where(view_checksums.c.outfit_id.in_(ids)))
    connection.execute(outfits.delete().where(outfits.c.id.in_(ids)))
    bump_change_counter(connection)


def bump_change_counter(connection: sa.Connection) -> None:
    """Raise the counter that tells every replica to read the people and outfits again."""
    connection.execute(state.update().values(changes=state.c.changes + 1))
