"""The clients for asyncio answer as the blocking ones do, and the examples that use them run."""

import asyncio
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import grpc
import numpy as np
import PIL.Image
import pytest

import whowhere as ww
from support.fake_gateway import fake_gateway
from support.helpers import ENROLLED, ROOT, eventually, legs_scan
from whowhere.gateway import routing
from whowhere.v1 import identity_pb2, identity_pb2_grpc


@pytest.fixture(scope="module")
def frame(drive):
    """In this colour frame, yellow_top is on the left, and orange_top is further on."""
    frames = [
        (reading, truths) for reading, truths in drive if truths and reading.kind is ww.SensorKind.COLOR
    ]
    return frames[15][0]


def test_detect_and_identify_answer_as_the_blocking_clients_do(services, frame, crops):
    wanted = [crops[figure.name][0] for figure in ENROLLED[:3]]

    async def ask():
        async with (
            ww.AsyncDetectorClient(services["detector"].address) as detector,
            ww.AsyncIdentityClient(services["identity"].address) as identity,
        ):
            with pytest.raises(ww.InvalidInputError, match="cannot be decoded"):
                await detector.detect(ww.Image.from_file_bytes(b"junk"))
            return await asyncio.gather(detector.detect(frame.image), identity.identify(wanted))

    found, named = asyncio.run(ask())
    assert found.count > 1
    assert [each.name for each in named] == [figure.name for figure in ENROLLED[:3]]
    with ww.DetectorClient(services["detector"].address) as detector:
        assert found == detector.detect(frame.image)
    with ww.IdentityClient(services["identity"].address) as identity:
        assert named == identity.identify(wanted)


def test_a_watcher_gets_a_robots_results(services):
    async def watch():
        address = services["gateway"].address
        async with ww.AsyncRobot("awaited", address) as robot, ww.AsyncGatewayClient(address) as gateway:
            assert (await robot.receive(30)).blind
            async with aclosing(gateway.watch_scenes("awaited")) as watched:
                async for result, scene in watched:
                    if scene and not result.blind:
                        return result.robot, len(scene.points)
                    robot.send(legs_scan(time.time_ns(), []))
        return None

    robot, points = asyncio.run(watch())
    assert (robot, points > 100) == ("awaited", True)


def test_receive_gives_none_once_its_timeout_has_passed():
    async def receive(address):
        async with ww.AsyncRobot("unanswered", address) as robot:
            return await robot.receive(0), await robot.receive(timeout_s=0.05)

    with fake_gateway() as silent:
        assert asyncio.run(receive(silent.address)) == (None, None)


def test_calls_to_a_gateway_carry_the_robots_routing():
    async def call(address):
        async with ww.AsyncGatewayClient(address) as gateway:
            return [each async for each in gateway.watch("r")], await gateway.confirm(
                "r", "s", "person 1", "Ada"
            )

    with fake_gateway() as recorder:
        assert asyncio.run(call(recorder.address)) == ([], 3)
    assert (recorder.headers, recorder.requests[0].label) == ([routing("r")[0][1]] * 2, "person 1")
    with pytest.raises(ww.UnavailableError, match="the gateway service at"):
        asyncio.run(call(recorder.address))
    with pytest.raises(RuntimeError, match="no running event loop"):
        ww.AsyncGatewayClient(recorder.address)


class BreakingEvents(identity_pb2_grpc.IdentityServicer):
    """Breaks the stream after each event. After the third, it answers no more."""

    def WatchEvents(self, request, context):
        if (cursor := request.after + 1) <= 3:
            event = identity_pb2.Event(kind=identity_pb2.EVENT_KIND_APPEARED, cursor=cursor)
            yield identity_pb2.WatchEventsResponse(events=[event], cursor=cursor)
        context.abort(grpc.StatusCode.UNAVAILABLE, "as told")


def test_events_go_on_where_the_stream_broke_until_the_timeout():
    server, cursors = grpc.server(ThreadPoolExecutor(2)), []
    identity_pb2_grpc.add_IdentityServicer_to_server(BreakingEvents(), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()

    async def follow():
        async with ww.AsyncIdentityClient(address, timeout_s=0.2) as identity:
            async for event in identity.events(after=1):
                cursors.append(event.cursor)

    with pytest.raises(ww.UnavailableError, match="as told"):
        asyncio.run(follow())
    server.stop(0).wait()
    assert cursors == [2, 3]


def example(name, services, *used):
    return [
        sys.executable,
        ROOT / "examples" / name,
        *(f"--{each}={services[each].address}" for each in used),
    ]


def test_the_example_names_the_people_in_pictures(services, frame, tmp_path):
    PIL.Image.fromarray(frame.pixels()).save(tmp_path / "hall.png")
    PIL.Image.fromarray(np.random.default_rng(0).integers(90, 160, (240, 320, 3), np.uint8)).save(
        tmp_path / "wall.png"
    )
    command = [*example("who_is_there.py", services, "detector", "identity"), "hall.png", "wall.png"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    hall, wall = sorted(done.stdout.splitlines())
    assert (hall.startswith("hall.png: yellow_top, "), "orange_top" in hall, wall) == (
        True,
        True,
        "wall.png: nobody",
    ), hall


def test_the_example_prints_counts_and_events_until_ctrl_c(services, tmp_path):
    log, command = tmp_path / "log", example("watch.py", services, "gateway", "identity")
    steps = iter(range(10**6))

    def has_printed(text):
        # Somebody walks past again and again, since the example shows only what happens once it has started.
        step = next(steps) % 50
        robot.send(legs_scan(time.time_ns(), [(2.5, step / 10 - 1)] * (step < 25), field=4))
        time.sleep(0.08)
        return text in log.read_text()

    with (
        log.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file) as process,
        ww.Robot("watched", services["gateway"].address) as robot,
    ):
        try:
            eventually(lambda: has_printed("watched sees 1"), 60)
            eventually(lambda: has_printed("watched: appeared, track "), 60)
        finally:
            process.send_signal(signal.SIGINT)
    assert (process.returncode, "Traceback" in log.read_text()) == (0, False), log.read_text()
