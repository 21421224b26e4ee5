"""Migrates to format 0003, in which an outfit records where it came from, when, and when it expires.

It also adds the checksums by which a view is found under another name.
"""

import zlib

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
    checksums = op.create_table(
        "view_checksums",
        sa.Column("checksum", sa.BigInteger, primary_key=True),
        sa.Column(
            "outfit_id",
            sa.Integer,
            sa.ForeignKey("outfits.id", name="fk_view_checksums_outfit"),
            primary_key=True,
            index=True,
        ),
    )
    connection = op.get_bind()
    if connection.dialect.name != "sqlite":
        # The planner's statistics would keep samples of these after a person is forgotten.
        op.execute("ALTER TABLE view_checksums ALTER checksum SET STATISTICS 0")
    # The outfits are read one at a time, since those of a large gallery take gigabytes.
    for outfit in connection.scalars(sa.text("SELECT id FROM outfits")).all():
        query = sa.text("SELECT views, 4 * dimensions FROM outfits WHERE id = :id")
        views, size = connection.execute(query, {"id": outfit}).one()
        own = {zlib.crc32(views[start : start + size]) for start in range(0, len(views), size)}
        op.bulk_insert(checksums, [{"checksum": each, "outfit_id": outfit} for each in sorted(own)[:64]])
