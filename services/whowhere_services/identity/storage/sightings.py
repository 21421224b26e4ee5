"""Stores and reads the sightings and events that gateways record."""

import math
import time
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from whowhere import limits
from whowhere.errors import InvalidInputError, LimitError
from whowhere.results.sightings import EventKind
from whowhere.v1 import identity_pb2
from whowhere_services.identity.storage.people import possible_spellings, require_id, stored_spelling
from whowhere_services.identity.storage.schema import events, people, sightings, state

Row = dict[str, Any]

_MAX_ROWS_PER_CALL = 10_000
_MAX_EVENTS_PER_RESPONSE = 500
_KINDS = {kind.value for kind in EventKind}
_KIND_NAMES = ", ".join(kind.name.lower() for kind in EventKind)
_TRACK_KEY = "robot", "stream_id", "track"
_LABEL_KEY = "robot", "stream_id", "label"
_FIELDS = [field.name for field in identity_pb2.Sighting.DESCRIPTOR.fields]


def _insert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def _row(message: identity_pb2.Sighting, now_ns: int) -> Row:
    """Check a sighting, and return it as a row. A time that is missing or in the future becomes `now_ns`."""
    if not (math.isfinite(message.x) and math.isfinite(message.y) and 0 <= message.confidence <= 1):
        raise InvalidInputError("a sighting needs a finite x and y, and a confidence from 0 to 1")
    if message.track >= 2**63:
        raise InvalidInputError("a track's number must be under 2^63")
    return {
        "robot": limits.checked_name(message.robot, "the robot's name"),
        "stream_id": limits.checked_name(message.stream_id, "the stream's id"),
        "track": message.track,
        "stamp_ns": message.stamp_ns,
        "name": message.name,
        "label": message.label and limits.checked_name(message.label, "the stranger's label"),
        "confidence": message.confidence,
        "frame": message.frame and limits.checked_name(message.frame, "the frame's name"),
        "x": message.x if message.HasField("x") else None,
        "y": message.y if message.HasField("y") else None,
        "unix_ns": message.unix_ns if 0 < message.unix_ns < now_ns else now_ns,
        "stored_ns": now_ns,
    }


def _sighting(row: sa.Row[Any]) -> identity_pb2.Sighting:
    return identity_pb2.Sighting(**{field: getattr(row, field) for field in _FIELDS})


def record(connection: sa.Connection, request: identity_pb2.RecordRequest) -> list[EventKind]:
    """Store the sightings and events, and return the kinds of the events that were not stored before."""
    limits.at_most(_MAX_ROWS_PER_CALL, len(request.events) + len(request.sightings), "events and sightings")
    if any(event.kind not in _KINDS for event in request.events):
        raise InvalidInputError(f"an event's kind must be one of {_KIND_NAMES}")
    now_ns = time.time_ns()
    try:
        rows = [
            _row(each, now_ns) for each in [*(each.sighting for each in request.events), *request.sightings]
        ]
        names = [row.pop("name") for row in rows]
        sought = {form for name in set(names) if name for form in possible_spellings(name)}
    except LimitError as error:
        # LimitError becomes RESOURCE_EXHAUSTED, which also means "too busy", so a gateway would
        # send the same call again.
        raise InvalidInputError(str(error)) from None
    ids = {
        each.name: each.id for each in connection.execute(people.select().where(people.c.name.in_(sought)))
    }
    for row, name in zip(rows, names, strict=True):
        row["person_id"] = ids.get(stored_spelling(ids, name)) if name else None
    _upsert_sightings(connection, [row for row in rows if row["person_id"]])
    # A name that the gallery lacks was just forgotten or renamed, so its events are dropped. Only `left` is
    # kept, without the name, since watchers must still see the track end.
    happened = [
        row | {"kind": event.kind}
        for event, row, name in zip(request.events, rows, names, strict=False)
        if row["person_id"] or not name or event.kind == identity_pb2.EVENT_KIND_LEFT
    ]
    return _append_events(connection, happened) if happened else []


def _upsert_sightings(connection: sa.Connection, rows: Sequence[Row]) -> None:
    """Store sightings, keeping only the latest of each person on each track."""
    key = *_TRACK_KEY, "person_id"
    last = {itemgetter(*key)(row): row for row in sorted(rows, key=itemgetter("stamp_ns"))}
    insert = _insert(connection, sightings)
    upsert = insert.on_conflict_do_update(
        index_elements=key,
        set_={name: value for name, value in insert.excluded.items() if name not in key},
        where=insert.excluded.stamp_ns > sightings.c.stamp_ns,
    )
    if last:
        connection.execute(upsert, list(last.values()))


def _last_cursor(connection: sa.Connection) -> int:
    return int(connection.execute(sa.select(state.c.last_cursor)).scalar_one())


