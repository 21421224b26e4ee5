"""Measures how late an alert reaches a webhook and an MQTT broker, while a third receiver hangs.

The time runs from an event's own time, just before it is stored.
"""

import shutil
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from support.alerts import INTRUDERS, alerts_process, intruder, rules_file
from support.gallery import event, serving
from support.helpers import eventually
from support.receivers import mosquitto, webhook
from tables import SkippedError, Table, duration
from timing import cpu_s, memory_mb

# Each case has this many bursts, and this many alerts in each.
_CASES = (12, 1), (4, 10), (2, 100)


def _delays(times_ns: list[tuple[int, int]]) -> str:
    """Return the median and the longest time between the pairs of an event's time and its alert's arrival."""
    delays_s = [(arrived_ns - raised_ns) / 1e9 for raised_ns, arrived_ns in times_ns]
    return f"{duration(statistics.median(delays_s))}, {duration(max(delays_s))}"


def measure(folder: Path) -> Iterator[Table]:
    if not shutil.which("mosquitto"):
        raise SkippedError("mosquitto is not on the PATH")
    rows = []
    with (
        serving(folder / "gallery.db") as identity,
        mosquitto(folder) as broker,
        webhook() as hook,
        webhook() as dead,
    ):
        dead.status = lambda _: threading.Event().wait()
        path = rules_file(
            folder, {"rule": INTRUDERS}, dead=dead.url, hook=hook.url, bus=f"{broker.url}/alerts"
        )
        with alerts_process(path, "--identity", identity.address) as process:
            for bursts, size in _CASES:
                hook.accepted.clear()
                broker.messages.clear()
                before_s = cpu_s(process.pid)
                for burst in range(1, bursts + 1):
                    events = [intruder() for _ in range(size)]
                    identity.record([*events, *(event("left", track=each.sighting.track) for each in events)])
                    eventually(lambda n=burst * size: min(len(hook.accepted), len(broker.messages)) >= n, 60)
                    # The pauses differ, so that bursts fall at every phase of the polling.
                    time.sleep(0.037 * (burst % 6))
                to_hook = _delays([(each["alert"]["unix_ns"], each["arrived_ns"]) for each in hook.accepted])
                to_broker = _delays([(each["unix_ns"], each["arrived_ns"]) for _, each in broker.messages])
                each_s = (cpu_s(process.pid) - before_s) / (bursts * size)
                rows.append((size, to_hook, to_broker, duration(each_s), f"{memory_mb(process.pid):.0f}"))
    columns = "alerts at once", "webhook: median, longest", "MQTT: median, longest", "CPU for an alert", "MB"
    yield Table("alerts", columns, rows)
