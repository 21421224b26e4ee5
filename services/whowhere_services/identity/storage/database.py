"""Opens the gallery's database, migrates it, and hands out transactions."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from glob import escape
from pathlib import Path
from typing import Literal

import sqlalchemy as sa
import structlog

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere_services.identity.storage.dialects import open_dialect
from whowhere_services.identity.storage.schema import FORMATS

Access = Literal["write", "read", "export"]
"""`read` changes no byte. `export` adds only the audit records of exports, and those only where it can."""

# Alembic keeps a database's revision in this table.
_REVISION = sa.table("alembic_version", sa.column("version_num"))


class LockedError(UnavailableError):
    """Says that another writer has held a SQLite file for too long. The file itself is not damaged."""


class Database:
    """Gives blocking access to the gallery's tables, which are always in the present format."""

    def __init__(self, location: str | Path, access: Access = "write") -> None:
        """`location` is a SQLite file, or a postgresql:// URL."""
        self.access = access
        self._cleanup = ExitStack()
        self._open(str(location), is_read_only=access != "write")
        self._display_name, self._path = self._dialect.display_name, self._dialect.path
        self.is_file = self._path is not None
        with self.transaction() as connection:
            is_current = self._format(connection) == FORMATS[-1]
        if access == "export":
            if is_current and self._may_write():
                self._open(str(location), is_read_only=False)
            else:
                self.access = "read"
                structlog.get_logger().warning("the gallery is left as it is, so exports get no audit record")
        if not is_current:
            if self.access == "read":
                self._switch_to_private_copy()
            self._migrate()

    def close(self) -> None:
        self._cleanup.close()

    def unavailable(self, cause: str) -> UnavailableError:
        """Return the error to raise for this cause. It shows no password."""
        return UnavailableError(f"cannot use the gallery {self._display_name}: {cause}")

    def copies_before_migrations(self) -> list[Path]:
        """Return the copies of a SQLite file that migrations have left beside it."""
        return sorted(self._path.parent.glob(f"{escape(self._path.name)}.format-*.db")) if self._path else []

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[sa.Connection]:
        """Yield a connection in a transaction.

        A reader sees a snapshot of the database. A writer is the only writer among all replicas.
        """
        with self._errors_translated(), self._dialect.engine.begin() as connection:
            for statement in self._dialect.begin_writing if writes else [self._dialect.begin_reading]:
                connection.exec_driver_sql(statement)
            yield connection

    @contextmanager
    def autocommitting(self) -> Iterator[sa.Connection]:
        """Yield a connection for statements that cannot run in a transaction, such as VACUUM."""
        with self._errors_translated(), self._dialect.engine.connect() as connection:
            # Our SQLite connections begin no transaction by themselves.
            yield connection if self.is_file else connection.execution_options(isolation_level="AUTOCOMMIT")

    def _open(self, location: str, *, is_read_only: bool) -> None:
        self._dialect = open_dialect(location, is_read_only=is_read_only)
        self._cleanup.callback(self._dialect.engine.dispose)

    def _may_write(self) -> bool:
        if self._path:
            # The folder must be writable too, since SQLite writes its journal there. The mode is checked as
            # well, since os.access always says yes to root.
            places = self._path, self._path.resolve().parent
            return all(os.access(each, os.W_OK) and each.stat().st_mode & 0o222 for each in places)
        with self.transaction() as connection:
            query = "SELECT has_table_privilege('audit', 'INSERT') AND NOT pg_is_in_recovery()"
            return bool(connection.exec_driver_sql(query).scalar_one())

    @contextmanager
    def _errors_translated(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            # Only the first line is kept, since the others may quote a row with personal data.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            failure = self.unavailable(cause)
            raise (LockedError(failure) if cause == "database is locked" else failure) from None

    def _format(self, connection: sa.Connection) -> str | None:
        """Return the database's Alembic revision, or None if the database is empty."""
        tables = sa.inspect(connection).get_table_names()
        found: str | None = connection.scalar(_REVISION.select()) if _REVISION.name in tables else None
        if tables and found not in FORMATS:
            raise InvalidInputError(f"{self._display_name} is not a gallery, or is one from a newer whowhere")
        return found

    def _switch_to_private_copy(self) -> None:
        """Switch to a temporary copy, since a file of an older format must not be changed."""
        if not self.is_file:
            raise InvalidInputError(f"{self._display_name} holds no gallery yet; `whowhere enroll` makes one")
        copy = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "gallery.db")
        self._copy_to(copy)
        self._open(str(copy), is_read_only=False)

    def _copy_to(self, copy: Path) -> None:
        with self.transaction() as connection, closing(sqlite3.connect(copy)) as target:
            source = connection.connection.driver_connection
            assert isinstance(source, sqlite3.Connection)
            source.backup(target)

    def _migrate(self) -> None:
        # Alembic takes a tenth of a second to import, and a gallery of the present format does not need it.
        import alembic.command
        import alembic.config

        config = alembic.config.Config()
        config.set_main_option("script_location", "whowhere_services.identity.storage:migrations")
        with self.transaction(writes=True) as connection:
            # Read again, since a replica that started with this one may have had the lock first.
            if (found := self._format(connection)) == FORMATS[-1]:
                return
            if found and self._path and self.access == "write":
                self._keep_copy(self._path, found)
            config.attributes["connection"] = connection
            alembic.command.upgrade(config, "head")

    def _keep_copy(self, path: Path, old_format: str) -> None:
        """Back up a SQLite file before it is migrated."""
        # mkstemp gives a new name, so no earlier copy is replaced, and a file that only its owner can read.
        descriptor, name = tempfile.mkstemp(".db", f"{path.name}.format-{old_format}-", path.parent)
        os.close(descriptor)
        try:
            self._copy_to(Path(name))
        except UnavailableError:
            Path(name).unlink()
            raise
        structlog.get_logger().warning("migrating the gallery; delete its copy once all is well", copy=name)
