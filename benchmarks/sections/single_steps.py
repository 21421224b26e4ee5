"""Compares whowhere's CPU times with those of its peers, on the same inputs and with one thread each."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import cv2
import grpc
import numpy as np
import psutil
from minisom import MiniSom

from inputs import SEED, real_frames, real_scans
from whowhere import DetectorClient, GatewayClient, Mode, Observation, Observations
from whowhere_services.detector.models import DETR
from whowhere_services.identity.recognition import Outfit, Recogniser
from whowhere_services.runtime.models.fetch import weights_of
from whowhere_services.tracker.laser.leg_network import LegNetwork
from whowhere_services.tracker.pipeline import learned_method
from whowhere_services.tracker.session import TrackingSession
from whowhere_services.tracker.static_map import StaticMap
from whowhere_tools.operations.local_services import LocalService, local_services
from whowhere_training.detector.teacher import Teacher

_PROGRAM = Path(__file__).with_name("peers") / "program.py"
_SETTLING_STEPS = 5


class Comparison(NamedTuple):
    """Holds the CPU seconds that whowhere and one peer need for the same piece of work."""

    work: str
    peer: str
    ours_s: float
    theirs_s: float


def _median_s(step: Callable[[Any], object], items: Iterable[object]) -> float:
    seconds = []
    for item in items:
        start = time.process_time()
        step(item)
        seconds.append(time.process_time() - start)
    return statistics.median(seconds[_SETTLING_STEPS:])


def _peer(python: Path, name: str, items: np.ndarray, folder: Path) -> tuple[float, int]:
    """Run a peer, and return its median seconds for an item and how many people it found in the last."""
    np.save(folder / "items.npy", items)
    report = json.loads(subprocess.check_output([python, _PROGRAM, name, folder / "items.npy"]))
    return statistics.median(report["seconds"][_SETTLING_STEPS:]), report["counts"][-1]


def _cpu_s(services: Iterable[LocalService]) -> float:
    """Return the CPU seconds that this process and the services have used together."""
    return time.process_time() + sum(
        sum(psutil.Process(each.process.pid).cpu_times()[:2]) for each in services
    )


def _walks(people: int, steps: int) -> np.ndarray:
    """Return noisy positions (steps, people, 2) at 10 Hz, shuffled at each step, with 9 m² a person."""
    rng, side = np.random.default_rng(SEED), int(np.ceil(people**0.5))
    starts = 3.0 * np.column_stack(np.divmod(np.arange(people), side))
    places = starts + rng.normal(0, 0.5, (people, 2)) * np.arange(steps)[:, None, None] / 10
    return np.array([rng.permutation(each) for each in places + rng.normal(0, 0.05, places.shape)])


def _filters(python: Path, folder: Path) -> Iterator[Comparison]:
    for people, soup_steps in ((20, 40), (200, 9)):
        walks, static_map = _walks(people, 100), StaticMap(None, None)
        session = TrackingSession(learned_method(LegNetwork.load(), static_map), static_map)
        counts: list[int] = []

        def step(places: np.ndarray, session: TrackingSession = session, counts: list[int] = counts) -> None:
            found = [Observation(x, y, 0.0025, 0, 0.0025, 0.9) for x, y in places.tolist()]
            counts.append(
                len(session.step(Observations(len(counts) * 10**8, "odom", found, "camera")).tracks)
            )

        ours_s = _median_s(step, walks)
        for name, title, steps in (
            ("norfair", "Norfair", len(walks)),
            ("stonesoup", "Stone Soup", soup_steps),
        ):
            theirs_s, theirs = _peer(python, name, walks[:steps], folder)
            # Speed counts only if both do the job.
            if not all(0.9 * people <= count <= 1.25 * people for count in (counts[-1], theirs)):
                raise SystemExit(f"of {people} people, whowhere tracks {counts[-1]} and {title} {theirs}")
            yield Comparison(f"filter and association, {people} people, simulated", title, ours_s, theirs_s)


def _detectors(python: Path, folder: Path) -> Iterator[Comparison]:
    source, calibrations, colors, depths = real_frames(60)
    pixels = [frame.pixels() for frame in colors[:20]]
    small = [cv2.resize(each, (320, 240), interpolation=cv2.INTER_AREA) for each in pixels]
    theirs = {
        "DETR-R50 at 320x240": _median_s(Teacher(weights_of(DETR)).people, small),
        "OpenCV's HOG": _peer(python, "hog", np.array(pixels), folder)[0],
    }
    with local_services(["detector"]) as services, DetectorClient(services["detector"].address) as client:
        client.detect(colors[0].image)
        for sensors, count in (("colour", 1), ("colour and depth", 2)):
            start = _cpu_s(services.values())
            for color, depth in zip(colors, depths, strict=True):
                with_depth = depth.image if count == 2 else None
                client.detect(color.image, depth=with_depth, calibrations=calibrations[:count])
            ours_s = (_cpu_s(services.values()) - start) / len(colors)
            for peer, theirs_s in theirs.items():
                yield Comparison(f"`Detect`, {sensors}, {source}", peer, ours_s, theirs_s)


def _matchers(people: int = 1000) -> Iterator[Comparison]:
    """Compare matching against a gallery. The vectors are random, as their values change no method's work."""
    rng, maps = np.random.default_rng(SEED), [MiniSom(5, 5, 18, random_seed=k) for k in range(people)]

    def nearest_map(vector: np.ndarray) -> int:
        return int(np.argmin([each.activate(vector).min() for each in maps]))

    theirs_s = _median_s(nearest_map, rng.random((15, 18)))
    for method in ("body-parts", "esom"):
        descriptor = Recogniser(method).descriptor
        shape = max(descriptor.prototype_counts), descriptor.dimensions
        rows = rng.random((people, *shape), np.float32)
        gallery = {str(k): [Outfit(*descriptor.made_by, own, own, 0.1)] for k, own in enumerate(rows)}
        rate, crops = descriptor.scorer(gallery).score, rng.random((200, shape[1]), np.float32)
        work = f"matching among {people:,} people, `{method}` with {shape[1]} features"
        # The default prepares an outfit when a crop first comes near it.
        for when in (", first time", "") if method == "body-parts" else ("",):
            yield Comparison(work + when, "a loop over MiniSom maps of 18", _median_s(rate, crops), theirs_s)


