"""Times a replay without its start-up."""

import io
import os
from contextlib import redirect_stderr
from pathlib import Path
from typing import NamedTuple

import psutil

from timing import Cost, cost_of, cpu_s
from whowhere_services import NAMES
from whowhere_tools.output.sinks import Outputs
from whowhere_tools.sources.recording import open_recording
from whowhere_tools.streaming.replay import replay_gateway, stream_recording


class Replay(NamedTuple):
    """Holds what one replay cost and what it wrote."""

    cost: Cost
    cpu_s_by_process: dict[str, float]
    """The keys are the services' names, and "command" for the process that reads and writes the files."""
    json_lines: str


def _pids_by_name() -> dict[str, int]:
    children = psutil.Process().children()
    services = {name: each.pid for name in NAMES for each in children if name in each.cmdline()}
    return {"command": os.getpid(), **services}


def timed_replay(recording: Path, gallery: Path) -> Replay:
    """Replay a recording with the functions that `whowhere replay` calls, in this process.

    The services are started anew, so that no earlier run has warmed them. The time starts once they listen,
    before the first reading is read, and ends when the last result has been written.
    """
    source, out = open_recording(recording, {}), gallery.with_name("people.jsonl")
    with replay_gateway(source, None, gallery, (), record=False) as gateway, redirect_stderr(io.StringIO()):
        pids = _pids_by_name()
        before_s = {name: cpu_s(pid) for name, pid in pids.items()}
        cost = cost_of(lambda: stream_recording(gateway, "bench", source, Outputs(out, False), "", None))
        spent_s = {name: cpu_s(pid) - before_s[name] for name, pid in pids.items()}
    return Replay(cost, spent_s, out.read_text())
