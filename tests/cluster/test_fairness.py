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

from support import ROOT, eventually, metric
from whowhere import GatewayClient

pytestmark = pytest.mark.timeout(400)
TURN_S, TURNS, HERTZ = 3, 8, 40
MEGABYTE = 2**20


def p99s(drive, disturb):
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
        flood(TURN_S)
        memory = gateway.memory_info().rss
        calm, flooded = p99s(drive, flood)
        grown = gateway.memory_info().rss - memory
    print(f"p99 {1e3 * calm:.1f} ms, flooded {1e3 * flooded:.1f} ms; {grown / MEGABYTE:.0f} MB more; {fared}")
    assert fared["sent"] > 300 * TURN_S * TURNS
    assert flooded <= 2 * calm
    assert grown < 30 * MEGABYTE


def test_a_watcher_that_stops_reading_costs_neither_latency_nor_memory(cluster):
    def p99():
        start = time.monotonic()
        time.sleep(TURN_S * TURNS / 2)
        return np.percentile([each.age_s for each in drive.since(start)], 99)

    with Drive(cluster, scans_a_frame=0, hertz=HERTZ) as drive, cluster.client(GatewayClient) as client:
        drive.until(bool)
        pod, calm = cluster.serving("gateway", "Gateway/Stream"), p99()
        stalled = client.watch_scenes(ROBOTS[0])
        eventually(lambda: metric(pod, "whowhere_drops_total", reason="slow_watcher"), 120)
        memory, watched = pod.process.memory_info().rss, p99()
        grown = pod.process.memory_info().rss - memory
        assert next(stalled)
    print(f"p99 {1e3 * calm:.1f} ms, watched {1e3 * watched:.1f} ms; {grown / MEGABYTE:.1f} MB more")
    assert watched <= 2 * calm
    assert grown < MEGABYTE
