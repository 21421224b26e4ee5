"""Measures how often a person is really inside the region that `Motion.predict` gives for them.

Run it with: python benchmarks/accuracy/prediction.py ../shared/data/laser
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whowhere import GatewayClient, Mode, Motion, People, Scan, SensorKind, Track, TrackerClient, Tracks
from whowhere_tools.operations.connect import Endpoint
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.simulation import Simulation
from whowhere_training.datasets.laser_clips import Clip

HORIZONS_S = (1, 2, 3)
PROBABILITIES = (0.5, 0.95)
# A track belongs to the labelled person who is within this many metres of it.
MATCH_M = 0.5
# These are the clips whose labels say which person is which, in a frame that is fixed to the floor.
CLIPS = {
    "`mcgill_walk_1` to `7` (real, train)": "train/mcgill_walk_*.npz",
    "`hokuyo_crossing` (real, test)": "test/hokuyo_crossing.npz",
    "`sick_corridor` (real, test)": "test/sick_corridor.npz",
}


class Moment(NamedTuple):
    """Holds one scan's tracks, and each labelled person's true x and y in the same frame."""

    stamp_s: float
    tracks: Sequence[Track]
    truth: dict[object, tuple[float, float]]


class Trial(NamedTuple):
    """Pairs a track's motion with where its person really was `seconds` later."""

    motion: Motion
    seconds: float
    truth: tuple[float, float]


def simulated(gateway: GatewayClient, seed: int) -> list[Moment]:
    """Track a minute of the simulated robot's drive, with its laser and odometry."""
    drive = list(Simulation(seed, 60, kinds=[SensorKind.LASER, SensorKind.ODOMETRY]).with_truth())
    truths = {
        reading.stamp_ns: {each.label.person: (each.label.x, each.label.y) for each in truth}
        for reading, truth in drive
        if isinstance(reading, Scan)
    }
    results = gateway.stream("prediction", [reading for reading, _ in drive], Mode.REPLAY, batched=True)
    return [
        Moment(each.stamp_ns / 1e9, [person.track for person in each.people], truths[each.stamp_ns])
        for each in results
        if isinstance(each, People)
    ]


def recorded(tracker: TrackerClient, clip: Clip) -> list[Moment]:
    """Track a real clip."""
    scans, moments = list(clip.scans()), []
    for index, answer in enumerate(tracker.track(scans)):
        rows = clip.people[clip.people[:, 0] == index]
        truth = dict(zip(rows[:, 1], map(tuple, scans[index].laser.apply(rows[:, 2:])[:, :2]), strict=True))
        if isinstance(answer, Tracks):
            moments.append(Moment(answer.stamp_ns / 1e9, answer.tracks, truth))
    return moments


def trials(moments: Sequence[Moment], horizon_s: float, seen: bool = True) -> Iterator[Trial]:
    """Yield a trial for each track that is `seen`, or is not, and whose person has a label at the horizon.

    An unseen track belongs to the person on whom it was last seen.
    """
    stamps, people = np.array([moment.stamp_s for moment in moments]), {}
    for now in moments:
        later = moments[np.abs(stamps - now.stamp_s - horizon_s).argmin()]
        seconds = later.stamp_s - now.stamp_s
        for track in now.tracks:
            if track.seen:
                people[track.number] = _person_at(track.motion, now)
            if (
                track.seen == seen
                and abs(seconds - horizon_s) < 0.1
                and people.get(track.number) in later.truth
            ):
                yield Trial(track.motion, seconds, later.truth[people[track.number]])


def _person_at(motion: Motion, moment: Moment) -> object:
    distances = {key: np.hypot(x - motion.x, y - motion.y) for key, (x, y) in moment.truth.items()}
    return min((key for key in distances if distances[key] < MATCH_M), key=distances.get, default=None)


def coverage(some: Iterable[Trial], probability: float) -> float:
    """Return the share of trials in which the person was inside the region of this probability."""
    return float(
        np.mean([each.motion.predict(each.seconds).contains(*each.truth, probability) for each in some])
    )


def report(title: str, recordings: Sequence[Sequence[Moment]], seen: bool = True) -> None:
    for horizon_s in HORIZONS_S:
        some = [trial for moments in recordings for trial in trials(moments, horizon_s, seen)]
        if len(some) < 50:
            continue
        predictions = [each.motion.predict(each.seconds) for each in some]
        errors = [
            np.hypot(p.x - t.truth[0], p.y - t.truth[1]) for p, t in zip(predictions, some, strict=True)
        ]
        radius = np.median([each.radius(0.95) for each in predictions])
        shares = " | ".join(f"{100 * coverage(some, each):.0f} %" for each in PROBABILITIES)
        sizes = f"{np.median(errors):.2f} m | {radius:.1f} m"
        print(f"| {title} | {horizon_s} s | {len(some)} | {sizes} | {shares} |")


def main(folder: Path | None) -> None:
    print("| data | ahead | predictions | median error | 95 % radius | inside at 50 % | inside at 95 % |")
    print("| --- " * 7 + "|")
    with local_services(["gateway", "tracker"]) as services:
        with Endpoint.local(services["gateway"]).open(GatewayClient) as gateway:
            drives = [simulated(gateway, seed) for seed in range(100, 103)]
        report("simulated", drives)
        report("simulated, while the track is unseen", drives, seen=False)
        with Endpoint.local(services["tracker"]).open(TrackerClient) as tracker:
            for title, pattern in CLIPS.items() if folder else ():
                report(title, [recorded(tracker, Clip.load(path)) for path in sorted(folder.glob(pattern))])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
