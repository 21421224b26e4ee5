"""A running system outlasts a dead service, a failed task, and streams that would fill its memory."""

import io
import re
import signal
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import psutil
import pytest

from support import hall
from support.gallery import GREEN, views
from support.helpers import WHOWHERE, LiveRobot, eventually, health, json_lines, replayed, started
from whowhere import Frame, GatewayClient, Image, LimitError, SensorKind
from whowhere_services import NAMES
from whowhere_services.gateway.scheduling.memory_budget import Account, MemoryBudget


def child(process, name):
    for each in psutil.Process(process.pid).children():
        with suppress(psutil.Error):
            if name in each.cmdline():
                return each
    return None


@contextmanager
def running(folder, *words):
    log = folder / "log"
    with (
        log.open("w") as file,
        subprocess.Popen([WHOWHERE, *words], cwd=folder, stdout=file, stderr=file) as process,
    ):
        try:
            eventually(lambda: "Ctrl-C stops" in log.read_text(), 90)
            yield process, log
        finally:
            children = psutil.Process(process.pid).children()
            process.send_signal(signal.SIGINT)
    assert (process.returncode, [each for each in children if each.is_running()]) == (0, []), log.read_text()


def test_up_restarts_each_service_on_its_port_with_a_growing_pause(tmp_path):
    with running(tmp_path, "up", "--port", "0") as (process, log):
        addresses = dict(re.findall(r"^(\w+) +(\S+)  metrics", log.read_text(), re.MULTILINE))
        for count, name in enumerate([*NAMES, "tracker"], 1):
            child(process, name).kill()
            eventually(lambda count=count: log.read_text().count("is back") == count, 60)
        assert re.findall(r"tracker service ended .* in (\S+) s", log.read_text()) == ["0.5", "1"]
        eventually(lambda: all(health(address) == "SERVING" for address in addresses.values()))
        with GatewayClient(addresses["gateway"]) as gateway:
            assert len(replayed(gateway, hall.drive(1))[0]) == 10


def test_the_demonstration_goes_on_after_its_gateway_and_tracker_die(tmp_path):
    def results():
        return json_lines(out.read_text().rpartition("\n")[0]) if out.exists() else []

    out = tmp_path / "people.jsonl"
    with running(tmp_path, "demo", "--watch", "--out", out) as (process, log):
        eventually(results, 60)
        for name in ("gateway", "tracker"):
            child(process, name).kill()
        eventually(lambda: log.read_text().count("is back") == 2, 60)
        before = len(results())
        eventually(
            lambda: any(person["name"] for line in results()[before:] for person in line["people"]), 60
        )


FAILING_TASK = """
import asyncio, sys
from unittest import mock
from whowhere_services.runtime.launch import launch

async def keep_going(*_):
    await asyncio.sleep(0.1)
    raise RuntimeError("on purpose")

module, owner, method = sys.argv[1].split(":")
mock.patch(f"whowhere_services.{module}.{owner}.{method}", keep_going).start()
launch(sys.argv[2], sys.argv[3:])
"""


@pytest.mark.parametrize(
    ("task", "name"),
    [
        ("gateway.outputs.event_writer:EventWriter:keep_flushing", "gateway"),
        ("gateway.outputs.replicas:Replicas:keep_resolving", "gateway"),
        ("identity.gallery_cache:GalleryCache:refresh_forever", "identity"),
    ],
)
def test_a_background_task_that_dies_is_logged_and_fails_health(services, tmp_path, task, name):
    own = [f"--{each}={services[each].address}" for each in NAMES[1:]] if name == "gateway" else []
    command = [sys.executable, "-c", FAILING_TASK, task, name, "--listen=127.0.0.1:0", *own]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            lines = {}
            while not {"listening", "a background task failed"} <= lines.keys():
                (line,) = json_lines(process.stderr.readline())
                lines[line["event"]] = line
            assert "on purpose" in lines["a background task failed"]["exception"]
            eventually(lambda: health(lines["listening"]["listen"]) == "NOT_SERVING")
            with pytest.raises(urllib.error.HTTPError, match="503"):
                urllib.request.urlopen(f"http://{lines['listening']['metrics']}/livez")
        finally:
            process.terminate()


