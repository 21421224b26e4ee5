"""Alembic's entry point. `database.py` hands it an open transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
