"""The gallery's tables. A change here needs a migration in `migrations/versions`."""

import sqlalchemy as sa

metadata = sa.MetaData()

people = sa.Table(
    "people",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.UniqueConstraint("name", name="uq_people_name"),
)

# Rows are replaced, never changed, and ids are never reused: a reader catches up by id.
outfits = sa.Table(
    "outfits",
    metadata,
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
    # Null for a descriptor with no trained weights.
    sa.Column("weights_hash", sa.Text),
    sa.Column("dimensions", sa.Integer, nullable=False),
    # Both are rows of `dimensions` little-endian float32: the map's units, and the views that trained it.
    sa.Column("prototypes", sa.LargeBinary, nullable=False),
    sa.Column("views", sa.LargeBinary, nullable=False),
    # How far apart the views lie; see esom.Map.
    sa.Column("spacing", sa.Float, nullable=False),
    sqlite_autoincrement=True,
)