def test_a_detector_that_hangs_in_its_stream_times_out_and_is_tried_again(services):
    picture = views(GREEN, 1)[0]
    addresses = {"tracker": services["tracker"].address, "identity": "none", "camera_method": "background"}
    with (
        started("detector") as detector,
        started("gateway", detector=detector.address, **addresses) as own,
        GatewayClient(own.address) as client,
        closing(LiveRobot(client)) as robot,
    ):

        def answer(tick):
            robot.send(Frame.color(tick * 10**8, picture))
            return robot.result(lambda result: result.stamp_ns == tick * 10**8)

        assert [answer(tick).blind for tick in range(1, 10)][-1] is False
        detector.process.send_signal(signal.SIGSTOP)
        try:
            (fault,) = (each for each in answer(10).faults if each.code == "service_unavailable")
        finally:
            detector.process.send_signal(signal.SIGCONT)
        assert "does not answer" in fault.text
        assert [answer(tick).blind for tick in range(11, 20)][-1] is False


def peak_mib(service):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@pytest.fixture
def own_gateway(services):
    with started("gateway", **{name: services[name].address for name in NAMES[1:]}) as own:
        yield own


@pytest.mark.parametrize("step_ns", [0, 10**6])
def test_replays_whose_stamps_hardly_advance_share_one_bound_on_memory(own_gateway, step_ns):
    depth = Frame.depth(0, np.random.default_rng(0).integers(500, 9000, (1000, 1000), "u2"))
    all_sent = threading.Barrier(6)

    def frames():
        yield hall.LASER
        yield from (replace(depth, stamp_ns=hall.START + k * step_ns) for k in range(130))
        with suppress(threading.BrokenBarrierError):
            all_sent.wait(10)

    def replay(_):
        with GatewayClient(own_gateway.address) as client, suppress(LimitError):
            replayed(client, frames(), "same")

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(replay, range(6)))
    assert peak_mib(own_gateway) < 700
    with GatewayClient(own_gateway.address) as client:
        assert len(replayed(client, hall.drive(1))[0]) == 10


@pytest.mark.parametrize("form", ["JPEG", "PNG"])
def test_robots_that_send_the_largest_images_stay_within_the_gateways_memory(own_gateway, form):
    noise = np.random.default_rng(0).integers(0, 255, (1500, 2000, 3), "u1")
    canvas, file = PIL.Image.new("RGB", (6400, 5000), (90, 90, 90)), io.BytesIO()
    canvas.paste(PIL.Image.fromarray(noise))
    canvas.save(file, form, quality=100, subsampling=0, compress_level=1)
    image = Image.from_file_bytes(file.getvalue())

    def stream(number):
        with (
            GatewayClient(own_gateway.address) as client,
            closing(LiveRobot(client, f"robot {number}")) as robot,
        ):
            for k in range(25):
                robot.send(Frame(hall.stamp(k / 10), image, SensorKind.COLOR, "color"))
                (result,) = robot.play([hall.scan(k / 10)])
            return result

    with ThreadPoolExecutor(6) as threads:
        assert all(result.people for result in threads.map(stream, range(6)))
    assert peak_mib(own_gateway) < 1000


def test_the_stream_that_holds_most_lets_go_first():
    def frame(size):
        return Frame(0, Image.from_file_bytes(bytes(size)), SensorKind.COLOR, "color")

    budget, large, small = MemoryBudget(10_000), [frame(4000), frame(4000)], [frame(1000)]
    hoarder, modest = Account(large.clear), Account(small.clear)
    with budget.opened(hoarder), budget.opened(modest):
        assert all(
            budget.charge(account, each)
            for account, own in ((hoarder, large), (modest, small))
            for each in own
        )
        small.append(frame(2000))
        assert (budget.charge(modest, small[-1]), large, len(small)) == (True, [], 2)
        assert not budget.charge(hoarder, frame(9000))
    assert budget.held == 0
