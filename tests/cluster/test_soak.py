"""A long run with 1,000 reconnects. SOAK_S sets its length."""

import os
import time
from contextlib import closing

import numpy as np
import psutil
import pytest
from fleet import ROBOTS, Drive, is_named, scene

from support.helpers import LiveRobot
from whowhere import GatewayClient
from whowhere_services import NAMES

SOAK_S = float(os.environ.get("SOAK_S", 600))
RECONNECTS = 1000
# Pools may still fill, but a leak with each reconnect would be far more.
MORE_THREADS, MORE_FILES, MORE_MEMORY = 6, 8, 0.3


def usage(process):
    samples = []
    for _ in range(5):
        samples.append((process.num_threads(), process.num_fds(), process.memory_info().rss / 2**20))
        time.sleep(0.05)
    return np.min(samples, axis=0)


@pytest.mark.timeout(SOAK_S + 600)
def test_threads_sockets_and_memory_stay_flat(cluster):
    processes = {pod.name: pod.process for pod in cluster.pods() if pod.service in NAMES} | {
        "client": psutil.Process()
    }
    # Through the ingress a gateway sees only streams come and go, so most are made straight to it.
    addresses = [cluster.address, *(f"{pod.host.ip}:7471" for pod in cluster.pods("gateway"))]
    _, ((_, scan, _), *_) = scene()

    def reconnect(count, seconds):
        start = time.monotonic()
        for number in range(count):
            with (
                GatewayClient(addresses[number % 3], credentials=cluster.credentials("staff")) as client,
                closing(LiveRobot(client, "staff")) as robot,
            ):
                watched = client.watch("staff") if number % 10 == 0 else None
                next(robot.play([scan]))
                assert not watched or next(watched)
            time.sleep(max(start + seconds * (number + 1) / count - time.monotonic(), 0))

    with (
        Drive(cluster, ROBOTS[0], scans_a_frame=10) as first,
        Drive(cluster, ROBOTS[1], scans_a_frame=0) as second,
    ):
        start = first.until(is_named, 60)
        reconnect(RECONNECTS // 10, SOAK_S / 10)
        before = {name: usage(process) for name, process in processes.items()}
        reconnect(RECONNECTS, 0.9 * SOAK_S)
        growth = {name: usage(process) - before[name] for name, process in processes.items()}
        assert first.until(is_named, 60).result.stream_id == start.result.stream_id
        assert second.until(bool)
    for name, grown in growth.items():
        print(f"{name:30} threads, files and MB: {before[name].round()}, then {grown.round()} more")
    # The test itself keeps every result.
    growth["client"][2] = 0
    slack = {name: (MORE_THREADS, MORE_FILES, MORE_MEMORY * before[name][2]) for name in processes}
    assert [name for name, grown in growth.items() if any(grown > slack[name])] == []
