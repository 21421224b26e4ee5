"""Stores and reads the sightings and events that gateways record."""

import hashlib
import heapq
import math
import time
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from whowhere import limits
from whowhere.errors import InvalidInputError, LimitError
from whowhere.results.history import RobotStatus
from whowhere.results.sightings import EventKind
from whowhere.v1 import identity_pb2
from whowhere_services.common.areas import MAX_AREAS
from whowhere_services.identity.storage import robots
from whowhere_services.identity.storage.people import possible_spellings, require_id, stored_spelling
from whowhere_services.identity.storage.schema import event_areas, events, people, sightings, state

Row = dict[str, Any]

_MAX_ROWS_PER_CALL = 10_000
_MAX_EVENTS_PER_RESPONSE = 500
_KINDS = {kind.value for kind in EventKind}
_KIND_NAMES = ", ".join(kind.name.lower() for kind in EventKind)
TRACK_KEY = "robot", "stream_id", "track"
_LABEL_KEY = "robot", "stream_id", "label"
_FIELDS = [field.name for field in identity_pb2.Sighting.DESCRIPTOR.fields if field.name != "areas"]
_EVENT_FIELDS = "kind", "area", "duration_s", "is_cut_off", "is_replay"
# A name that the gallery lacks was just forgotten or renamed, or was confirmed with no crop to learn from.
# Its events are dropped. Only these are kept, without the name, since watchers must still see the track move
# and end.
_KEPT_WITHOUT_NAME = {
    kind.value for kind in (EventKind.LEFT, EventKind.ENTERED, EventKind.EXITED, EventKind.LINGERING)
}

NAMED_EVENTS = sa.select(events, people.c.name).outerjoin(people)


def _insert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def _row(message: identity_pb2.Sighting, now_ns: int) -> Row:
    """Check a sighting, and return it as a row. A time that is missing or in the future becomes `now_ns`."""
    if not (math.isfinite(message.x) and math.isfinite(message.y) and 0 <= message.confidence <= 1):
        raise InvalidInputError("a sighting needs a finite x and y, and a confidence from 0 to 1")
    if message.track >= 2**63:
        raise InvalidInputError("a track's number must be under 2^63")
    limits.at_most(MAX_AREAS, len(message.areas), "areas of a sighting")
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
        "map": message.map and limits.checked_name(message.map, "the map's name"),
        "areas": "\n".join(sorted(set(map(_area_name, message.areas)))),
        "is_stranger": message.is_stranger,
    }


def _area_name(text: str) -> str:
    return limits.checked_name(text, "the area's name")


def split_areas(stored: str) -> list[str]:
    """Return the names in the column `areas`."""
    return stored.split("\n") if stored else []


def _event_row(message: identity_pb2.Event, now_ns: int) -> Row:
    if not 0 <= message.duration_s < math.inf:
        raise InvalidInputError("an event's duration must be finite, and not negative")
    own = {name: getattr(message, name) for name in _EVENT_FIELDS}
    return _row(message.sighting, now_ns) | own | {"area": message.area and _area_name(message.area)}


def _sighting(row: sa.Row[Any]) -> identity_pb2.Sighting:
    fields = row._mapping
    return identity_pb2.Sighting(areas=split_areas(row.areas), **{name: fields[name] for name in _FIELDS})


def event_message(row: sa.Row[Any]) -> identity_pb2.Event:
    """Convert a row of `NAMED_EVENTS`."""
    fields = row._mapping
    # The id is promised never to change, so neither may this text.
    key = "\n".join(str(fields[name]) for name in (*TRACK_KEY, "stamp_ns", "kind", "area"))
    return identity_pb2.Event(
        id=hashlib.sha256(key.encode()).hexdigest()[:32],
        sighting=_sighting(row),
        cursor=row.cursor,
        **{name: fields[name] for name in _EVENT_FIELDS},
    )


def check_kinds(kinds: Iterable[int]) -> None:
    """Raise `InvalidInputError` unless each is a kind of event that this release knows."""
    if not _KINDS.issuperset(kinds):
        raise InvalidInputError(f"the kinds of events are {_KIND_NAMES}")


