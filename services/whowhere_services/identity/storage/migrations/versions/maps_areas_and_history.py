"""Migrates to format 0004, which adds maps, areas, the robots' states, and indexes for searching events."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_STRANGER_EVENT = 3


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def _text(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, nullable=False, server_default="")


def upgrade() -> None:
    for table in ("sightings", "events"):
        for column in (_text("map"), _text("areas"), _flag("is_stranger")):
            op.add_column(table, column)
    op.drop_index("ix_events_person_id", "events")
    with op.batch_alter_table("events") as events:
        events.add_column(_text("area"))
        events.add_column(sa.Column("duration_s", sa.Float, nullable=False, server_default="0"))
        events.add_column(_flag("is_cut_off"))
        events.add_column(_flag("is_replay"))
        events.drop_constraint("uq_events_once", type_="unique")
        events.create_unique_constraint(
            "uq_events_once", ["robot", "stream_id", "track", "stamp_ns", "kind", "area"]
        )
    # In the earlier formats, only a stranger's event had a label and no name.
    op.execute(
        f"UPDATE events SET is_stranger = true WHERE kind = {_STRANGER_EVENT} "
        "OR (person_id IS NULL AND label <> '')"
    )
    op.create_index("ix_events_time", "events", ["unix_ns", "cursor"])
    for name in ("person_id", "label", "kind", "robot", "is_stranger"):
        op.create_index(f"ix_events_by_{name}", "events", [name, "unix_ns", "cursor"])
    op.create_table(
        "event_areas",
        sa.Column("area", sa.Text, primary_key=True),
        sa.Column("unix_ns", sa.BigInteger, primary_key=True),
        sa.Column("cursor", sa.BigInteger, primary_key=True, index=True),
        sqlite_with_rowid=False,
    )
    op.add_column("state", sa.Column("layout_version", sa.Text, nullable=False, server_default="empty"))
    op.create_table(
        "maps",
        sa.Column("name", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Float, nullable=False) for name in ("resolution", "origin_x", "origin_y")),
        sa.Column("origin_yaw", sa.Float, nullable=False),
        sa.Column("width", sa.Integer, nullable=False),
        sa.Column("height", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("png", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "areas",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("corners", sa.JSON, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("map", "frame", "robot")),
        sa.Column("linger_s", sa.Float, nullable=False),
    )
    op.create_table(
        "robots",
        sa.Column("robot", sa.Text, primary_key=True),
        sa.Column("stream_id", sa.Text, nullable=False),
        sa.Column("is_online", sa.Boolean, nullable=False),
        sa.Column("is_blind", sa.Boolean, nullable=False),
        sa.Column("map", sa.Text, nullable=False),
        sa.Column("connected_unix_ns", sa.BigInteger, nullable=False),
        sa.Column("unix_ns", sa.BigInteger, nullable=False),
        sa.Column("stored_ns", sa.BigInteger, nullable=False),
    )
