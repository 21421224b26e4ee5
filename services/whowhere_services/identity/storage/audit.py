"""Records who changed or exported the gallery, in the same transaction as the change itself."""

import time
from typing import Literal

import sqlalchemy as sa

from whowhere.v1 import identity_pb2
from whowhere_services.identity.storage.people import page_size
from whowhere_services.identity.storage.schema import audit, people

Action = Literal[
    "enroll",
    "confirm",
    "teach",
    "correct",
    "remove",
    "rename",
    "merge",
    "forget",
    "export",
    "import",
    "set_map",
    "remove_map",
    "set_area",
    "remove_area",
]

_MAX_RECORD_NUMBER = 2**63 - 1
# `removals` reads the id back from this text, so it is part of the stored format.
_MERGED_INTO = "into person "
NEW_PERSON = "new person"
"""The detail of a confirmation that added its person to the gallery starts with these words."""


def record(
    connection: sa.Connection, caller: str, action: Action, person: int | None, detail: str = ""
) -> None:
    """Store an audit record. `detail` must hold no person's name, since the record outlives the person."""
    row = {"action": action, "caller": caller, "person": person, "detail": detail}
    connection.execute(audit.insert().values(stored_ns=time.time_ns(), **row))


def record_merge(connection: sa.Connection, caller: str, person: int, into: int) -> None:
    record(connection, caller, "merge", person, f"{_MERGED_INTO}{into}")


def was_just_added_by(connection: sa.Connection, caller: str, person: int, within_s: float) -> bool:
    """Say whether a recent confirmation by this caller added the person, and is all that changed them."""
    is_recent = audit.c.stored_ns > time.time_ns() - int(within_s * 10**9)
    records = connection.execute(audit.select().where(is_recent, audit.c.person == person).limit(2)).all()
    return len(records) == 1 and records[0].caller == caller and records[0].detail.startswith(NEW_PERSON)


def removals(connection: sa.Connection, after: int) -> tuple[dict[int, int | None], int]:
    """Return who left the gallery after the record numbered `after`, and the number of the last record.

    Each id maps to that of the person whom they were merged into, or to None if they were forgotten.
    """
    rows = connection.execute(
        audit.select().where(audit.c.number > after, audit.c.action.in_(("merge", "forget")))
    )
    removed = {
        row.person: int(row.detail.removeprefix(_MERGED_INTO)) if row.action == "merge" else None
        for row in rows
    }
    return removed, connection.scalar(sa.select(sa.func.max(audit.c.number))) or after


def page(connection: sa.Connection, request: identity_pb2.ListAuditRequest) -> identity_pb2.ListAuditResponse:
    """Return one page of records. Each has its person's name, if the person is still in the gallery."""
    own = (column for column in audit.c if column is not audit.c.stored_ns)
    rows = connection.execute(
        sa.select(*own, audit.c.stored_ns.label("unix_ns"), people.c.name)
        .outerjoin_from(audit, people, audit.c.person == people.c.id)
        .where(audit.c.number > min(request.after, _MAX_RECORD_NUMBER))
        .order_by(audit.c.number)
        .limit(page_size(request.page_size))
    )
    return identity_pb2.ListAuditResponse(records=[identity_pb2.AuditRecord(**row._asdict()) for row in rows])
