"""Defines the gallery's tables. A change here needs a migration in `migrations/versions`."""

import sqlalchemy as sa

FORMATS = ("0001", "0002", "0003", "0004")
"""These are the revisions in `migrations/versions`, oldest first. The tables here are those of the last."""

metadata = sa.MetaData()

# SQLite numbers rows by itself only in a column of type INTEGER, which has 64 bits there.
_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")

# This table has one row, which all replicas share.
state = sa.Table(
    "state",
    metadata,
    # This rises with each change to people or outfits, which tells replicas to read those again.
    sa.Column("changes", sa.BigInteger, nullable=False),
    sa.Column("last_cursor", sa.BigInteger, nullable=False),
    # These are stored here and not only in the settings. Otherwise a command that runs with the defaults
    # would delete rows that a service is set to keep.
    sa.Column("keep_days", sa.Float, nullable=False),
    sa.Column("audit_days", sa.Float, nullable=False),
    # This is new after each change to the maps or the areas, which tells gateways to read those again.
    sa.Column("layout_version", sa.Text, nullable=False),
)

# Ids are never reused, since audit records outlive people.
people = sa.Table(
    "people",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.UniqueConstraint("name", name="uq_people_name"),
    sqlite_autoincrement=True,
)

# A row's vectors never change, and ids are never reused: a reader loads only the ids that are new to it.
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
    # This is null for a descriptor with no trained weights.
    sa.Column("weights_hash", sa.Text),
    sa.Column("dimensions", sa.Integer, nullable=False),
    # Both are rows of `dimensions` little-endian float32; see recognition.Outfit.
    sa.Column("prototypes", sa.LargeBinary, nullable=False),
    sa.Column("views", sa.LargeBinary, nullable=False),
    sa.Column("spacing", sa.Float, nullable=False),
    # This says what began the outfit; see outfit_rows.Origin.
    sa.Column("origin", sa.Text, nullable=False, server_default="enroll"),
    # Both are nanoseconds since 1970 UTC, on the identity service's clock. The first is null for an outfit
    # from before format 0003, and the second for one that never expires.
    sa.Column("stored_ns", sa.BigInteger),
    sa.Column("expires_ns", sa.BigInteger, index=True),
    sqlite_autoincrement=True,
)

# This table finds the outfits that hold a view, with no need to read every outfit. It has the CRC-32 of each
# view's bytes, or the 64 lowest for an outfit with more views.
view_checksums = sa.Table(
    "view_checksums",
    metadata,
    sa.Column("checksum", sa.BigInteger, primary_key=True),
    sa.Column(
        "outfit_id",
        sa.Integer,
        sa.ForeignKey("outfits.id", name="fk_view_checksums_outfit"),
        primary_key=True,
        index=True,
    ),
)


def _sighting_table(name: str, *own: sa.schema.SchemaItem) -> sa.Table:
    """Return a table with the columns of a sighting, and with `own` besides.

    `x` and `y` are metres in the coordinate frame `frame`. `stamp_ns` is on the robot's clock, and `unix_ns`
    on the gateway's or the recording's.
    """
    return sa.Table(
        name,
        metadata,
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
        # This is on the identity service's clock, and decides when the row expires.
        sa.Column("stored_ns", sa.BigInteger, nullable=False, index=True),
        sa.Column("map", sa.Text, nullable=False),
        # This holds one name on each line. Names are not keys here, so history outlives a removed area.
        sa.Column("areas", sa.Text, nullable=False),
        sa.Column("is_stranger", sa.Boolean, nullable=False),
        *own,
    )


# This table holds the last sighting of each person on each track.
sightings = _sighting_table(
    "sightings",
    sa.Column("person_id", sa.Integer, sa.ForeignKey("people.id", name="fk_sightings_person")),
    sa.PrimaryKeyConstraint("robot", "stream_id", "track", "person_id"),
    sa.Index("ix_sightings_last", "person_id", "unix_ns", "stamp_ns"),
)

events = _sighting_table(
    "events",
    sa.Column("person_id", sa.Integer, sa.ForeignKey("people.id", name="fk_events_person")),
    sa.Column("cursor", _SERIAL, primary_key=True, autoincrement=False),
    sa.Column("kind", sa.Integer, nullable=False),
    sa.Column("area", sa.Text, nullable=False),
    sa.Column("duration_s", sa.Float, nullable=False),
    sa.Column("is_cut_off", sa.Boolean, nullable=False),
    sa.Column("is_replay", sa.Boolean, nullable=False),
    sa.UniqueConstraint("robot", "stream_id", "track", "stamp_ns", "kind", "area", name="uq_events_once"),
    # `history.py` reads these.
    sa.Index("ix_events_time", "unix_ns", "cursor"),
    *(
        sa.Index(f"ix_events_by_{name}", name, "unix_ns", "cursor")
        for name in ("person_id", "label", "kind", "robot", "is_stranger")
    ),
)

# This is the index of events by area. An event has a row for each area that it happened in or is about.
event_areas = sa.Table(
    "event_areas",
    metadata,
    sa.Column("area", sa.Text, primary_key=True),
    sa.Column("unix_ns", sa.BigInteger, primary_key=True),
    sa.Column("cursor", sa.BigInteger, primary_key=True, index=True),
    sqlite_with_rowid=False,
)

# The columns of the next three tables are the fields of the messages FloorMap, Area and RobotStatus.
maps = sa.Table(
    "maps",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    *(
        sa.Column(name, sa.Float, nullable=False)
        for name in ("resolution", "origin_x", "origin_y", "origin_yaw")
    ),
    sa.Column("width", sa.Integer, nullable=False),
    sa.Column("height", sa.Integer, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("png", sa.LargeBinary, nullable=False),
)

areas = sa.Table(
    "areas",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("corners", sa.JSON, nullable=False),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("map", "frame", "robot")),
    sa.Column("linger_s", sa.Float, nullable=False),
)

robots = sa.Table(
    "robots",
    metadata,
    sa.Column("robot", sa.Text, primary_key=True),
    sa.Column("stream_id", sa.Text, nullable=False),
    sa.Column("is_online", sa.Boolean, nullable=False),
    sa.Column("is_blind", sa.Boolean, nullable=False),
    sa.Column("map", sa.Text, nullable=False),
    sa.Column("connected_unix_ns", sa.BigInteger, nullable=False),
    sa.Column("unix_ns", sa.BigInteger, nullable=False),
    # This is on the identity service's clock, and decides when the robot times out and when its row expires.
    sa.Column("stored_ns", sa.BigInteger, nullable=False),
)

# This table holds no name of an enrolled person, so it need not change when somebody is forgotten.
audit = sa.Table(
    "audit",
    metadata,
    sa.Column("number", _SERIAL, primary_key=True),
    sa.Column("stored_ns", sa.BigInteger, nullable=False, index=True),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("caller", sa.Text, nullable=False),
    sa.Column("person", sa.Integer),
    sa.Column("detail", sa.Text, nullable=False),
    sqlite_autoincrement=True,
)
