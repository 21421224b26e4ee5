"""Measures the tracker's CPU time without gRPC, and its memory over an hour of scans.

Run it with: python benchmarks/tracking.py
"""

import itertools
import resource
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.laser_scenes import OFFICE, person, placed, times
from whowhere.tracker import Observation, Observations
from whowhere_services.tracker.baselines.cielniak import CielniakTracker
from whowhere_services.tracker.config import DEFAULT_CONFIG
from whowhere_services.tracker.laser.leg_network import LegNetwork
from whowhere_services.tracker.pipeline import learned_method
from whowhere_services.tracker.session import TrackingSession
from whowhere_services.tracker.static_map import StaticMap

METHODS = {
    "learned": learned_method(LegNetwork.load(), StaticMap()),
    "minima": partial(CielniakTracker, StaticMap(), DEFAULT_CONFIG),
}
WALKS = [(4 - 3j, 0.6j), (-4 + 3j, 0.7), (5 + 3j, -0.5j), (-3.5 - 2j, 0.5j), (3 - 4j, -0.5)]


def scans(beams, count):
    """Yield scans in which five people walk among furniture while the robot drives, forwards and back."""
    there = [
        placed(
            t,
            OFFICE + [part for walk in WALKS for part in person(*walk, t)],
            (0.2 * t - 1, 0, 0.2 * t),
            degrees=360 / beams,
        )
        for t in times(10)
    ]
    for index, each in zip(range(count), itertools.cycle(there + there[-2:0:-1])):
        yield replace(each, scan=replace(each.scan, stamp_ns=index * 10**8))


def observations(people, count):
    """Yield a camera's observations of a crowd that walks in formation."""
    for index in range(count):
        crowd = [Observation(k % 15 + index / 10, k // 15, 0.01, 0, 0.01, 0.9) for k in range(people)]
        yield Observations(index * 10**8, "odom", crowd, "color")


def report(what, method, readings):
    """Print the mean CPU time and number of tracks for a reading, and the growth of peak memory."""
    session, spent, tracks, peaks = TrackingSession(METHODS[method], StaticMap()), 0.0, 0, []
    for count, reading in enumerate(readings, 1):
        started = time.thread_time()
        tracks += len(session.step(reading).tracks)
        spent += time.thread_time() - started
        if count % 200 == 0:
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    print(f"{what}, {method}: {1e3 * spent / count:.2f} ms, {tracks / count:.1f} tracks, +{np.ptp(peaks)} kB")


report("an hour of 720 beams", "learned", scans(720, 36_000))
for method in METHODS:
    for beams in (720, 7200):
        report(f"{beams} beams", method, scans(beams, 600))
    for people in (20, 200):
        report(f"{people} observations", method, observations(people, 200))
