"""Creates format 0001, with people and their outfits."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "people",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.UniqueConstraint("name", name="uq_people_name"),
    )
    op.create_table(
        "outfits",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column(
            "person_id",
            sa.Integer,
            sa.ForeignKey("people.id", name="fk_outfits_person"),
            nullable=False,
            index=True,
        ),
        sa.Column("descriptor", sa.Text, nullable=False),
        sa.Column("descriptor_version", sa.Integer, nullable=False),
        sa.Column("weights_hash", sa.Text),
        sa.Column("dimensions", sa.Integer, nullable=False),
        sa.Column("prototypes", sa.LargeBinary, nullable=False),
        sa.Column("views", sa.LargeBinary, nullable=False),
        sa.Column("spacing", sa.Float, nullable=False),
        sqlite_autoincrement=True,
    )
