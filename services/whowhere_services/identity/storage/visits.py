"""Works out where a person was, from the events of the tracks that they were on.

A track is not a person. It is theirs from the verdict that names them until another verdict. The time before
a verdict goes with that verdict, and so does the time in which they had a stranger's label.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import sqlalchemy as sa

from whowhere.results.history import Visit, joined_visits
from whowhere.v1 import identity_pb2 as pb
from whowhere.v1 import site_pb2
from whowhere_services.identity.storage.history import LATEST_NS, checked_times, follow_indexes
from whowhere_services.identity.storage.people import require_id
from whowhere_services.identity.storage.schema import events, sightings
from whowhere_services.identity.storage.sightings import TRACK_KEY, split_areas

# One call reads about this many tracks. A longer time is answered in parts.
_MAX_TRACKS = 300
_COLUMNS = events.c[(*TRACK_KEY, "cursor", "kind", "person_id", "label", "map", "areas", "unix_ns")]
_VERDICTS = pb.EVENT_KIND_IDENTIFIED, pb.EVENT_KIND_STRANGER, pb.EVENT_KIND_UNIDENTIFIED

TrackKey = tuple[str, str, int]
EventRow = Any
"""This is a row of `_COLUMNS`, so its first three values are its `TrackKey`."""


def _on_track(table: sa.FromClause, other: sa.FromClause) -> sa.ColumnElement[bool]:
    return sa.and_(*(table.c[name] == other.c[name] for name in TRACK_KEY))


def _named_tracks(person: int, since_ns: int, until_ns: int) -> sa.Subquery:
    """Select the tracks on which a person was named and that overlap a time, with their last sightings."""
    own = events.alias()
    first = sa.select(own.c.unix_ns).where(_on_track(own, sightings)).order_by(own.c.stamp_ns).limit(1)
    last = sightings.c.unix_ns.label("last_ns"), sightings.c.label.label("last_label")
    query = sa.select(*sightings.c[TRACK_KEY], *last).where(
        sightings.c.person_id == person,
        sightings.c.unix_ns >= since_ns,
        sa.or_(sightings.c.unix_ns < until_ns, first.scalar_subquery() < until_ns),
    )
    return query.subquery()


def _labelled_tracks(namings: Sequence[EventRow], since_ns: int) -> sa.Subquery:
    """Select the tracks that had the same label as one of these events, in the same stream."""
    naming, labelled = events.alias(), events.alias()
    same_label = (labelled.c[name] == naming.c[name] for name in ("robot", "stream_id", "label"))
    query = sa.select(*labelled.c[TRACK_KEY]).join_from(naming, labelled, sa.and_(*same_label))
    is_chosen = naming.c.cursor.in_([row.cursor for row in namings])
    # A label is a stranger's only before they are named.
    in_time = labelled.c.unix_ns >= since_ns, labelled.c.unix_ns <= naming.c.unix_ns
    return query.where(is_chosen, *in_time).distinct().subquery()


def _ownership(rows: Sequence[EventRow], person: int, labels: set[str]) -> list[bool]:
    """Say for each of a track's events whether the track was the person's from that event to the next."""
    verdicts: list[bool | None] = []
    verdict = None
    for row in rows:
        if row.kind == pb.EVENT_KIND_IDENTIFIED:
            verdict = row.person_id == person
        elif row.kind in _VERDICTS:
            verdict = row.label in labels if row.label else None
        verdicts.append(verdict)
    owned, following = [], False
    for verdict in reversed(verdicts):
        following = following if verdict is None else verdict
        owned.append(following)
    return owned[::-1]


def _parts(
    rows: Sequence[EventRow], owned: list[bool], since_ns: int, until_ns: int, last_ns: int | None
) -> Iterator[Visit]:
    """Yield the part of a visit that lies between each of a track's events and the next.

    `last_ns` is the person's last sighting on the track, if they were named on it.
    """
    times_ns = [*(row.unix_ns for row in rows), last_ns or 0]
    for row, is_owned, (start_ns, end_ns) in zip(rows, owned, pairwise(times_ns), strict=True):
        start_ns, end_ns = max(start_ns, since_ns), min(end_ns, until_ns, last_ns or LATEST_NS)
        if is_owned and start_ns < end_ns:
            for area in split_areas(row.areas) or [""]:
                yield Visit(area, row.map, (row.robot,), start_ns, end_ns)


def visits(connection: sa.Connection, request: site_pb2.ListVisitsRequest) -> site_pb2.ListVisitsResponse:
    follow_indexes(connection)
    person = require_id(connection, request.name)
    since_ns, until_ns = checked_times(request.since_unix_ns, request.until_unix_ns)
    ends = sa.select(sightings.c.unix_ns).where(
        sightings.c.person_id == person, sightings.c.unix_ns > since_ns, sightings.c.unix_ns < until_ns
    )
    next_ns = connection.scalar(ends.order_by(sightings.c.unix_ns).offset(_MAX_TRACKS).limit(1))
    until_ns = next_ns or until_ns

    named = _named_tracks(person, since_ns, until_ns)
    rows: Sequence[EventRow] = connection.execute(
        sa.select(*_COLUMNS, named.c.last_ns, named.c.last_label).join_from(
            named, events, _on_track(events, named)
        )
    ).all()
    last_ns: dict[TrackKey, int] = {row[:3]: row.last_ns for row in rows}
    labels: dict[tuple[str, str], set[str]] = defaultdict(set)
    # Somebody who was named after they had gone has no event with that name. Their sighting has their label.
    namings = [row for row in rows if row.label and (row.person_id == person or row.label == row.last_label)]
    for row in namings:
        labels[row[:2]].add(row.label)
    if namings:
        labelled = _labelled_tracks(namings, since_ns)
        more = connection.execute(
            sa.select(*_COLUMNS).join_from(labelled, events, _on_track(events, labelled))
        )
        rows = [*rows, *(row for row in more if row[:3] not in last_ns)]

    by_track: dict[TrackKey, list[EventRow]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.cursor):
        by_track[row[:3]].append(row)
    parts: list[Visit] = []
    for key, own in by_track.items():
        parts += _parts(own, _ownership(own, person, labels[key[:2]]), since_ns, until_ns, last_ns.get(key))
    return site_pb2.ListVisitsResponse(
        visits=[visit.to_proto() for visit in joined_visits(parts)], next_unix_ns=next_ns
    )
