"""Deletes sightings, events and audit records once they are old, and finishes interrupted forgettings."""

import asyncio
import time

import sqlalchemy as sa
import structlog

from whowhere.errors import UnavailableError
from whowhere_services.identity.storage.async_database import AsyncDatabase
from whowhere_services.identity.storage.schema import audit, events, sightings, state

_DAY_S = 86_400
_MAX_PAUSE_S = 60
# A backlog goes in pieces, between which others can write.
_MAX_ROWS_PER_DELETE = 5000

_log = structlog.get_logger()


def set_days(connection: sa.Connection, days: dict[str, float]) -> None:
    connection.execute(state.update().values(days))


def _days(connection: sa.Connection) -> dict[sa.Table, float]:
    row = connection.execute(sa.select(state)).one()
    return {events: row.keep_days, sightings: row.keep_days, audit: row.audit_days}


def _expired(table: sa.Table, days: float) -> sa.Select[tuple[object]]:
    oldest_ns = time.time_ns() - int(days * _DAY_S * 10**9)
    return sa.select(*table.primary_key).where(table.c.stored_ns < oldest_ns).limit(_MAX_ROWS_PER_DELETE)


def _has_expired(connection: sa.Connection, table: sa.Table, days: float) -> bool:
    return connection.execute(_expired(table, days).limit(1)).first() is not None


def _delete_some(connection: sa.Connection, table: sa.Table, days: float) -> None:
    connection.execute(table.delete().where(sa.tuple_(*table.primary_key).in_(_expired(table, days))))


async def delete_expired(database: AsyncDatabase) -> float:
    """Returns the seconds until the next sweep is due."""
    try:
        kept = await database.read(_days)
        for table, days in kept.items():
            while await database.read(_has_expired, table, days):
                await database.write(_delete_some, table, days)
    except UnavailableError as error:
        _log.warning("old rows could not be deleted", cause=str(error))
        return _MAX_PAUSE_S
    return min(max(min(kept.values()) * _DAY_S / 10, 1), _MAX_PAUSE_S)


async def delete_expired_forever(database: AsyncDatabase, pause_s: float) -> None:
    while True:
        await asyncio.sleep(pause_s)
        pause_s = await delete_expired(database)
        try:
            await database.scrub()
        except UnavailableError as error:
            _log.warning("an earlier forgetting could not be finished", cause=str(error))
