"""Reads and writes outfits as rows of the database, and converts them to and from messages."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from whowhere.errors import InvalidInputError
from whowhere.v1 import identity_pb2
from whowhere_services.identity.recognition import Outfit, Vectors
from whowhere_services.identity.storage.schema import outfits, state

OutfitsById = dict[int, Outfit]
"""The outfits are in order of their rows' ids, so the oldest comes first."""

_MAX_IDS_PER_QUERY = 200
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


def load(connection: sa.Connection, ids: Sequence[int], loaded: Mapping[int, Outfit]) -> OutfitsById:
    """Return the outfits with these ids. Those that are in `loaded` are not read again."""
    stored_outfits, new = dict(loaded), [each for each in ids if each not in loaded]
    for start in range(0, len(new), _MAX_IDS_PER_QUERY):
        rows = connection.execute(
            outfits.select().where(outfits.c.id.in_(new[start : start + _MAX_IDS_PER_QUERY]))
        )
        stored_outfits |= {row.id: outfit_from(row) for row in rows}
    return {each: stored_outfits[each] for each in ids}


def load_for_person(
    connection: sa.Connection, person: int | None, loaded: OutfitsById | None = None
) -> OutfitsById:
    """Return a person's outfits. Those that are in `loaded` are not read again."""
    own = sa.select(outfits.c.id).where(outfits.c.person_id == person).order_by(outfits.c.id)
    return load(connection, connection.scalars(own).all(), loaded or {})


def replace(
    connection: sa.Connection, person: int, stored_outfits: OutfitsById, wanted: Sequence[Outfit]
) -> int:
    """Make `wanted` the person's outfits, and return how many are new. An unchanged outfit keeps its row."""
    gone = [row for row, outfit in stored_outfits.items() if outfit not in wanted]
    new = [
        fields_of(outfit) | {"person_id": person}
        for outfit in wanted
        if outfit not in stored_outfits.values()
    ]
    if gone:
        connection.execute(outfits.delete().where(outfits.c.id.in_(gone)))
    if new:
        connection.execute(outfits.insert(), new)
    if gone or new:
        bump_change_counter(connection)
    return len(new)


def bump_change_counter(connection: sa.Connection) -> None:
    """Raise the counter that tells every replica to read the people and outfits again."""
    connection.execute(state.update().values(changes=state.c.changes + 1))
