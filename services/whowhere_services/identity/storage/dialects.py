"""Holds what differs between a gallery in SQLite and one in PostgreSQL."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from whowhere.errors import InvalidInputError

# People's names must not show in logged errors. Nor may they stay in memory in SQLAlchemy's cache of
# statements, which keeps the parameters of each statement's first use.
_PRIVACY_OPTIONS: dict[str, Any] = {"hide_parameters": True, "query_cache_size": 0}
_LOCK_WAIT_S = 30

# The URL may override each of these. Without the timeouts, a network that drops every packet would block a
# thread for minutes.
_LIBPQ_OPTIONS = {
    "application_name": "whowhere",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}
# This is the key of the PostgreSQL advisory lock that every writer takes.
_WRITERS_LOCK = int.from_bytes(b"whowhere", "big")


@dataclass(frozen=True)
class Dialect:
    """Holds a database's engine, and the statements that begin its transactions.

    `begin_writing` takes a lock, so writers take turns. Each then reads what the last one wrote, and events'
    cursors rise in the order of the commits.
    """

    engine: sa.Engine
    display_name: str
    """Messages show this as the location. It holds no password."""
    begin_reading: str
    begin_writing: Sequence[str]
    path: Path | None = None
    """This is the SQLite file, or None for PostgreSQL."""


def open_dialect(location: str, *, is_read_only: bool = False) -> Dialect:
    """Return the dialect for a postgresql:// URL, or for the path of a SQLite file, which may be new."""
    if re.match(r"\s*[\w+]+:/", location):
        return _postgresql(location, is_read_only)
    return _sqlite(Path(location), is_read_only)


def _sqlite(path: Path, is_read_only: bool) -> Dialect:
    if is_read_only and not path.exists():
        raise InvalidInputError(f"the gallery {path} does not exist; `whowhere enroll` makes one")
    if not path.exists():
        try:
            # Appearance models are personal data.
            path.touch(mode=0o600)
        except OSError as error:
            raise InvalidInputError(f"cannot create the gallery {path}: {error.strerror}") from None
    # After a crash, the journal of the unfinished write must be rolled back before anybody can read.
    mode = "ro" if is_read_only and not Path(f"{path.resolve()}-journal").exists() else "rw"
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=path.absolute().as_uri(), query={"uri": "true", "mode": mode}),
        connect_args={"isolation_level": None, "timeout": _LOCK_WAIT_S, "cached_statements": 0},
        **_PRIVACY_OPTIONS,
    )
    return Dialect(engine, str(path), "BEGIN", ["PRAGMA secure_delete = ON", "BEGIN IMMEDIATE"], path)


def _postgresql(text: str, is_read_only: bool) -> Dialect:
    # No message here quotes the URL. An ambiguous URL is refused, since part of its password could be taken
    # for the host, which messages do show.
    if re.search(r"[@?].*@", text):
        raise InvalidInputError("in the gallery's URL, write an @ in a user or password as %40, and ? as %3F")
    try:
        url = sa.make_url(text.strip())
        if url.get_backend_name().lower() not in ("postgres", "postgresql"):
            raise InvalidInputError("the gallery must be a file's path, or a postgresql:// URL")
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg", query={**_LIBPQ_OPTIONS, **url.query}),
            pool_pre_ping=True,
            isolation_level="READ COMMITTED",
            execution_options={"postgresql_readonly": is_read_only},
            **_PRIVACY_OPTIONS,
        )
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidInputError(
            "the gallery's URL must be postgresql://USER:PASSWORD@HOST:PORT/NAME"
        ) from None
    writing = (
        # If a replica hangs while it holds the lock, the server ends its session, which frees the lock.
        f"SET LOCAL idle_in_transaction_session_timeout = '{_LOCK_WAIT_S // 2}s'; "
        f"SET LOCAL lock_timeout = '{_LOCK_WAIT_S}s'; "
        f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
    )
    display_name = sa.URL.create("postgresql", host=url.host, port=url.port, database=url.database)
    return Dialect(engine, str(display_name), "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", [writing])
