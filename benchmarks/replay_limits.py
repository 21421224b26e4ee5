"""How soon a replay gives its first result, and its peak memory on a bag and on one ten times as long.

The bags are simulated. CPU time and memory are those of the command and its services together.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from whowhere import SensorKind
from whowhere_tools.simulator.simulation import Simulation

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from bags import writing

LASER = (SensorKind.LASER, SensorKind.ODOMETRY)
CASES = {"laser": (LASER, 30), "laser and colour": ((*LASER, SensorKind.COLOR), 6)}


def measured(bag: Path) -> str:
    start = time.monotonic()
    command = [sys.executable, "-m", "whowhere_tools", "replay", str(bag)]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as replay:
        replay.stdout.readline()
        first_s, processes = time.monotonic() - start, [replay, *replay.children()]
        cpu_s, peak = sum(sum(each.cpu_times()[:2]) for each in processes), 0
        for _ in replay.stdout:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in processes))
    return f"first result after {first_s:.1f} s ({cpu_s:.1f} s of CPU), {peak / 2**20:.0f} MiB at most"


if __name__ == "__main__":
    for name, (kinds, short_s) in CASES.items():
        for seconds in (short_s, 10 * short_s):
            with tempfile.TemporaryDirectory() as folder:
                with writing(Path(folder, "bag")) as writer:
                    writer.robot(list(Simulation(seconds=seconds, kinds=kinds).readings()))
                print(f"{name}, {seconds} s: {measured(Path(folder, 'bag'))}", flush=True)
