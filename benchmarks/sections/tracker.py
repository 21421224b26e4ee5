"""Measures the tracker's CPU time for one reading, without gRPC."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from support.laser_scenes import OFFICE, person, placed, times
from tables import Growth, Table, growth_table
from timing import Cost, cost_of_each
from whowhere.tracker import Observation, Observations, PlacedScan
from whowhere_services.tracker.baselines.cielniak import CielniakTracker
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.laser.leg_network import LegNetwork
from whowhere_services.tracker.pipeline import learned_method
from whowhere_services.tracker.session import TrackingSession
from whowhere_services.tracker.static_map import StaticMap

# Each walk is a person's start in metres and their velocity in metres a second, both as x + iy.
_WALKS = (4 - 3j, 0.6j), (-4 + 3j, 0.7), (5 + 3j, -0.5j), (-3.5 - 2j, 0.5j), (3 - 4j, -0.5)


def new_session(method: str) -> TrackingSession:
    if method == "minima":
        return TrackingSession(partial(CielniakTracker, StaticMap(), DEFAULT_CONFIG), StaticMap())
    return TrackingSession(learned_method(LegNetwork.load(), StaticMap()), StaticMap())


def endless_scans(beams: int) -> Iterator[PlacedScan]:
    """Yield scans in which five people walk among furniture while the robot drives, forwards and back."""
    there = []
    for seconds in times(10):
        solids = OFFICE + [part for walk in _WALKS for part in person(*walk, seconds)]
        there.append(placed(seconds, solids, (0.2 * seconds - 1, 0, 0.2 * seconds), degrees=360 / beams))
    for index, each in enumerate(itertools.cycle(there + there[-2:0:-1])):
        yield replace(each, scan=replace(each.scan, stamp_ns=index * 10**8))


def _observations(people: int) -> Iterator[Observations]:
    """Yield a camera's observations of a crowd that walks in formation."""
    for index in range(100):
        crowd = [Observation(k % 15 + index / 10, k // 15, 0.01, 0, 0.01, 0.9) for k in range(people)]
        yield Observations(index * 10**8, "odom", crowd, "color")


def _costs(method: str, inputs: Iterable[Iterable[PlacedScan | Observations]]) -> list[Cost]:
    return [cost_of_each(new_session(method).step, readings) for readings in inputs]


def measure(folder: Path) -> Iterator[Table]:
    scans, growths = [list(itertools.islice(endless_scans(beams), 400)) for beams in (720, 7200)], []
    for method in ("learned", "minima"):
        growths.append(Growth(f"`{method}`, a scan", "720, 7,200 beams", _costs(method, scans)))
        crowds = _costs(method, map(_observations, (20, 200)))
        growths.append(Growth(f"`{method}`, filter and association", "20, 200 people", crowds))
    yield growth_table("tracker", growths)
