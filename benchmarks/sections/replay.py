"""Measures how much faster than real time a recording replays, and checks that its output never varies."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from inputs import real_data
from replays import timed_replay
from support.helpers import json_lines, succeed
from tables import Table, duration
from timing import cost_of_command

_RUNS = 3


def measure(folder: Path) -> Iterator[Table]:
    queue, crowd = (real_data(f"recordings/classroom_{name}") for name in ("queue", "crowd"))
    gallery, out = folder / "gallery.db", folder / "whole.jsonl"
    succeed("enroll", queue, "--labels", queue / "truth.csv", "--gallery", gallery)
    replays = [timed_replay(crowd, gallery) for _ in range(_RUNS)]
    whole = cost_of_command("replay", crowd, "--gallery", gallery, "--out", out)

    results = json_lines(out.read_text())
    recorded_s = (results[-1]["stamp_ns"] - results[0]["stamp_ns"]) / 1e9
    speeds = ", ".join(f"{recorded_s / each.cost.elapsed_s:.1f}" for each in replays)
    cores = statistics.median(each.cost.cpu_s / each.cost.elapsed_s for each in replays)
    cpu_s = statistics.median(each.cost.cpu_s for each in replays)
    is_repeatable = all(each.json_lines == out.read_text() for each in replays)
    yield Table(
        "replay",
        (f"`{crowd.name}`, which lasts {duration(recorded_s)}", "measured"),
        [
            (f"times faster than real time without start-up, in each of {_RUNS} runs", speeds),
            ("CPU of all processes without start-up", duration(cpu_s)),
            ("cores in use", f"{cores:.1f}"),
            ("the whole command, with start-up", f"{duration(whole.elapsed_s)}, {whole.peak_mb:.0f} MB"),
            (f"all {_RUNS + 1} outputs are the same, byte for byte", "yes" if is_repeatable else "no"),
        ],
    )
    if not is_repeatable:
        raise RuntimeError("the replays' outputs differ")