def record(connection: sa.Connection, request: identity_pb2.RecordRequest) -> list[EventKind]:
    """Store what a gateway saw, and return the kinds of the events that were not stored before."""
    count = len(request.events) + len(request.sightings) + len(request.robots)
    limits.at_most(_MAX_ROWS_PER_CALL, count, "events and sightings")
    check_kinds(event.kind for event in request.events)
    now_ns = time.time_ns()
    try:
        event_rows = [_event_row(each, now_ns) for each in request.events]
        rows = [*event_rows, *(_row(each, now_ns) for each in request.sightings)]
        reports = [robots.checked(each) for each in request.robots]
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
    happened = [
        row
        for row, name in zip(event_rows, names, strict=False)
        if row["person_id"] or not name or row["kind"] in _KEPT_WITHOUT_NAME
    ]
    # Both lists keep their own order.
    merged = heapq.merge(_robot_events(connection, reports), happened, key=itemgetter("unix_ns"))
    return _append_events(connection, list(merged))


def time_robots_out(connection: sa.Connection) -> list[EventKind]:
    """Store that the robots on which no gateway reports are offline, and return the new events' kinds."""
    return _append_events(connection, _robot_events(connection, robots.timed_out(connection)))


def _robot_events(connection: sa.Connection, reports: list[RobotStatus]) -> list[Row]:
    """Update the robots' states, and return the rows of the events that this brings."""
    rows = [_event_row(event.to_proto(), time.time_ns()) for event in robots.apply(connection, reports)]
    for row in rows:
        del row["name"]
        row["person_id"] = None
    return rows


def _upsert_sightings(connection: sa.Connection, rows: Sequence[Row]) -> None:
    """Store sightings, keeping only the latest of each person on each track."""
    key = *TRACK_KEY, "person_id"
    last = {itemgetter(*key)(row): row for row in sorted(rows, key=itemgetter("stamp_ns"))}
    insert = _insert(connection, sightings)
    upsert = insert.on_conflict_do_update(
        index_elements=key,
        set_={name: value for name, value in insert.excluded.items() if name not in key},
        where=insert.excluded.stamp_ns > sightings.c.stamp_ns,
    )
    if last:
        names = sightings.c.keys()
        connection.execute(upsert, [{name: row[name] for name in names} for row in last.values()])


def _last_cursor(connection: sa.Connection) -> int:
    return int(connection.execute(sa.select(state.c.last_cursor)).scalar_one())


def _append_events(connection: sa.Connection, rows: Sequence[Row]) -> list[EventKind]:
    """Give the events the next cursors, store those that are new, and return their kinds."""
    if not rows:
        return []
    numbered = [row | {"cursor": cursor} for cursor, row in enumerate(rows, _last_cursor(connection) + 1)]
    insert = _insert(connection, events).on_conflict_do_nothing()
    returned = events.c["cursor", "kind", "unix_ns", "area", "areas"]
    new = connection.execute(insert.returning(*returned), numbered).all()
    if new:
        connection.execute(state.update().values(last_cursor=max(row.cursor for row in new)))
    by_area = [
        {"area": area, "unix_ns": row.unix_ns, "cursor": row.cursor}
        for row in new
        for area in {row.area, *split_areas(row.areas)} - {""}
    ]
    if by_area:
        connection.execute(event_areas.insert(), by_area)
    return [EventKind(row.kind) for row in new]


def delete_events(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> None:
    """Delete the events that meet every condition, with their rows in the index by area."""
    deleted = connection.scalars(events.delete().where(*conditions).returning(events.c.cursor)).all()
    for start in range(0, len(deleted), _MAX_ROWS_PER_CALL):
        some = deleted[start : start + _MAX_ROWS_PER_CALL]
        connection.execute(event_areas.delete().where(event_areas.c.cursor.in_(some)))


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
        NAMED_EVENTS.where(events.c.cursor > cursor).order_by(events.c.cursor).limit(_MAX_EVENTS_PER_RESPONSE)
    ).all()
    is_full = len(rows) == _MAX_EVENTS_PER_RESPONSE
    return identity_pb2.WatchEventsResponse(
        events=map(event_message, rows),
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
    tracks = sa.select(*sightings.c[TRACK_KEY]).where(sightings.c.person_id == person)
    on_own_track = sa.tuple_(*events.c[TRACK_KEY]).in_(tracks)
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
            delete_events(connection, is_nameless, *in_stream, events.c.track == track, is_theirs)
    delete_events(connection, is_nameless, on_own_track)
    delete_events(connection, events.c.person_id == person)
    connection.execute(sightings.delete().where(sightings.c.person_id == person))
