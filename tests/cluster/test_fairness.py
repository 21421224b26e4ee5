"""One caller must not spoil another's latency. This runs with nothing else on the machine."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from fleet import ROBOTS, Drive

from support.helpers import ROOT, eventually, metric
from support.rpcs import RPCS
from whowhere.transport import open_channel

pytestmark = pytest.mark.timeout(400)
TURN_S, TURNS, HERTZ = 2, 6, 50
MEGABYTE = 2**20


def one_round(drive, disturb):
    """Without and with the disturbance. They take turns, so that the machine's own moods fall on both."""
    calm, disturbed = [], []
    for _ in range(TURNS):
        for ages, wait in ((calm, time.sleep), (disturbed, disturb)):
            start = time.monotonic()
            wait(TURN_S)
            ages += [each.age_s for each in drive.since(start)]
            time.sleep(0.2)
    assert len(disturbed) > 0.9 * len(calm)
    return np.percentile(calm, 99), np.percentile(disturbed, 99)


def p99s(drive, disturb):
    """One stall of the machine is enough to set a p99, so it gets up to three rounds."""
    for _ in range(3):
        calm, disturbed = one_round(drive, disturb)
        if disturbed <= 2 * calm:
            break
        print(f"a round failed: p99 {1e3 * calm:.1f} ms, then {1e3 * disturbed:.1f} ms")
    return calm, disturbed


@pytest.mark.parametrize("hertz", [900, 10**6], ids=["under the limit", "past it"])
def test_a_flooding_robot_at_most_doubles_anothers_latency(cluster, hertz):
    command = [
        sys.executable,
        Path(__file__).with_name("flood.py"),
        cluster.address,
        cluster.credentials(ROBOTS[3]),
        ROBOTS[0],
    ]
    fared = Counter()

    def flood(seconds):
        print(json.dumps([seconds, hertz]), file=flooder.stdin, flush=True)
        fared.update(json.loads(flooder.stdout.readline()))

    # A real one has cores of its own.
    with (
        subprocess.Popen(
            ["chrt", "--idle", "0", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": f"{ROOT / 'tests'}:{os.environ.get('PYTHONPATH', '')}"},
        ) as flooder,
        Drive(cluster, scans_a_frame=0, hertz=HERTZ) as drive,
    ):
        drive.until(bool)
        gateway = cluster.serving("gateway", "Gateway/Stream").process
        flood(3 * TURN_S)
        memory = gateway.memory_info().rss
        calm, flooded = p99s(drive, flood)
        grown = gateway.memory_info().rss - memory
    print(f"p99 {1e3 * calm:.1f} ms, flooded {1e3 * flooded:.1f} ms; {grown / MEGABYTE:.0f} MB more; {fared}")
    assert fared["sent"] > 300 * TURN_S * TURNS, "the machine is too busy to make a flood"
    assert flooded <= 2 * calm
    assert grown < 30 * MEGABYTE


def test_a_watcher_that_stops_reading_costs_neither_latency_nor_memory(cluster):
    """It goes straight to the gateway, with a small window: the ingress's buffers take minutes to fill."""
    growth = []

    def dropped():
        return metric(pod, "whowhere_drops_total", reason="slow_watcher")

    def stall(seconds):
        before, process = dropped(), pod.process
        call = watch.start(channel, [watch.request(robot=ROBOTS[0], with_scene=True)])
        eventually(lambda: dropped() > before, 60)
        start, before, memory = time.monotonic(), dropped(), process.memory_info().rss
        time.sleep(seconds)
        results = len(drive.since(start))
        assert dropped() - before > 0.8 * results
        growth.append(process.memory_info().rss - memory)
        call.cancel()

    watch = RPCS["Gateway/Watch"]
    with Drive(cluster, scans_a_frame=0, hertz=HERTZ) as drive:
        drive.until(bool)
        pod = cluster.serving("gateway", "Gateway/Stream")
        small = [("grpc.http2.bdp_probe", 0)]
        with open_channel(f"{pod.host.ip}:7471", cluster.credentials("staff"), small) as channel:
            calm, watched = p99s(drive, stall)
    print(f"p99 {1e3 * calm:.1f} ms, watched {1e3 * watched:.1f} ms; {sum(growth) / MEGABYTE:.1f} MB more")
    assert watched <= 2 * calm
    assert sum(growth) < 2 * MEGABYTE
