"""Migrates to format 0002, which adds sightings, events, audit records and the state that replicas share."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _create_seen(name: str, *own: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("robot", sa.Text, nullable=False),
        sa.Column("stream_id", sa.Text, nullable=False),
        sa.Column("track", sa.BigInteger, nullable=False),
        sa.Column("stamp_ns", sa.BigInteger, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("confidence", sa.Float, nullable=False),
        sa.Column("frame", sa.Text, nullable=False),
        sa.Column("x", sa.Float),
        sa.Column("y", sa.Float),
        sa.Column("unix_ns", sa.BigInteger, nullable=False),
        sa.Column("stored_ns", sa.BigInteger, nullable=False, index=True),
        *own,
    )


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        # This copies the table into one that never reuses an id. PostgreSQL's table already behaves so.
        with op.batch_alter_table("people", recreate="always", table_kwargs={"sqlite_autoincrement": True}):
            pass
    else:
        # The planner's statistics would keep samples of these after a person is forgotten.
        op.execute("ALTER TABLE people ALTER name SET STATISTICS 0")
        op.execute("ALTER TABLE outfits ALTER views SET STATISTICS 0, ALTER prototypes SET STATISTICS 0")
    state = op.create_table(
        "state",
        sa.Column("changes", sa.BigInteger, nullable=False),
        sa.Column("last_cursor", sa.BigInteger, nullable=False),
        sa.Column("keep_days", sa.Float, nullable=False),
        sa.Column("audit_days", sa.Float, nullable=False),
    )
    op.bulk_insert(state, [{"changes": 0, "last_cursor": 0, "keep_days": 30, "audit_days": 365}])
    _create_seen(
        "sightings",
        sa.Column("person_id", sa.Integer, sa.ForeignKey("people.id", name="fk_sightings_person")),
        sa.PrimaryKeyConstraint("robot", "stream_id", "track", "person_id"),
    )
    op.create_index("ix_sightings_last", "sightings", ["person_id", "unix_ns", "stamp_ns"])
    _create_seen(
        "events",
        sa.Column("person_id", sa.Integer, sa.ForeignKey("people.id", name="fk_events_person"), index=True),
        sa.Column("cursor", _SERIAL, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Integer, nullable=False),
        sa.UniqueConstraint("robot", "stream_id", "track", "stamp_ns", "kind", name="uq_events_once"),
    )
    op.create_table(
        "audit",
        sa.Column("number", _SERIAL, primary_key=True),
        sa.Column("stored_ns", sa.BigInteger, nullable=False, index=True),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("caller", sa.Text, nullable=False),
        sa.Column("person", sa.Integer),
        sa.Column("detail", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
