"""Opens the gallery's database, migrates it, and hands out transactions."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import alembic.command
import alembic.config
import sqlalchemy as sa
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from whowhere.errors import InvalidInputError, UnavailableError
from whowhere_services.identity.engines import open_backend


class Database:
    def __init__(self, location: str | Path) -> None:
        """`location` is a SQLite file, or a postgresql:// URL."""
        self._backend = open_backend(str(location))
        self.is_file = self._backend.engine.name == "sqlite"
        self._migrate()

    def close(self) -> None:
        self._backend.engine.dispose()

    def unavailable(self, cause: str) -> UnavailableError:
        return UnavailableError(f"cannot use the gallery {self._backend.shown}: {cause}")

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[sa.Connection]:
        """A reader sees one moment of the database. A writer is the only one, among all replicas."""
        with self._connection() as connection:
            for statement in self._backend.begin_writing if writes else [self._backend.begin_reading]:
                connection.exec_driver_sql(statement)
            yield connection

    def scrub(self) -> None:
        """Rewrite a SQLite file. Even with secure_delete, pages keep copies of rows that moved."""
        if not self.is_file:
            return
        with self._connection() as connection:
            connection.exec_driver_sql("VACUUM")
            # We never switch a write-ahead log on, but a user's backup tool may have.
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise self.unavailable("another program keeps its write-ahead log from being emptied")

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        try:
            with self._backend.engine.begin() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            # The lines after the first may quote a row.
            raise self.unavailable(str(error.orig).partition("\n")[0]) from None

    def _migrate(self) -> None:
        config = alembic.config.Config()
        config.set_main_option("script_location", "whowhere_services.identity:migrations")
        known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
        with self.transaction() as connection:
            if _revision(connection) == known[0]:
                return
        with self.transaction(writes=True) as connection:
            # Read again, since a replica that started with this one may have had the lock first.
            if sa.inspect(connection).get_table_names() and _revision(connection) not in known:
                raise InvalidInputError(
                    f"{self._backend.shown} is not a gallery, or is one from a newer whowhere"
                )
            config.attributes["connection"] = connection
            alembic.command.upgrade(config, "head")


def _revision(connection: sa.Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()
