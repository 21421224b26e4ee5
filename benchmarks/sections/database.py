"""Measures whether one identity service and its database can store what 1,000 robots report.

Each made-up gateway sends through the real gateway's `EventWriter`, so its calls are batched as on a site.
"""

import asyncio
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from databases import postgresql_url
from inputs import SEED
from support.gallery import stored
from tables import Table, duration, number
from timing import children_cpu_s
from whowhere.results.history import RobotStatus
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere.transport import open_async_channel
from whowhere.v1 import identity_pb2, identity_pb2_grpc
from whowhere_services.gateway.outputs.event_writer import BATCH_SIZE, EventWriter, Item
from whowhere_tools.operations.local_services import local_services

_GATEWAYS, _ROBOTS_PER_GATEWAY, _PEOPLE_PER_ROBOT = 40, 25, 3
_PEOPLE = _GATEWAYS * _ROBOTS_PER_GATEWAY * _PEOPLE_PER_ROBOT
# A gateway reports each named person once a second, and each robot's status every 5 s.
_STATUS_EVERY_S = 5
# Each person starts a new track this often. The old one leaves, and the new one appears and is identified.
_TRACK_S = 30
_SECONDS = 10
_TICKS_PER_S = 10
_FULL_BATCHES = 10
_ADD_PEOPLE = f"""
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < {_PEOPLE - 1})
INSERT INTO people (id, name) SELECT i + 1, 'person ' || i FROM n
"""


@dataclass
class _Recorder:
    """Calls `Record` for the gateways' writers, and notes what has been stored."""

    stub: identity_pb2_grpc.IdentityStub
    calls: int = 0
    rows: int = 0
    event_delays_s: list[float] = field(default_factory=list)

    async def record(self, request: identity_pb2.RecordRequest) -> None:
        await self.stub.Record(request)
        self.calls += 1
        self.rows += len(request.events) + len(request.sightings) + len(request.robots)
        self.event_delays_s += [(time.time_ns() - each.sighting.unix_ns) / 1e9 for each in request.events]


def _sighting(person: int, track: int) -> Sighting:
    robot, now_ns = f"robot {person // _PEOPLE_PER_ROBOT}", time.time_ns()
    return Sighting(
        robot, robot, track * _PEOPLE + person, now_ns, f"person {person}", "", 0.9, "map", 1, 2, now_ns
    )


def _reports(person: int, second: int, connected_ns: int) -> Iterator[Item]:
    """Yield what a gateway reports in one second about a person, and about their robot."""
    track, age_s = divmod(second + person // _TICKS_PER_S, _TRACK_S)
    yield (seen := _sighting(person, track + 1))
    if age_s == 0:
        yield Event(EventKind.LEFT, _sighting(person, track))
        yield from (Event(kind, seen) for kind in (EventKind.APPEARED, EventKind.IDENTIFIED))
    robot, place = divmod(person, _PEOPLE_PER_ROBOT)
    if place == 0 and (second + robot) % _STATUS_EVERY_S == 0:
        yield RobotStatus(seen.robot, seen.stream_id, True, False, "", connected_ns, seen.unix_ns)


async def _gateway(recorder: _Recorder, people: list[int], start: float) -> int:
    """Report on these people in real time. Return how many rows were offered, once the last is stored."""
    writer, connected_ns, offered = EventWriter(recorder), time.time_ns(), 0
    flushing = asyncio.create_task(writer.keep_flushing())
    for tick, (second, phase) in enumerate(itertools.product(range(_SECONDS), range(_TICKS_PER_S))):
        await asyncio.sleep(start + tick / _TICKS_PER_S - time.monotonic())
        items = [
            item for each in people[phase::_TICKS_PER_S] for item in _reports(each, second, connected_ns)
        ]
        writer.add(items)
        offered += len(items)
    await writer.flush()
    flushing.cancel()
    return offered


async def _write(address: str) -> dict[str, str]:
    """Return the figures of a fleet's load, and then those of full batches, by their titles."""
    rng = np.random.default_rng(SEED)
    people = np.arange(_PEOPLE).reshape(_GATEWAYS, -1).tolist()
    async with open_async_channel(address) as channel:
        recorder = _Recorder(identity_pb2_grpc.IdentityStub(channel))
        start, before_s = time.monotonic(), children_cpu_s()
        gateways = (_gateway(recorder, own, start + rng.uniform(0, 1 / _TICKS_PER_S)) for own in people)
        offered = sum(await asyncio.gather(*gateways))
        elapsed_s, spent_s = time.monotonic() - start, children_cpu_s() - before_s
        figures = {
            "rows offered a second": number(offered / _SECONDS),
            "rows stored a second": number(recorder.rows / elapsed_s),
            "calls a second": number(recorder.calls / elapsed_s),
            "from an event until it is stored: median": duration(np.median(recorder.event_delays_s)),
            "the same, p99": duration(np.percentile(recorder.event_delays_s, 99)),
            "cores of the service and the database": f"{spent_s / elapsed_s:.2f}",
        }
        for what, requests in _full_batches().items():
            start = time.monotonic()
            for request in requests:
                await recorder.stub.Record(request)
            rate = _FULL_BATCHES * BATCH_SIZE / (time.monotonic() - start)
            figures[f"{what} a second, in calls of {BATCH_SIZE:,}"] = number(rate)
    return figures


def _full_batches() -> dict[str, list[identity_pb2.RecordRequest]]:
    """Return calls of sightings and calls of events, as a gateway sends them when it has fallen behind."""
    tracks = range(10**4, 10**4 + _FULL_BATCHES)
    batches = [[_sighting(person, track) for person in range(BATCH_SIZE)] for track in tracks]
    sightings = ([each.to_proto() for each in batch] for batch in batches)
    events = ([Event(EventKind.IDENTIFIED, each).to_proto() for each in batch] for batch in batches)
    return {
        "sightings": [identity_pb2.RecordRequest(sightings=each) for each in sightings],
        "events": [identity_pb2.RecordRequest(events=each) for each in events],
    }


def _figures(location: str | Path) -> dict[str, str]:
    stored(location, _ADD_PEOPLE)
    with local_services(["identity"], location) as services:
        return asyncio.run(_write(services["identity"].address))


def measure(folder: Path) -> Iterator[Table]:
    sqlite = _figures(folder / "gallery.db")
    with postgresql_url() as url:
        postgresql = _figures(url)
    rows = [(title, sqlite[title], postgresql[title]) for title in sqlite]
    yield Table("database", (f"{_GATEWAYS * _ROBOTS_PER_GATEWAY:,} robots", "SQLite", "PostgreSQL"), rows)
