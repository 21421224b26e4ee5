"""Measures latency, CPU and memory while many live robots stream at once, and sizes a fleet from that."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from galleries import enrol_simulated_people
from inputs import SEED, first_seconds, real_data, real_scans
from live_robots import NAMED_WITHIN_S, Script, Tally, drive_fleet
from support.helpers import succeed
from tables import SkippedError, Table, duration, number
from timing import cpu_s, detector_calls, memory_mb
from whowhere import IdentityClient, Reading
from whowhere_services import NAMES
from whowhere_services.identity.models import YUNET
from whowhere_tools.operations.local_services import LocalService, local_services
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation

_SECONDS, _SHORT_SECONDS = 20, 10
# These are numbers of robots. The small fleet leaves the cores some room, so the detector is not held back.
_LASER_FLEETS, _CAMERA_FLEETS, _SMALL_FLEET, _FLEET_WITH_FACES = (60, 100), (16, 24, 24, 24), 8, 16
# The robots with cameras share this many simulated worlds, each with three people.
_WORLDS = 4
_LARGE_FLEET = 1000
_GENERATOR = "load generator"


class Run(NamedTuple):
    """Holds what one fleet cost, and how its results came back."""

    sensors: str
    scripts: Sequence[Script]
    tally: Tally
    cores: Mapping[str, float]
    """The keys are the services' names and `_GENERATOR`."""
    memory_mb: Mapping[str, float]
    searches_per_s: float
    """The detector searched this many of one robot's frames in a second."""

    @property
    def megabits_per_s(self) -> float:
        return float(np.mean([script.megabits_per_s for script in self.scripts]))


def _run(sensors: str, services: Mapping[str, LocalService], scripts: Sequence[Script], robots: int) -> Run:
    scripts = list(islice(cycle(scripts), robots))
    pids = {name: service.process.pid for name, service in services.items()} | {_GENERATOR: os.getpid()}
    calls_before = detector_calls(services)
    before_s = {name: cpu_s(pid) for name, pid in pids.items()}
    answers = drive_fleet(services["gateway"].address, scripts)
    cores = {name: (cpu_s(pid) - before_s[name]) / scripts[0].seconds for name, pid in pids.items()}
    # Reading the answers is a robot's work, so it is done only now that the load is over.
    tally = Tally()
    for script, own in zip(scripts, answers, strict=True):
        tally.add(script, own)
    searches_per_s = (detector_calls(services) - calls_before) / robots / scripts[0].seconds
    memories_mb = {name: memory_mb(pids[name]) for name in services}
    return Run(sensors, scripts, tally, cores, memories_mb, searches_per_s)


def _latency_table(runs: Sequence[Run]) -> Table:
    rows = []
    for run in runs:
        tally, searches, naming = run.tally, "", ""
        if run.searches_per_s:
            searches = f"{run.searches_per_s:.1f}"
            in_time = sum(each <= NAMED_WITHIN_S for each in tally.naming_s)
            naming = f"{in_time} of {len(tally.naming_s) + tally.unnamed}"
        latencies = map(duration, np.percentile(tally.latencies_s, [50, 99]))
        size = len(run.scripts), f"{run.scripts[0].seconds:.0f}"
        rows.append((run.sensors, *size, *latencies, tally.dropped_scans, searches, naming))
    of_scans = "latency: median", "p99", "scans dropped"
    of_cameras = "frames searched a second, for each robot", f"tracks named within {NAMED_WITHIN_S} s"
    return Table("load", ("sensors", "robots", "seconds", *of_scans, *of_cameras), rows)


def _resource_table(runs: Sequence[Run]) -> Table:
    def used(run: Run, name: str) -> str:
        return f"{run.cores[name]:.2f}, {run.memory_mb[name]:.0f} MB" if name in run.cores else ""

    rows = [
        (run.sensors, len(run.scripts), *(used(run, name) for name in NAMES), f"{run.cores[_GENERATOR]:.2f}")
        for run in runs
    ]
    return Table("load-resources", ("sensors", "robots", *NAMES, _GENERATOR), rows)


def _sizing_table(runs: Sequence[Run]) -> Table:
    rows = []
    for run in runs:
        scale = _LARGE_FLEET / len(run.scripts)
        cores = (f"{scale * run.cores[name]:.0f} cores" if name in run.cores else "" for name in NAMES)
        link = f"{number(run.megabits_per_s)} Mbit/s"
        rows.append((run.sensors, *cores, link, f"{number(run.megabits_per_s * _LARGE_FLEET / 1000)} Gbit/s"))
    return Table("sizing", (f"{_LARGE_FLEET:,} robots", *NAMES, "from each robot", "into the cluster"), rows)


def _enrol_faces(identity_address: str) -> None:
    """Enrol real portraits. The service then loads both face networks, and looks at the heads in crops."""
    if not YUNET.path.is_file():
        raise SkippedError("the face models are not in the models' folder")
    succeed("enroll", real_data("faces/classroom_queue"), "--faces", "--identity", identity_address)


def _world(index: int) -> list[Reading]:
    return list(Simulation(SEED + index, _SECONDS, CAST[index : index + 3]).readings())


def measure(folder: Path) -> Iterator[Table]:
    source, readings = real_scans(_SHORT_SECONDS)
    with local_services(("gateway", "tracker")) as services:
        runs = [_run(f"laser, {source}", services, [Script.of(readings)], each) for each in _LASER_FLEETS]
    with ThreadPoolExecutor(2) as pool:
        worlds = list(pool.map(_world, range(_WORLDS)))
    scripts = [Script.of(world) for world in worlds]
    short_scripts = [Script.of(first_seconds(world, _SHORT_SECONDS)) for world in worlds]
    with local_services(NAMES, folder / "gallery.db", for_a_fleet=True) as services:
        with IdentityClient(services["identity"].address) as identity:
            enrol_simulated_people(identity)
        runs.append(_run("all four, simulated", services, short_scripts, _SMALL_FLEET))
        yield _sizing_table([runs[0], runs[-1]])
        runs += [_run("all four, simulated", services, scripts, robots) for robots in _CAMERA_FLEETS]
        try:
            _enrol_faces(services["identity"].address)
            runs.append(_run("all four, with faces enrolled", services, short_scripts, _FLEET_WITH_FACES))
        finally:
            # The other runs count even if the one with faces cannot be made.
            yield _latency_table(runs)
            yield _resource_table(runs)
