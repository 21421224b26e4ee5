"""Measures what several cameras gain over one, on seeded simulations.

Run it with: python benchmarks/accuracy/cameras.py [--first-seed 10] [--runs 3] [--cameras 4]
"""

import argparse
import math
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

sys.path.append(str(Path(__file__).parents[2] / "tests"))

from support.helpers import ENROLLED, replayed
from whowhere import DetectorClient, Frame, GatewayClient, IdentityClient, People, Person, Reading, SensorKind
from whowhere_services import NAMES
from whowhere_tools.gallery.enroll_crops import enroll_crops
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.operations.local_services import LocalService, local_services
from whowhere_tools.simulator.simulation import Simulation, Truth, introductions

SECONDS = 20
# A track is a person's if it is this near to them.
MATCH_M = 0.8
# A person is in plain view if their visible box is at least this wide and high, in pixels.
LEAST_BOX_PX = 20, 90
# A pass goes from plain view in one camera to plain view in another within this time. The track and the name
# from before it are compared with those this many results after it.
LONGEST_PASS_NS, RESULTS_AFTER = 1_500_000_000, 7

Drive = Sequence[tuple[Reading, list[Truth]]]


def matched(result: People, truths: Sequence[Truth]) -> dict[str, Person]:
    """Return the track of each true person who has one."""
    places = [(each.track.motion.x, each.track.motion.y) for each in result.people]
    distances = [[min(math.dist(truth.label[2:], place), MATCH_M) for place in places] for truth in truths]
    pairs = zip(*linear_sum_assignment(np.reshape(distances, (len(truths), -1))), strict=True)
    return {truths[i].label.person: result.people[j] for i, j in pairs if distances[i][j] < MATCH_M}


def score(drive: Drive, results: Sequence[People]) -> Counter:
    """Count the right and wrong names in all results, and the passes from camera to camera."""
    truths, views = {}, defaultdict(lambda: defaultdict(list))
    for frame, people in (each for each in drive if isinstance(each[0], Frame) and each[1]):
        truths[frame.stamp_ns] = people
        for label, box in ((each.label, each.box) for each in people if each.box):
            if box.width >= LEAST_BOX_PX[0] and box.height >= LEAST_BOX_PX[1]:
                views[frame.stamp_ns][label.person].append((box.width, frame.sensor))
    counts, timelines = Counter(), defaultdict(list)
    for result in results:
        stamp_ns = min(truths, key=lambda each: abs(each - result.stamp_ns))
        people = matched(result, truths[stamp_ns])
        counts.update("right" if own.name == name else "wrong" for name, own in people.items() if own.name)
        counts["enrolled"] += len(ENROLLED)
        for name, widths in views[stamp_ns].items():
            timelines[name].append((stamp_ns, max(widths)[1], people.get(name)))
    for timeline in timelines.values():
        for index, ((left_ns, left, before), (entered_ns, entered, _)) in enumerate(pairwise(timeline), 1):
            if before and left != entered and entered_ns - left_ns < LONGEST_PASS_NS:
                after = timeline[min(index + RESULTS_AFTER, len(timeline) - 1)][2]
                counts["passes"] += 1
                counts["same track"] += bool(after and after.track.number == before.track.number)
                counts["named passes"] += bool(before.name)
                counts["same name"] += bool(before.name and after and after.name == before.name)
    return counts


def measure(
    services: Mapping[str, LocalService], drives: Iterable[Drive]
) -> dict[tuple[bool, bool], Counter]:
    """Replay each drive with and without its laser, and with its first camera and with all."""
    totals = {(has_laser, has_all): Counter() for has_laser in (True, False) for has_all in (False, True)}
    with GatewayClient(services["gateway"].address) as gateway:
        for drive in drives:
            for has_laser, has_all in totals:
                own = [
                    (reading, truths)
                    for reading, truths in drive
                    if (has_laser or reading.kind is not SensorKind.LASER)
                    and (has_all or not reading.sensor[-1].isdigit())
                ]
                results, _ = replayed(gateway, [reading for reading, _ in own])
                totals[has_laser, has_all] += score(own, results)
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in (("--first-seed", 10), ("--runs", 3), ("--cameras", 4)):
        parser.add_argument(option, type=int, default=default)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.runs)
    drives = (list(Simulation(seed, SECONDS, cameras=given.cameras).with_truth()) for seed in seeds)
    with tempfile.TemporaryDirectory() as folder, local_services(NAMES, Path(folder) / "g.db") as services:
        with DetectorClient(services["detector"].address) as detector:
            crops = crops_by_person(*introductions(ENROLLED, seed=0), print, detector.detect)
        with IdentityClient(services["identity"].address) as identity:
            enroll_crops(identity, crops)
        totals = measure(services, drives)
    print("| laser | cameras | right name | wrong name | same track | same name |")
    for (has_laser, has_all), own in totals.items():
        print(
            f"| {'yes' if has_laser else 'no'} | {given.cameras if has_all else 1} "
            f"| {own['right'] / own['enrolled']:.1%} | {own['wrong'] / own['enrolled']:.2%} "
            f"| {own['same track']} of {own['passes']} | {own['same name']} of {own['named passes']} |"
        )


if __name__ == "__main__":
    main()
