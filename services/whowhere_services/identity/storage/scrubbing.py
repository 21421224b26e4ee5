"""Rewrites the gallery's files after a person is forgotten, since they keep the bytes of deleted rows.

Such a rewrite is called a scrub. The need for one is stored in the same transaction as the deletion, so a
scrub that was interrupted is finished later. It is stored outside the tables, and so is no part of the
gallery's format.
"""

import time

import sqlalchemy as sa
import structlog

from whowhere_services.identity.storage.database import Database

_TABLES = "people, outfits, view_checksums, sightings, events, event_areas"
# A rewrite locks readers out. Before that of a large gallery, other replicas get time to read the deletion.
_LARGE_BYTES = 50 * 2**20
_REPLICAS_WAIT_S = 1.0
_OLD_READERS_WAIT_S = 20.0
# This query counts the transactions that keep deleted rows alive. They are older readers of this database,
# and older writers of any database on the server. Autovacuum, which has no user, keeps none alive.
_OLD_READERS = sa.text(
    "SELECT count(*) FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND usesysid IS NOT NULL "
    "AND greatest(CASE WHEN datname = current_database() THEN age(backend_xmin) END, age(backend_xid)) "
    ">= age(CAST(:deletion AS xid))"
)


def _is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def request(connection: sa.Connection, person: int) -> None:
    """Note that the bytes of the person with this id are still in the files. An id of 0 clears the note."""
    if _is_sqlite(connection):
        connection.exec_driver_sql(f"PRAGMA user_version = {person:d}")
    else:
        connection.exec_driver_sql(f"COMMENT ON TABLE state IS '{person or ''}'")


def pending(connection: sa.Connection) -> int:
    """Return the id of the last person whose bytes may still be in the files, or 0."""
    if _is_sqlite(connection):
        return int(connection.exec_driver_sql("PRAGMA user_version").scalar_one())
    comment = connection.exec_driver_sql("SELECT obj_description('state'::regclass, 'pg_class')").scalar()
    return int(comment) if comment and comment.isdecimal() else 0


def scrub(database: Database) -> None:
    """Rewrite the files, if they may still hold a forgotten person's bytes."""
    with database.transaction() as connection:
        if not (person := pending(connection)):
            return
        is_large = _size(connection) > _LARGE_BYTES
    if is_large:
        time.sleep(_REPLICAS_WAIT_S)
    (_rewrite_sqlite if database.is_file else _rewrite_postgresql)(database)
    with database.transaction(writes=True) as connection:
        # Another replica may have forgotten somebody else since the rewrite.
        if pending(connection) == person:
            request(connection, 0)
    for copy in database.copies_before_migrations():
        structlog.get_logger().warning("a copy may still hold the person; delete it", file=str(copy))


def _size(connection: sa.Connection) -> int:
    query = (
        "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        if _is_sqlite(connection)
        else "SELECT pg_database_size(current_database())"
    )
    return int(connection.exec_driver_sql(query).scalar_one())


def _rewrite_sqlite(database: Database) -> None:
    with database.autocommitting() as connection:
        # Even with secure_delete, pages keep copies of rows that moved.
        connection.exec_driver_sql("VACUUM")
        # We never switch a write-ahead log on, but a user's backup tool may have.
        if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            raise database.unavailable("another program keeps its write-ahead log from being emptied")


def _rewrite_postgresql(database: Database) -> None:
    with database.autocommitting() as connection:
        # VACUUM FULL copies the deleted rows that an older transaction can still see. The deletion was the
        # last transaction to change `state`, or came before it.
        deletion = connection.exec_driver_sql("SELECT xmin::text FROM state").scalar_one()
        deadline = time.monotonic() + _OLD_READERS_WAIT_S
        while connection.execute(_OLD_READERS, {"deletion": deletion}).scalar_one():
            if time.monotonic() > deadline:
                raise database.unavailable("an open transaction, such as a backup's, still reads the person")
            time.sleep(0.05)
        connection.exec_driver_sql(f"VACUUM FULL {_TABLES}")