def _round_trip_s(count: int = 5000) -> float:
    echo = grpc.stream_stream_rpc_method_handler(lambda requests, _: (each[:100] for each in requests))
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("bare", {"echo": echo})]
    )
    port, requests = server.add_insecure_port("127.0.0.1:0"), SimpleQueue[bytes | None]()
    server.start()
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        replies, start = channel.stream_stream("/bare/echo")(iter(requests.get, None)), time.process_time()
        for _ in range(count):
            requests.put(bytes(3000))
            next(replies)
        spent = time.process_time() - start
        requests.put(None)
    server.stop(0).wait()
    return spent / count


def _scans() -> Iterator[Comparison]:
    source, readings = real_scans(300)
    with (
        local_services(["gateway", "tracker"]) as services,
        GatewayClient(services["gateway"].address) as client,
    ):
        start = _cpu_s(services.values())
        count = sum(1 for _ in client.stream("bench", readings, Mode.REPLAY, batched=True))
        ours_s = (_cpu_s(services.values()) - start) / count
    yield Comparison(
        f"a replayed scan through every process, {source}", "a bare gRPC round trip", ours_s, _round_trip_s()
    )


def measure(python: Path, folder: Path) -> Iterator[Comparison]:
    """Yield every comparison. `python` is the interpreter of the environment that has the peers."""
    yield from _filters(python, folder)
    yield from _detectors(python, folder)
    yield from _matchers()
    yield from _scans()
