"""Searches the stored events, with keyset pagination by time and cursor.

Each filter has an index that is sorted by time, so one filter alone reads only the rows that it returns. With
several, the rows of the rarest filter are read, and the others are tested on them. The choice is made here,
because SQLite has no statistics to make it with.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.v1 import site_pb2
from whowhere_services.identity.storage import sightings
from whowhere_services.identity.storage.people import page_size, require_id
from whowhere_services.identity.storage.schema import event_areas, events

LATEST_NS = 2**63 - 1
# One call tests at most this many rows, so that no search holds the database for long.
_MAX_ROWS_TESTED = 20_000

Position = tuple[int, int]
"""This is an event's place in the order of time: its `unix_ns` and its cursor."""


class _Filter(NamedTuple):
    """Passes the events that have one of `values` in a column, which is the first of an index."""

    column: sa.Column[Any]
    values: Sequence[object]

    def as_test(self, span: "_Span") -> sa.ColumnElement[bool]:
        """Return the condition in a form for which the database does not choose this filter's index."""
        if self.column.table is events:
            return sa.func.coalesce(self.column, self.column).in_(self.values)
        same_event = event_areas.c.unix_ns == events.c.unix_ns, event_areas.c.cursor == events.c.cursor
        # PostgreSQL may read the area's rows first. Without the span, it would read those of all time.
        return sa.exists().where(self.column.in_(self.values), *same_event, span.holds(event_areas))


class _Span(NamedTuple):
    """Holds the positions between which to search. It includes neither of them."""

    low: Position
    high: Position
    is_descending: bool

    def holds(self, table: sa.Table) -> sa.ColumnElement[bool]:
        """Return the condition that a table's row lies in the span."""
        position = sa.tuple_(table.c.unix_ns, table.c.cursor)
        low, high = (sa.tuple_(*(sa.literal(n, sa.BigInteger) for n in end)) for end in (self.low, self.high))
        return sa.and_(position > low, position < high)

    def positions(self, table: sa.Table) -> sa.Select[Any]:
        """Select the positions in a table that lie in the span, in the order of the search."""
        columns = table.c.unix_ns, table.c.cursor
        order = (column.desc() if self.is_descending else column for column in columns)
        return sa.select(*columns).where(self.holds(table)).order_by(*order)

    def in_order(self, positions: Sequence[Position]) -> list[Position]:
        return sorted(positions, reverse=self.is_descending)

    def after(self, position: Position) -> "_Span":
        if self.is_descending:
            return self._replace(high=min(position, self.high))
        return self._replace(low=max(position, self.low))

    def through(self, position: Position) -> "_Span":
        unix_ns, cursor = position
        if self.is_descending:
            return self._replace(low=(unix_ns, cursor - 1))
        return self._replace(high=(unix_ns, cursor + 1))


def follow_indexes(connection: sa.Connection) -> None:
    """Make PostgreSQL read and join rows through their indexes in this transaction, as SQLite always does.

    Its planner misjudges how few rows a search needs, and would otherwise read every event.
    """
    if connection.dialect.name == "postgresql":
        settings = "enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit"
        connection.exec_driver_sql("; ".join(f"SET LOCAL {name} = off" for name in settings))


def checked_times(since_ns: int, until_ns: int) -> tuple[int, int]:
    """Return a request's two times, with no limit in place of an `until_ns` of 0."""
    if until_ns and until_ns < since_ns:
        raise InvalidInputError("the end of the time to search lies before its start")
    return since_ns, until_ns or LATEST_NS


def _span(request: site_pb2.ListEventsRequest) -> _Span:
    since_ns, until_ns = checked_times(request.since_unix_ns, request.until_unix_ns)
    # Cursors start at 1.
    span = _Span((since_ns, 0), (until_ns, 0), not request.oldest_first)
    if not request.page_token:
        return span
    token = re.fullmatch(r"([0-9]{1,19})-([0-9]{1,18})", request.page_token)
    if not token or int(token[1]) > LATEST_NS:
        raise InvalidInputError("the page token is not one that this service gave")
    return span.after((int(token[1]), int(token[2])))


