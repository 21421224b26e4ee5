"""Measures how late an alert reaches a webhook and an MQTT broker, while a third receiver hangs.

Run it as `python benchmarks/alerts.py`, with mosquitto on the PATH. The time runs from an event's own time,
just before it is stored, so it leaves out the gateway's wait of up to 0.1 s.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.alerts import INTRUDERS, alerts_process, intruder, rules_file
from support.gallery import event, serving
from support.helpers import eventually
from support.receivers import mosquitto, webhook

# Each case has this many bursts, and this many alerts in each.
CASES = (40, 1), (5, 10), (2, 100)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder, "gallery.db")) as identity,
        mosquitto(Path(folder)) as broker,
        webhook() as hook,
        webhook() as dead,
    ):
        dead.status = lambda _: time.sleep(3600)
        urls = {"dead": dead.url, "hook": hook.url, "bus": f"{broker.url}/alerts"}
        path = rules_file(Path(folder), {"rule": INTRUDERS}, **urls)
        with alerts_process(path, "--identity", identity.address) as process:
            for bursts, size in CASES:
                hook.accepted.clear()
                broker.messages.clear()
                for burst in range(1, bursts + 1):
                    events = [intruder() for _ in range(size)]
                    identity.record([*events, *(event("left", track=each.sighting.track) for each in events)])
                    eventually(lambda n=burst * size: min(len(hook.accepted), len(broker.messages)) >= n, 120)
                    # The pauses differ, so that bursts fall at every phase of the polling.
                    time.sleep(0.037 * (burst % 6))
                arrivals = {
                    "webhook": [(each["arrived_ns"], each["alert"]["unix_ns"]) for each in hook.accepted],
                    "MQTT": [(each["arrived_ns"], each["unix_ns"]) for _, each in broker.messages],
                }
                for name, times in arrivals.items():
                    delays_s = [(arrived_ns - raised_ns) / 1e9 for arrived_ns, raised_ns in times]
                    median_s, most_s = np.median(delays_s), max(delays_s)
                    print(f"{size} at once, {name}: median {median_s:.2f} s, most {most_s:.2f} s")
            print(f"{psutil.Process(process.pid).memory_info().rss / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()
