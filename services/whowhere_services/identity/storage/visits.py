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
from whowhere_services.identity.storage.history import LATEST_NS, checked_times
from whowhere_services.identity.storage.people import require_id
from whowhere_services.identity.storage.schema import events, sightings
from whowhere_services.identity.storage.sightings import TRACK_KEY, split_areas

# One call reads about this many tracks. A longer time is answered in parts.
_MAX_TRACKS = 300
_COLUMNS = events.c[(*TRACK_KEY, "cursor", "kind", "person_id", "label", "map", "areas", "unix_ns")]
_VERDICTS = pb.EVENT_KIND_IDENTIFIED, pb.EVENT_KIND_STRANGER, pb.EVENT_KIND_UNIDENTIFIED

TrackKey = tuple[str, str, int]


def _on_track(table: sa.FromClause, other: sa.FromClause) -> sa.ColumnElement[bool]:
    return sa.and_(*(table.c[name] == other.c[name] for name in TRACK_KEY))


def _named_tracks(person: int, since_ns: int, until_ns: int) -> sa.Subquery:
    """Select the tracks on which a person was named and that overlap a time, with their last sightings."""
    own = events.alias()
    # The addition keeps the database from using an index on time, where that on the track is far quicker.
    began_ns = sa.select(sa.func.min(own.c.unix_ns + 0)).where(_on_track(own, sightings)).scalar_subquery()
    query = sa.select(*sightings.c[TRACK_KEY], sightings.c.unix_ns.label("last_ns")).where(
        sightings.c.person_id == person,
        sightings.c.unix_ns >= since_ns,
        sa.or_(sightings.c.unix_ns < until_ns, began_ns < until_ns),
    )
    return query.subquery()


def _labelled_tracks(named: sa.Subquery, person: int, since_ns: int) -> sa.Subquery:
    """Select the tracks that had a label with which the person was later named."""
    naming, labelled = events.alias(), events.alias()
    labels = (
        sa.select(naming.c.robot, naming.c.stream_id, naming.c.label)
        .join_from(named, naming, _on_track(naming, named))
        .where(naming.c.person_id + 0 == person, naming.c.label != "")
        .distinct()
        .subquery()
    )
    same_label = sa.and_(*(labelled.c[column.name] == column for column in labels.c))
    query = sa.select(*labelled.c[TRACK_KEY]).join_from(labels, labelled, same_label)
    return query.where(labelled.c.unix_ns + 0 >= since_ns).distinct().subquery()


def _ownership(rows: Sequence[sa.Row[Any]], person: int, labels: set[str]) -> list[bool]:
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
    rows: Sequence[sa.Row[Any]], owned: list[bool], since_ns: int, until_ns: int, last_ns: int | None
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
    person = require_id(connection, request.name)
    since_ns, until_ns = checked_times(request.since_unix_ns, request.until_unix_ns)
    ends = sa.select(sightings.c.unix_ns).where(
        sightings.c.person_id == person, sightings.c.unix_ns > since_ns, sightings.c.unix_ns < until_ns
    )
    next_ns = connection.scalar(ends.order_by(sightings.c.unix_ns).offset(_MAX_TRACKS).limit(1))
    until_ns = next_ns or until_ns

    named = _named_tracks(person, since_ns, until_ns)
    rows = connection.execute(
        sa.select(*_COLUMNS, named.c.last_ns).join_from(named, events, _on_track(events, named))
    ).all()
    last_ns: dict[TrackKey, int] = {row[:3]: row.last_ns for row in rows}
    labels: dict[tuple[str, str], set[str]] = defaultdict(set)
    for row in rows:
        if row.label and row.person_id == person:
            labels[row[:2]].add(row.label)
    if labels:
        labelled = _labelled_tracks(named, person, since_ns)
        more = connection.execute(
            sa.select(*_COLUMNS).join_from(labelled, events, _on_track(events, labelled))
        )
        rows = [*rows, *(row for row in more if row[:3] not in last_ns)]

    by_track: dict[TrackKey, list[sa.Row[Any]]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.cursor):
        by_track[row[:3]].append(row)
    parts: list[Visit] = []
    for key, own in by_track.items():
        parts += _parts(own, _ownership(own, person, labels[key[:2]]), since_ns, until_ns, last_ns.get(key))
    return site_pb2.ListVisitsResponse(
        visits=[visit.to_proto() for visit in joined_visits(parts)], next_unix_ns=next_ns
    )