def _filters(connection: sa.Connection, request: site_pb2.ListEventsRequest) -> list[_Filter]:
    """Return the request's filters. Those that are usually rare come first."""
    sightings.check_kinds(request.kinds)
    filters = []
    if request.name or request.person:
        filters.append(_Filter(events.c.person_id, [require_id(connection, request.name, request.person)]))
    for column in (events.c.label, event_areas.c.area, events.c.robot):
        if text := getattr(request, column.name):
            filters.append(_Filter(column, [limits.checked_name(text, f"the {column.name}")]))
    if request.strangers_only:
        filters.append(_Filter(events.c.is_stranger, [True]))
    if request.kinds:
        filters.append(_Filter(events.c.kind, sorted(set(request.kinds))))
    return filters


def _fetch(connection: sa.Connection, queries: Sequence[sa.Select[Any]], span: _Span) -> list[Position]:
    """Run queries for positions in one statement, and return all of their rows in the order of the search."""
    rows = connection.execute(sa.union_all(*(query.subquery().select() for query in queries)))
    return span.in_order([(unix_ns, cursor) for unix_ns, cursor in rows])


def _reach(connection: sa.Connection, chosen: _Filter, span: _Span) -> Position | None:
    """Return how far one call gets by reading a filter's rows. None means that it gets to the end."""
    last = span.positions(chosen.column.table).offset(_MAX_ROWS_TESTED // len(chosen.values) - 1).limit(1)
    found = _fetch(connection, [last.where(chosen.column == value) for value in chosen.values], span)
    return found[0] if found else None


def _rarest(
    connection: sa.Connection, filters: list[_Filter], span: _Span
) -> tuple[_Filter, Position | None]:
    """Return the filter whose rows take one call furthest, and how far that is."""
    if len(filters) == 1:
        return filters[0], None
    by_reach = {}
    for each in filters:
        if (reach := _reach(connection, each, span)) is None:
            return each, None
        by_reach[reach] = each
    furthest = span.in_order(list(by_reach))[-1]
    return by_reach[furthest], furthest


def _search(
    connection: sa.Connection, filters: list[_Filter], span: _Span, count: int
) -> tuple[list[Position], Position | None]:
    """Return the first `count` positions that pass every filter, and where the search was cut short."""
    if not filters:
        return _fetch(connection, [span.positions(events).limit(count)], span), None
    rarest, reach = _rarest(connection, filters, span)
    span = span.through(reach) if reach else span
    query = span.positions(rarest.column.table).limit(count)
    if tests := [each.as_test(span) for each in filters if each is not rarest]:
        query = query.where(*tests)
        if rarest.column.table is event_areas:
            query = query.join_from(event_areas, events, events.c.cursor == event_areas.c.cursor)
            query = query.where(span.holds(events))
    queries = [query.where(rarest.column == value) for value in rarest.values]
    return _fetch(connection, queries, span)[:count], reach


def page(connection: sa.Connection, request: site_pb2.ListEventsRequest) -> site_pb2.ListEventsResponse:
    """Return one page of the events that pass every filter."""
    follow_indexes(connection)
    size, span = page_size(request.page_size), _span(request)
    # One more than a page shows whether there is another.
    found, stop = _search(connection, _filters(connection, request), span, size + 1)
    if len(found) > size:
        found, stop = found[:size], found[size - 1]
    cursors = [cursor for _, cursor in found]
    rows = connection.execute(sightings.NAMED_EVENTS.where(events.c.cursor.in_(cursors)))
    by_cursor = {row.cursor: sightings.event_message(row) for row in rows}
    return site_pb2.ListEventsResponse(
        events=[by_cursor[cursor] for cursor in cursors],
        next_page_token=f"{stop[0]}-{stop[1]}" if stop else "",
    )
