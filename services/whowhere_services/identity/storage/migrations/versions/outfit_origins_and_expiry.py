"""Migrates to format 0003, in which an outfit records where it came from, when, and when it expires."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # Only columns are added, so no vector is rewritten, however large the gallery is.
    op.add_column("outfits", sa.Column("origin", sa.Text, nullable=False, server_default="enroll"))
    op.add_column("outfits", sa.Column("stored_ns", sa.BigInteger))
    op.add_column("outfits", sa.Column("expires_ns", sa.BigInteger))
    op.create_index("ix_outfits_expires_ns", "outfits", ["expires_ns"])
