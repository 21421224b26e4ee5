"""Runs the migrations for Alembic, in the open transaction that `database.py` provides."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
