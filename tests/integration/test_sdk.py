"""Tests the robot's client against real services, through a link that can be slowed, cut and broken."""

import asyncio
import itertools
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import grpc
import numpy as np
import psutil
import pytest

from support.fake_gateway import fake_gateway
from support.helpers import eventually, legs_scan
from support.links import link_to
from whowhere import (
    AsyncRobot,
    Calibration,
    Connection,
    NotFoundError,
    People,
    Pose,
    Problem,
    ReplacedError,
    Robot,
    SensorKind,
    Transform,
    UnavailableError,
)

SCAN = legs_scan(0, [(2.0, 0.0)])
LASER = Calibration("laser", SensorKind.LASER, Transform(x=0.5, z=0.3))
NOISE = np.random.default_rng(0).integers(0, 256, (240, 320, 3), "u1")
# These times are long enough for a loaded machine.
PATIENT = {"expiry_s": 20, "timeout_s": 20}


@pytest.fixture
def link(services):
    with link_to(services["gateway"].address) as link:
        yield link


@contextmanager
def scanning(robot, cameras=False):
    """Send readings at 10 Hz within the block, stamped by the monotonic clock. Then close the robot."""
    stop = threading.Event()

    def run():
        robot.send(LASER)
        while not stop.wait(0.1):
            now = time.monotonic_ns()
            robot.send(Pose(now, Transform()), replace(SCAN, stamp_ns=now))
            if cameras:
                robot.send_color(now, NOISE)

    with ThreadPoolExecutor(1) as pool, robot:
        sender = pool.submit(run)
        try:
            yield robot
        finally:
            stop.set()
        sender.result()


def sighted(outcomes):
    """Yield only the results that have somebody in them."""
    return (each for each in outcomes if isinstance(each, People) and each.people)


def test_people_come_back_until_they_expire(link):
    states = []
    with scanning(Robot("expiring", link.address, expiry_s=2, timeout_s=20, on_state=states.append)) as robot:
        (person,) = next(sighted(robot)).people
        assert person.track.motion.x == pytest.approx(2.5, abs=0.15)
        assert eventually(robot.people).frame == "odom"
        link.is_up.clear()
        eventually(lambda: robot.people() is None)
        assert robot.receive(timeout_s=0) is None
    assert states == [Connection.CONNECTED, Connection.CLOSED]
    assert list(robot) == []


def test_asyncio_gives_the_same(link):
    async def main():
        async with AsyncRobot("asyncio", link.address, **PATIENT) as robot:
            robot.send(replace(SCAN, stamp_ns=1))
            stamps = itertools.count(10**8, 10**8)
            async for result in robot:
                if result.people:
                    break
                robot.send(replace(SCAN, stamp_ns=next(stamps)))
            assert robot.people() is not None
            with pytest.raises(NotFoundError, match="track"):
                await robot.confirm(result, 999, "nobody")
        assert robot.state is Connection.CLOSED
        assert all([isinstance(each, People) async for each in robot])
        return result.people[0].track.motion.x

    assert asyncio.run(main()) == pytest.approx(2, abs=0.15)


def test_a_bad_reading_is_a_problem_and_a_warning_and_the_stream_goes_on(link, caplog):
    with scanning(Robot("clumsy", link.address, **PATIENT)) as robot:
        robot.send_depth(5, np.zeros((4, 4)))
        problem = next(each for each in robot if isinstance(each, Problem))
        assert (problem.sensor, problem.stamp_ns) == ("depth", 5)
        assert "float64" in problem.cause
        assert next(sighted(robot))
    assert f"depth: {problem.cause}" in caplog.messages
    assert link.connections == 1


def test_a_narrow_link_sheds_images_and_keeps_scans(link):
    link.bytes_per_s = 120_000
    with scanning(Robot("narrow", link.address, expiry_s=5, timeout_s=20), cameras=True) as robot:
        results = list(itertools.islice(sighted(robot), 40))
    assert robot.dropped["color"] > max(20, 2 * robot.dropped.get("laser", 0))
    assert SensorKind.COLOR in [sensor.kind for sensor in results[-1].sensors]


