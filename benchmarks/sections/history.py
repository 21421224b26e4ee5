"""Times searches among made-up events, through the SDK and the command.

The events are 30 days of 10 robots, on two floors with 10 areas each. Each track has 8 events. A fifth of the
tracks are strangers', and the rest belong to 200 people. One of those, the porter, is on a twentieth of all.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from databases import postgresql_url
from tables import Growth, Table, duration, growth_table
from timing import Cost, cost_of, cost_of_command
from whowhere import EventFilter, EventKind, SiteClient
from whowhere_services.identity.storage.database import Database
from whowhere_tools.operations.local_services import local_services

_EVENT_COUNTS = 100_000, 1_000_000
_EVENTS_PER_TRACK = 8
_DAY_NS = 86_400 * 10**9
_START_NS = 1_700_000_000 * 10**9
_DAY = {"since_unix_ns": _START_NS + 10 * _DAY_NS, "until_unix_ns": _START_NS + 11 * _DAY_NS}
_SEARCHES = {
    "no filter": EventFilter(),
    "name": EventFilter(name="employee 7"),
    "label": EventFilter(label="person 5"),
    "kind": EventFilter(kinds=[EventKind.LINGERING]),
    "all 12 kinds": EventFilter(kinds=list(EventKind)),
    "robot": EventFilter(robot="robot 3"),
    "area": EventFilter(area="area 4"),
    "strangers": EventFilter(strangers_only=True),
    "one day": EventFilter(**_DAY),
    "a robot that has no events": EventFilter(robot="nobody"),
    "strangers who entered an area": EventFilter(
        strangers_only=True, area="area 4", kinds=[EventKind.ENTERED]
    ),
    "name, robot, area and kind": EventFilter("porter", "", [EventKind.LINGERING], "robot 3", "area 4"),
    "a robot and an area that never meet": (_NEVER := EventFilter(robot="robot 3", area="area 14")),
    "the same, on one day": replace(_NEVER, **_DAY),
}


def _filling_sql(tracks: int) -> str:
    """Return the SQL that makes up the events. Storing them through the service would take minutes."""
    # The multipliers and moduli are primes, so that a track's robot, area and person are independent.
    return f"""
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
INSERT INTO people (id, name) SELECT i, CASE i WHEN 1 THEN 'porter' ELSE 'employee ' || i END FROM n;

WITH RECURSIVE n(i) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < {tracks - 1}),
steps(step, kind, room, subject) AS (VALUES
    (0, 1, 0, NULL), (1, 6, 0, 0), (2, 2, 0, NULL), (3, 7, NULL, 0),
    (4, 6, 1, 1), (5, 8, 1, 1), (6, 7, NULL, 1), (7, 4, NULL, NULL)),
tracks AS (SELECT i, i * 7919 % 10007 % 10 AS robot, i * 104729 % 9973 AS place,
    CASE WHEN i % 5 = 0 THEN NULL WHEN i % 20 = 1 THEN 1 ELSE 2 + i * 15485863 % 199 END AS person FROM n)
INSERT INTO events (cursor, kind, robot, stream_id, track, stamp_ns, unix_ns, stored_ns, person_id, label,
    is_stranger, confidence, frame, x, y, map, areas, area)
SELECT 8 * i + step + 1, CASE WHEN kind = 2 AND person IS NULL THEN 3 ELSE kind END, 'robot ' || robot,
    'day ' || (i * 30 / {tracks}), i, step, {_START_NS} + i * {30 * _DAY_NS // tracks} + step * 5000000000,
    {time.time_ns()}, CASE WHEN step > 1 THEN person END,
    CASE WHEN step > 1 AND person IS NULL OR step = 2 AND i % 3 = 0 THEN 'person ' || (i % 997) ELSE '' END,
    step > 1 AND person IS NULL, 0.9, 'map', 1.5, 2.5, 'floor ' || (robot / 5),
    coalesce('area ' || (robot / 5 * 10 + (place + room) % 10), ''),
    coalesce('area ' || (robot / 5 * 10 + (place + subject) % 10), '')
FROM tracks CROSS JOIN steps;

INSERT INTO event_areas SELECT CASE area WHEN '' THEN areas ELSE area END, unix_ns, cursor FROM events
WHERE area <> '' OR areas <> '';

INSERT INTO sightings (robot, stream_id, track, stamp_ns, unix_ns, stored_ns, person_id, label, confidence,
    frame)
SELECT robot, stream_id, track, stamp_ns, unix_ns, stored_ns, person_id, '', 0.9, frame FROM events
WHERE kind = 4 AND person_id IS NOT NULL;

UPDATE state SET last_cursor = {8 * tracks}
"""


def _fill(location: str | Path, events: int) -> None:
    with closing(Database(location)) as database:
        with database.transaction(writes=True) as connection:
            for statement in _filling_sql(events // _EVENTS_PER_TRACK).split(";"):
                connection.connection.cursor().execute(statement)
        if not database.is_file:
            # A running server does this by itself as the tables grow.
            with database.autocommitting() as connection:
                connection.exec_driver_sql("VACUUM ANALYZE")


def _search_costs(location: str | Path) -> dict[str, Cost]:
    with local_services(["identity"], location) as services, SiteClient(services["identity"].address) as site:
        calls = {title: partial(site.events_page, chosen) for title, chosen in _SEARCHES.items()}
        calls["a person's visits of one day"] = partial(site.visits, "employee 7", **_DAY)
        calls["the busiest person's visits of one day"] = partial(site.visits, "porter", **_DAY)
        calls["a person's visits of 30 days"] = partial(site.visits, "employee 7")
        return {title: cost_of(call, 3, warm_up=True) for title, call in calls.items()}


def measure(folder: Path) -> Iterator[Table]:
    galleries, costs = {count: folder / f"{count}.db" for count in _EVENT_COUNTS}, {}
    for count, gallery in galleries.items():
        _fill(gallery, count)
        costs[f"SQLite, {count:,} events"] = _search_costs(gallery)

    def command(title: str, sizes: str, *words: str) -> Growth:
        return Growth(
            title, sizes, [cost_of_command(*words, "--gallery", each) for each in galleries.values()]
        )

    one_robot = "history", "events", "--robot", "robot 3", "--csv"
    visits = "history", "visits", "employee 7", "--since", "2023-11-01"
    yield growth_table(
        "history-commands",
        [
            command("`history events --csv`, all of one robot", "10,000, 100,000 printed", *one_robot),
            command("`history visits`, 30 days", "100,000, 1,000,000 stored", *visits),
        ],
    )
    with postgresql_url() as url:
        _fill(url, max(_EVENT_COUNTS))
        costs[f"PostgreSQL, {max(_EVENT_COUNTS):,} events"] = _search_costs(url)
    titles = next(iter(costs.values()))
    rows = [(title, *(duration(each[title].cpu_s) for each in costs.values())) for title in titles]
    yield Table("history", ("CPU of a search", *costs), rows)
