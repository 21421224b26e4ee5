"""Times searches among a million made-up events, through the SDK and a real identity service.

    python benchmarks/history.py [FILE | postgresql://...]

The gallery must be empty, or one that this program has filled. It gets 30 days of 10 robots on two floors
with 10 areas each. Each track has 8 events. A fifth of the tracks are strangers', and the rest belong to 200
people. One of those, the porter, is on a twentieth of all tracks.

The CPU time is that of the client, the service and PostgreSQL together, which must be on this machine.
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
import psycopg

from whowhere import EventFilter, EventKind, SiteClient
from whowhere_services.identity.storage.database import Database
from whowhere_tools.operations.local_services import local_services

TRACKS, REPEATS = 125_000, 9
DAY_NS = 86_400 * 10**9
START_NS = 1_700_000_000 * 10**9
# The multipliers and moduli are primes, so that a track's robot, area and person are independent.
FILL = f"""
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
INSERT INTO people (id, name) SELECT i, CASE i WHEN 1 THEN 'porter' ELSE 'employee ' || i END FROM n;

WITH RECURSIVE n(i) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < {TRACKS - 1}),
steps(step, kind, room, subject) AS (VALUES
    (0, 1, 0, NULL), (1, 6, 0, 0), (2, 2, 0, NULL), (3, 7, NULL, 0),
    (4, 6, 1, 1), (5, 8, 1, 1), (6, 7, NULL, 1), (7, 4, NULL, NULL)),
tracks AS (SELECT i, i * 7919 % 10007 % 10 AS robot, i * 104729 % 9973 AS place,
    CASE WHEN i % 5 = 0 THEN NULL WHEN i % 20 = 1 THEN 1 ELSE 2 + i * 15485863 % 199 END AS person FROM n)
INSERT INTO events (cursor, kind, robot, stream_id, track, stamp_ns, unix_ns, stored_ns, person_id, label,
    is_stranger, confidence, frame, x, y, map, areas, area)
SELECT 8 * i + step + 1, CASE WHEN kind = 2 AND person IS NULL THEN 3 ELSE kind END, 'robot ' || robot,
    'day ' || (i * 30 / {TRACKS}), i, step, {START_NS} + i * {30 * DAY_NS // TRACKS} + step * 5000000000,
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

UPDATE state SET last_cursor = {8 * TRACKS}
"""
DAY = {"since_unix_ns": START_NS + 10 * DAY_NS, "until_unix_ns": START_NS + 11 * DAY_NS}
SEARCHES = {
    "no filter": EventFilter(),
    "name": EventFilter(name="employee 7"),
    "label": EventFilter(label="person 5"),
    "kind": EventFilter(kinds=[EventKind.LINGERING]),
    "all 12 kinds": EventFilter(kinds=list(EventKind)),
    "robot": EventFilter(robot="robot 3"),
    "area": EventFilter(area="area 4"),
    "strangers": EventFilter(strangers_only=True),
    "one day": EventFilter(**DAY),
    "a robot that has no events": EventFilter(robot="nobody"),
    "strangers who entered an area": EventFilter(
        strangers_only=True, area="area 4", kinds=[EventKind.ENTERED]
    ),
    "name, robot, area and kind": EventFilter("porter", "", [EventKind.LINGERING], "robot 3", "area 4"),
    "a robot and an area that never meet": (NEVER := EventFilter(robot="robot 3", area="area 14")),
    "the same, on one day": replace(NEVER, **DAY),
}


def fill(location):
    with closing(Database(location)) as database:
        with database.transaction(writes=True) as connection:
            if connection.exec_driver_sql("SELECT count(*) FROM people").scalar():
                return
            for statement in FILL.split(";"):
                connection.connection.cursor().execute(statement)
        if not database.is_file:
            # A running server does this by itself as the tables grow.
            with database.autocommitting() as connection:
                connection.exec_driver_sql("VACUUM ANALYZE")


def servers(location):
    """Return the process ids of PostgreSQL's connections to the identity service."""
    if "://" not in str(location):
        return []
    with psycopg.connect(location) as connection:
        return [
            pid
            for (pid,) in connection.execute(
                "SELECT pid FROM pg_stat_activity WHERE application_name = 'whowhere'"
            )
        ]


def cpu_s(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def main(location):
    fill(location)
    with local_services(["identity"], location) as services, SiteClient(services["identity"].address) as site:
        calls = {
            title: lambda chosen=chosen: site.events_page(chosen).events for title, chosen in SEARCHES.items()
        }
        calls["visits of one day"] = partial(site.visits, "employee 7", **DAY)
        calls["the porter's visits of one day"] = partial(site.visits, "porter", **DAY)
        calls["visits of 30 days"] = partial(site.visits, "employee 7")
        print("| search | found | ms of CPU | median ms |\n| --- | --- | --- | --- |")
        for title, call in calls.items():
            found, times_ms = call(), []
            processes = [
                psutil.Process(pid)
                for pid in (os.getpid(), services["identity"].process.pid, *servers(location))
            ]
            before_s = cpu_s(processes)
            for _ in range(REPEATS):
                started_s = time.perf_counter()
                call()
                times_ms.append(1000 * (time.perf_counter() - started_s))
            cpu_ms = 1000 * (cpu_s(processes) - before_s) / REPEATS
            print(f"| {title} | {len(found)} | {cpu_ms:.0f} | {statistics.median(times_ms):.0f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1] if sys.argv[1:] else Path(folder, "gallery.db"))
