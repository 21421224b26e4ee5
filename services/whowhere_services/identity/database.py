"""Opens the gallery's SQLite file, migrates it, and hands out transactions."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import alembic.command
import alembic.config
import sqlalchemy as sa
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from whowhere.errors import InvalidInputError, UnavailableError


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.exists():
            try:
                # Appearance models are personal data.
                path.touch(mode=0o600)
            except OSError as error:
                raise InvalidInputError(f"cannot create the gallery {path}: {error.strerror}") from None
        # Without hide_parameters, names would show in logged errors.
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path.absolute())),
            hide_parameters=True,
            connect_args={"isolation_level": None},
        )
        self._migrate()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                # A writer locks before it reads, so that two processes cannot lose each other's views.
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield connection
        except sa.exc.DatabaseError as error:
            raise UnavailableError(f"cannot use the gallery {self._path}: {error.orig}") from None

    def _migrate(self) -> None:
        config = alembic.config.Config()
        config.set_main_option("script_location", "whowhere_services.identity:migrations")
        known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
        with self.transaction() as connection:
            revision = MigrationContext.configure(connection).get_current_revision()
            has_tables = bool(sa.inspect(connection).get_table_names())
        if has_tables and revision not in known:
            raise InvalidInputError(f"{self._path} is not a gallery, or is one from a newer whowhere")
        if revision != known[0]:
            with self.transaction(writes=True) as config.attributes["connection"]:
                alembic.command.upgrade(config, "head")
