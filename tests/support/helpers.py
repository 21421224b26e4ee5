"""What several test files share."""

import json
import math
import queue
import socket
import socketserver
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import grpc
import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from whowhere import Mode, People, Problem, Scan
from whowhere_tools.operations.local_services import LocalService
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.raycast import Solid, crossings

ROOT = Path(__file__).parents[2]
WHOWHERE = Path(sys.executable).with_name("whowhere")
NO_ONE = CAST[1]
ENROLLED = [figure for figure in CAST if figure is not NO_ONE]
TENTH = 10**8


def run(*args, **options):
    return subprocess.run([WHOWHERE, *map(str, args)], capture_output=True, text=True, check=False, **options)


def succeed(*args, **options):
    done = run(*args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(*args, **options):
    """The one line with which a command fails."""
    done = run(*args, **options)
    assert done.returncode == 1, done.stderr
    (line,) = done.stderr.splitlines()
    return line


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def replayed(client, readings, robot="robot"):
    outcomes = list(client.stream(robot, readings, Mode.REPLAY))
    return [each for each in outcomes if isinstance(each, People)], [
        each for each in outcomes if isinstance(each, Problem)
    ]


def legs_scan(stamp_ns, people, beams=720, field=math.tau, others=()):
    """A scan from the middle of a bare room, with two legs side by side at each x and y."""
    solids = [
        Solid(*wall, 0, 2, (0, 0, 0))
        for wall in ((8, 0, 0.1, 17), (-8, 0, 0.1, 17), (0, 8, 17, 0.1), (0, -8, 17, 0.1))
    ]
    for x, y in people:
        leg = Solid(0, 0, 0.13, 0.13, 0, 1, (0, 0, 0), round=True)
        solids += [leg._replace(y=side).placed(x, y, math.atan2(y, x)) for side in (-0.11, 0.11)]
    angles, step = np.linspace(-field / 2, field / 2, beams, endpoint=False, retstep=True)
    ranges = crossings([*solids, *others], 0, 0, np.c_[np.cos(angles), np.sin(angles)]).enter.min(axis=0)
    return Scan(stamp_ns, ranges.astype("f4"), angles[0], angles[-1], step, 0.05, 20)


def dressed(top, trousers, seed=0):
    """A crop in three bands of colour, with a little noise."""
    bands = np.repeat([(200, 160, 130), top, trousers], [16, 32, 48], axis=0)[:, None]
    rng = np.random.default_rng(seed)
    return (bands * rng.uniform(0.95, 1.05) + rng.normal(0, 3, (96, 40, 3))).clip(0, 255).astype("u1")


def filmed(path, frames):
    """Colour frames as an MP4 file at 10 Hz."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, frames[0].image.size())
    for frame in frames:
        writer.write(cv2.cvtColor(frame.pixels(), cv2.COLOR_RGB2BGR))
    writer.release()


def eventually(condition, seconds=15):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value


def health(address, service=""):
    with grpc.insecure_channel(address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service=service), timeout=5
        )
    return health_pb2.HealthCheckResponse.ServingStatus.Name(answer.status)


def metric(service, name, **labels):
    with urllib.request.urlopen(f"http://{service.metrics_address}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


@contextmanager
def started(name, **settings):
    service = LocalService(name, [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()])
    try:
        service.wait_until_ready()
        yield service
    finally:
        service.stop()


@contextmanager
def slowed(address, delay_s):
    """The address of a relay to a real service, which holds back each piece of its answers."""

    def pump(source, sink, delay):
        with suppress(OSError):
            while data := source.recv(2**16):
                time.sleep(delay)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            host, port = address.split(":")
            with socket.create_connection((host, int(port))) as service:
                for end in (service, self.request):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=pump, args=(self.request, service, 0), daemon=True).start()
                pump(service, self.request, delay_s)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


class LiveRobot:
    """A live stream that a test drives step by step."""

    def __init__(self, client, name="robot"):
        self._readings = queue.SimpleQueue()
        self.outcomes = client.stream(name, iter(self._readings.get, None))
        self.problems = []

    def send(self, *readings):
        for reading in readings:
            self._readings.put(reading)

    def result(self, wanted=lambda result: not result.blind):
        for outcome in self.outcomes:
            if isinstance(outcome, Problem):
                self.problems.append(outcome)
            elif wanted(outcome):
                return outcome
        raise AssertionError("the stream ended")

    def play(self, readings):
        """Each scan's result is awaited, so none is superseded."""
        for reading in readings:
            self.send(reading)
            if isinstance(reading, Scan):
                yield self.result()

    def close(self):
        self._readings.put(None)
        self.outcomes.close()
