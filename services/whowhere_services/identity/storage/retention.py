"""Deletes old sightings, events, robots and audit records, and finishes any scrub that was interrupted."""

import asyncio
import time

import sqlalchemy as sa
import structlog

from whowhere.errors import UnavailableError
from whowhere_services.identity.storage.async_database import AsyncDatabase
from whowhere_services.identity.storage.schema import audit, events, robots, sightings, state
from whowhere_services.identity.storage.sightings import delete_events

_DAY_S = 86_400
_MAX_PAUSE_S = 60
# A backlog is deleted in batches, so that other writers get the lock in between.
_MAX_ROWS_PER_DELETE = 5000

_log = structlog.get_logger()


def set_days(connection: sa.Connection, days: dict[str, float]) -> None:
    """Store `keep_days`, `audit_days` or both in the gallery, for all replicas."""
    connection.execute(state.update().values(days))


def _days(connection: sa.Connection) -> dict[sa.Table, float]:
    row = connection.execute(sa.select(state)).one()
    return {events: row.keep_days, sightings: row.keep_days, robots: row.keep_days, audit: row.audit_days}


def _expired(table: sa.Table, days: float) -> sa.Select[tuple[object]]:
    oldest_ns = time.time_ns() - int(days * _DAY_S * 10**9)
    return sa.select(*table.primary_key).where(table.c.stored_ns < oldest_ns).limit(_MAX_ROWS_PER_DELETE)


def _has_expired(connection: sa.Connection, table: sa.Table, days: float) -> bool:
    return connection.execute(_expired(table, days).limit(1)).first() is not None


def _delete_some(connection: sa.Connection, table: sa.Table, days: float) -> None:
    is_expired = sa.tuple_(*table.primary_key).in_(_expired(table, days))
    if table is events:
        delete_events(connection, is_expired)
    else:
        connection.execute(table.delete().where(is_expired))


async def delete_expired(database: AsyncDatabase) -> float:
    """Delete the rows that have expired, and return the seconds until this should run again."""
    try:
        kept = await database.read(_days)
        for table, days in kept.items():
            while await database.read(_has_expired, table, days):
                await database.write(_delete_some, table, days)
    except UnavailableError as error:
        _log.warning("old rows could not be deleted", cause=str(error))
        return _MAX_PAUSE_S
    # A row should not outlive its time by much more than a tenth.
    shortest_retention_s = min(kept.values()) * _DAY_S
    return min(max(shortest_retention_s / 10, 1), _MAX_PAUSE_S)


async def delete_expired_forever(database: AsyncDatabase, pause_s: float) -> None:
    """Delete expired rows at intervals, and finish any scrub. The first pause is `pause_s`."""
    while True:
        await asyncio.sleep(pause_s)
        pause_s = await delete_expired(database)
        try:
            await database.scrub()
        except UnavailableError as error:
            _log.warning("an earlier forgetting could not be finished", cause=str(error))