def test_after_a_cut_link_the_robot_is_told_and_recovers_with_no_backlog(link, gateway):
    with scanning(Robot("cut", link.address), cameras=True) as robot:
        before = next(sighted(robot))
        link.is_up.clear()
        eventually(lambda: robot.state is Connection.RECONNECTING)
        assert isinstance(robot.error, UnavailableError)
        assert robot.people() is None
        watch, restored_ns = gateway.watch("cut"), time.monotonic_ns()
        link.is_up.set()
        after = next(sighted(robot))
        first = next(each for each in watch if each.stream_id == after.stream_id and not each.blind)
    assert after.stream_id != before.stream_id
    assert min(first.stamp_ns, after.stamp_ns) > restored_ns - 10**9
    # Only the calibration, sent again, can put the person half a metre past the laser's range.
    assert after.people[0].track.motion.x == pytest.approx(2.5, abs=0.15)


def test_the_robot_is_told_of_a_cut_link_also_while_a_write_is_stuck(link):
    noise = np.random.default_rng(0).random((2000, 2000), np.float32)
    with Robot("stuck", link.address, expiry_s=30) as robot:
        eventually(lambda: robot.state is Connection.CONNECTED)
        link.is_up.clear()
        robot.send_depth(1, noise)
        eventually(lambda: robot.state is Connection.RECONNECTING)
        assert "said nothing" in str(robot.error)


def test_a_broken_connection_is_opened_again_under_a_new_stream_id(link):
    states = []
    with scanning(Robot("broken", link.address, on_state=states.append, **PATIENT)) as robot:
        before = next(sighted(robot))
        link.reset()
        assert any(each.stream_id != before.stream_id for each in sighted(robot))
        eventually(lambda: len(states) == 3)
    assert [str(state) for state in states] == ["connected", "reconnecting", "connected", "closed"]


def test_with_no_gateway_sending_goes_on_and_it_connects_once_there_is_one(link):
    target, link.target = link.target, None
    with scanning(Robot("early", link.address, **PATIENT)) as robot:
        eventually(lambda: robot.error and robot.dropped.get("laser", 0) > 10)
        assert robot.state is Connection.CONNECTING
        assert link.connections < 10 + robot.dropped["laser"] / 3
        link.target = target
        eventually(lambda: robot.state is Connection.CONNECTED)
        assert robot.error is None


def test_a_replaced_robot_does_not_fight_back(link):
    with scanning(Robot("twin", link.address, **PATIENT)) as first:
        next(sighted(first))
        with scanning(Robot("twin", link.address, **PATIENT)) as second:
            with pytest.raises(ReplacedError):
                list(first)
            assert (first.state, type(first.error)) == (Connection.CLOSED, ReplacedError)
            assert next(sighted(second))


def test_its_own_opening_that_arrives_late_does_not_end_it(link):
    link.hold = b"haunted"
    with scanning(Robot("haunted", link.address, timeout_s=2)) as robot:
        first = next(sighted(robot))
        link.released.set()
        assert any(each.stream_id != first.stream_id for each in sighted(robot))


RECONNECTS = """
import sys, whowhere.robot.link
whowhere.robot.link._MAX_BACKOFF_S = 0
with whowhere.robot.Robot("restless", sys.argv[1]):
    sys.stdin.read()
"""


def test_a_thousand_reconnects_leave_no_threads_or_sockets():
    with fake_gateway() as recorder:
        recorder.status = grpc.StatusCode.UNAVAILABLE
        command = [sys.executable, "-c", RECONNECTS, recorder.address]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
            process, counts = psutil.Process(child.pid), []
            for reconnects in (50, 1050):
                eventually(lambda reconnects=reconnects: len(recorder.headers) > reconnects, seconds=100)
                counts.append((process.num_threads(), process.num_fds(), process.memory_info().rss / 2**20))
    assert child.returncode == 0
    assert (np.diff(counts, axis=0) < [8, 8, 16]).all(), counts