def _append_events(connection: sa.Connection, rows: Sequence[Row]) -> list[EventKind]:
    """Give the events the next cursors, store those that are new, and return their kinds."""
    numbered = [row | {"cursor": cursor} for cursor, row in enumerate(rows, _last_cursor(connection) + 1)]
    insert = _insert(connection, events).on_conflict_do_nothing().returning(events.c.cursor, events.c.kind)
    new = connection.execute(insert, numbered).all()
    if new:
        connection.execute(state.update().values(last_cursor=max(row.cursor for row in new)))
    return [EventKind(row.kind) for row in new]


def last_seen(connection: sa.Connection, person_ids: Sequence[int]) -> dict[int, identity_pb2.Sighting]:
    """Return the latest sighting of each of these people who has one, by id."""
    own = sightings.alias()
    # Different robots' clocks cannot be compared, so `stamp_ns` only breaks ties.
    newest = (
        sa.select(sa.func.max(own.c.unix_ns)).where(own.c.person_id == people.c.id).correlate(people)
    ).scalar_subquery()
    rows = connection.execute(
        sa.select(sightings, people.c.name)
        .join_from(people, sightings)
        .where(people.c.id.in_(person_ids), sightings.c.unix_ns == newest)
        .order_by(sightings.c.stamp_ns)
    )
    return {row.person_id: _sighting(row) for row in rows}


def locate(connection: sa.Connection, name: str) -> identity_pb2.LocateResponse:
    person = require_id(connection, name)
    return identity_pb2.LocateResponse(sighting=last_seen(connection, [person]).get(person))


def first_cursor(connection: sa.Connection, request: identity_pb2.WatchEventsRequest) -> int:
    """Return the cursor after which a new watcher starts."""
    last = _last_cursor(connection)
    if request.after > last:
        raise InvalidInputError(f"the cursor {request.after} is not this gallery's, whose last is {last}")
    if not request.HasField("latest"):
        return request.after
    before = sa.select(events.c.cursor).order_by(events.c.cursor.desc()).limit(1)
    return connection.scalar(before.offset(sa.literal(request.latest, sa.BigInteger))) or 0


def events_after(connection: sa.Connection, cursor: int) -> tuple[identity_pb2.WatchEventsResponse, bool]:
    """Return the next events after a cursor, and whether more may be waiting."""
    rows = connection.execute(
        sa.select(events, people.c.name)
        .outerjoin(people)
        .where(events.c.cursor > cursor)
        .order_by(events.c.cursor)
        .limit(_MAX_EVENTS_PER_RESPONSE)
    ).all()
    is_full = len(rows) == _MAX_EVENTS_PER_RESPONSE
    return identity_pb2.WatchEventsResponse(
        events=[
            identity_pb2.Event(kind=row.kind, sighting=_sighting(row), cursor=row.cursor) for row in rows
        ],
        cursor=rows[-1].cursor if is_full else _last_cursor(connection),
    ), is_full


def reassign(connection: sa.Connection, person: int, to: int) -> None:
    """Give one person's events and sightings to another."""
    connection.execute(events.update().where(events.c.person_id == person).values(person_id=to))
    own = sightings.delete().where(sightings.c.person_id == person).returning(sightings)
    _upsert_sightings(connection, [row._asdict() | {"person_id": to} for row in connection.execute(own)])


def erase(connection: sa.Connection, person: int) -> None:
    """Delete a person's sightings and events, including the nameless events that are theirs.

    A nameless event is theirs if it is on a track on which they were named, such as the event of appearing.
    It is also theirs if it is on an earlier track on which they had the same stranger's label.
    """
    tracks = sa.select(*sightings.c[_TRACK_KEY]).where(sightings.c.person_id == person)
    on_own_track = sa.tuple_(*events.c[_TRACK_KEY]).in_(tracks)
    labels = connection.execute(
        sa.select(*events.c[_LABEL_KEY]).where(on_own_track, events.c.label != "").distinct()
    ).all()
    # If this were written as `person_id IS NULL`, SQLite would scan the index of all nameless events.
    is_nameless = sa.func.coalesce(events.c.person_id, 0) == 0
    for robot, stream_id, label in labels:
        in_stream = events.c.robot == robot, events.c.stream_id == stream_id
        last_events = sa.select(events.c.track, sa.func.max(events.c.cursor)).group_by(events.c.track)
        for track, last in connection.execute(last_events.where(*in_stream, events.c.label == label)).all():
            # An earlier label on such a track may be theirs too, from before they were recognised. A later
            # one shows that the track has passed to another stranger, whose events stay.
            is_theirs = sa.or_(events.c.label == "", events.c.cursor <= last)
            connection.execute(
                events.delete().where(is_nameless, *in_stream, events.c.track == track, is_theirs)
            )
    connection.execute(events.delete().where(is_nameless, on_own_track))
    for table in (events, sightings):
        connection.execute(table.delete().where(table.c.person_id == person))
