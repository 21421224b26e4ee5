"""Keeps each live robot's state, and says which events a change of it brings.

This is decided here, and not in a gateway, because a robot can move from one gateway to another, and their
reports can arrive in any order. A gateway that is killed reports nothing, so its robots time out.
"""

import time
from collections.abc import Iterable
from dataclasses import replace

import sqlalchemy as sa

from whowhere import limits
from whowhere.errors import InvalidInputError
from whowhere.results.history import RobotStatus
from whowhere.results.sightings import Event, EventKind, Sighting
from whowhere.v1 import identity_pb2
from whowhere_services.identity.storage.schema import robots

TIMEOUT_S = 15
"""A robot is offline once no gateway has reported on it for this long. That is three missed reports."""


def _stored(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[RobotStatus]:
    query = sa.select(*robots.c[tuple(RobotStatus.__dataclass_fields__)]).where(*conditions)
    return [RobotStatus(*row) for row in connection.execute(query)]


def _store(connection: sa.Connection, statuses: Iterable[RobotStatus]) -> None:
    if rows := [vars(each) | {"stored_ns": time.time_ns()} for each in statuses]:
        connection.execute(robots.delete().where(robots.c.robot.in_([row["robot"] for row in rows])))
        connection.execute(robots.insert(), rows)


def _is_outdated(report: RobotStatus, known: RobotStatus) -> bool:
    """Say whether a report is a repeat, or is about a stream that a newer one has replaced."""
    if report.connected_unix_ns == known.connected_unix_ns:
        return report.unix_ns <= known.unix_ns
    if known.is_online:
        return report.connected_unix_ns < known.connected_unix_ns
    # Two gateways' clocks may differ, so any stream that is still open brings the robot back.
    return not report.is_online


def _events(known: RobotStatus | None, report: RobotStatus) -> list[Event]:
    was_online = bool(known and known.is_online)
    was_blind = bool(known and known.is_online and known.is_blind)
    kinds = []
    if report.is_online != was_online:
        kinds.append(EventKind.ROBOT_ONLINE if report.is_online else EventKind.ROBOT_OFFLINE)
    if report.is_online and report.is_blind != was_blind:
        kinds.append(EventKind.ROBOT_BLIND if report.is_blind else EventKind.ROBOT_SEEING)
    seen = Sighting(report.robot, report.stream_id, 0, report.unix_ns, unix_ns=report.unix_ns, map=report.map)
    return [Event(kind, seen) for kind in kinds]


def checked(message: identity_pb2.RobotStatus) -> RobotStatus:
    """Return a gateway's report with its names in their stored form, or raise `InvalidInputError`."""
    if not 0 < message.unix_ns < 2**63 - 1:
        raise InvalidInputError("a robot's status needs its time")
    return replace(
        RobotStatus.from_proto(message),
        robot=limits.checked_name(message.robot, "the robot's name"),
        stream_id=limits.checked_name(message.stream_id, "the stream's id"),
        map=message.map and limits.checked_name(message.map, "the map's name"),
    )


def apply(connection: sa.Connection, reports: list[RobotStatus]) -> list[Event]:
    """Update the robots' states from a gateway's reports, and return the events that this brings."""
    if not reports:
        return []
    known = {each.robot: each for each in _stored(connection, robots.c.robot.in_({r.robot for r in reports}))}
    events, changed = [], set()
    for report in reports:
        before = known.get(report.robot)
        if before is None or not _is_outdated(report, before):
            events += _events(before, report)
            known[report.robot] = report
            changed.add(report.robot)
    _store(connection, (known[name] for name in changed))
    return events


def timed_out(connection: sa.Connection) -> list[RobotStatus]:
    """Return a report of being offline for each robot that no gateway has reported on for too long."""
    silent = _stored(connection, robots.c.is_online, robots.c.stored_ns < time.time_ns() - TIMEOUT_S * 10**9)
    # It is dated just after the last report, so that any report that was only held up still counts.
    return [replace(each, is_online=False, unix_ns=each.unix_ns + 1) for each in silent]


def listed(connection: sa.Connection) -> list[identity_pb2.RobotStatus]:
    return [each.to_proto() for each in sorted(_stored(connection), key=lambda each: each.robot)]
