"""Measures whether the tracker's memory grows over an hour of scans."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from sections.tracker import endless_scans, new_session
from tables import Table
from timing import memory_mb

_SCANS_PER_MINUTE = 600


def measure(folder: Path) -> Iterator[Table]:
    session, scans, memories_mb = new_session("learned"), endless_scans(720), []
    for _ in range(60):
        for scan in itertools.islice(scans, _SCANS_PER_MINUTE):
            session.step(scan)
        memories_mb.append(memory_mb(os.getpid()))
    row = "the most that memory grew after the first minute", f"{max(memories_mb) - memories_mb[0]:.1f} MB"
    yield Table("tracker-memory", ("an hour of scans", "measured"), [row])
