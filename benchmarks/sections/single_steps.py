"""Compares single steps of whowhere with their peers, on the same inputs and with one thread each."""

import itertools
import statistics
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

import cv2
import grpc
import numpy as np
from minisom import MiniSom

from galleries import enrol_simulated_people
from inputs import SEED, real_frames, real_scans
from peer_programs import OSNET, YOLOX, peer_network, run_peer
from peers.networks import OsNet, YoloX
from tables import Table, duration, number
from timing import cost_of, cost_of_each
from whowhere import DetectorClient, GatewayClient, IdentityClient, Image, Mode, Observation, Observations
from whowhere_services.identity.recognition import Outfit, Recogniser
from whowhere_services.tracker.laser.leg_network import LegNetwork
from whowhere_services.tracker.pipeline import learned_method
from whowhere_services.tracker.session import TrackingSession
from whowhere_services.tracker.static_map import StaticMap
from whowhere_tools.operations.local_services import local_services

_SETTLING_STEPS = 5
_CROPS_PER_CALL = 5
_GALLERY_PEOPLE = 1000


class Comparison(NamedTuple):
    """Holds the CPU seconds that whowhere and one peer need for the same piece of work."""

    work: str
    peer: str
    ours_s: float
    theirs_s: float


def _table(name: str, comparisons: Iterable[Comparison]) -> Table:
    rows = [
        (work, duration(ours_s), peer, duration(theirs_s), number(ours_s / theirs_s))
        for work, peer, ours_s, theirs_s in comparisons
    ]
    return Table(name, ("work", "whowhere's CPU", "peer", "the peer's CPU", "share of the peer's"), rows)


def _decoded(image: Image) -> np.ndarray:
    """Decode a JPEG to BGR pixels, as a peer's program would."""
    return cv2.imdecode(np.frombuffer(image.message.file, np.uint8), cv2.IMREAD_COLOR)


def _networks(folder: Path) -> Iterator[Comparison]:
    yolox, osnet = YoloX(peer_network(YOLOX)), OsNet(peer_network(OSNET))
    images = [frame.image for frame in real_frames(60)]
    with local_services(["detector"]) as services, DetectorClient(services["detector"].address) as detector:
        ours = cost_of_each(detector.detect, images)
    theirs = cost_of_each(lambda image: yolox.find_people(_decoded(image)), images)
    yield Comparison("`Detect`, a colour frame", "YOLOX-nano", ours.cpu_s, theirs.cpu_s)

    crops = []
    for image in images:
        boxes, scores = yolox.find_people(_decoded(image))
        crops += [Image.jpeg(image.rgb()[y0:y1, x0:x1]) for x0, y0, x1, y1 in boxes[scores > 0.5].astype(int)]
    ends = range(_CROPS_PER_CALL, len(crops), _CROPS_PER_CALL)
    batches = [crops[end - _CROPS_PER_CALL : end] for end in ends]
    with (
        local_services(["identity"], folder / "gallery.db") as services,
        IdentityClient(services["identity"].address) as identity,
    ):
        enrol_simulated_people(identity)
        ours = cost_of_each(identity.identify, batches)
    theirs = cost_of_each(lambda batch: osnet.describe([_decoded(crop) for crop in batch]), batches)
    yield Comparison(f"`Identify`, {_CROPS_PER_CALL} crops", "OSNet x0.25", ours.cpu_s, theirs.cpu_s)


def _walks(people: int, steps: int) -> np.ndarray:
    """Return noisy positions (steps, people, 2) at 10 Hz, shuffled at each step, with 9 m² a person."""
    rng, side = np.random.default_rng(SEED), int(np.ceil(people**0.5))
    starts = 3.0 * np.column_stack(np.divmod(np.arange(people), side))
    places = starts + rng.normal(0, 0.5, (people, 2)) * np.arange(steps)[:, None, None] / 10
    return np.array([rng.permutation(each) for each in places + rng.normal(0, 0.05, places.shape)])


def _filters(people: int, stone_soup_steps: int, folder: Path) -> Iterator[Comparison]:
    walks, static_map = _walks(people, 100), StaticMap()
    session = TrackingSession(learned_method(LegNetwork.load(), static_map), static_map)
    stamps_ns, counts = itertools.count(0, 10**8), []

    def step(places: np.ndarray) -> None:
        found = [Observation(x, y, 0.0025, 0, 0.0025, 0.9) for x, y in places.tolist()]
        counts.append(len(session.step(Observations(next(stamps_ns), "odom", found, "camera")).tracks))

    ours_s = cost_of_each(step, walks, _SETTLING_STEPS).cpu_s
    for name, title, steps in (
        ("norfair", "Norfair", len(walks)),
        ("stonesoup", "Stone Soup", stone_soup_steps),
    ):
        np.save(folder / "walks.npy", walks[:steps])
        report = run_peer("point_trackers.py", name, folder / "walks.npy")
        ours, theirs = counts[-1], report["counts"][-1]
        # Speed counts only if both do the job.
        if not all(0.9 * people <= count <= 1.25 * people for count in (ours, theirs)):
            raise RuntimeError(f"of {people} people, whowhere tracks {ours} and {title} {theirs}")
        theirs_s = statistics.mean(report["seconds"][_SETTLING_STEPS:])
        yield Comparison(f"filter and association, {people} simulated people", title, ours_s, theirs_s)


def _matchers() -> Iterator[Comparison]:
    """Compare matching against a gallery. The vectors are random, as their values change no method's work."""
    rng = np.random.default_rng(SEED)
    maps = [MiniSom(5, 5, 18, random_seed=seed) for seed in range(_GALLERY_PEOPLE)]

    def nearest_map(vector: np.ndarray) -> int:
        return int(np.argmin([each.activate(vector).min() for each in maps]))

    theirs_s = cost_of_each(nearest_map, rng.random((15, 18))).cpu_s
    for method in ("body-parts", "esom"):
        descriptor = Recogniser(method).descriptor
        shape = max(descriptor.prototype_counts), descriptor.dimensions
        rows = rng.random((_GALLERY_PEOPLE, *shape), np.float32)
        gallery = {str(k): [Outfit(*descriptor.made_by, own, own, 0.1)] for k, own in enumerate(rows)}
        score, crops = descriptor.scorer(gallery).score, rng.random((200, shape[1]), np.float32)
        work = f"matching among {_GALLERY_PEOPLE:,} people, `{method}` with {shape[1]} features"
        # The default method prepares an outfit when a crop first resembles it.
        for when in (", first time", "") if method == "body-parts" else ("",):
            ours_s = cost_of_each(score, crops).cpu_s
            yield Comparison(work + when, "a loop over MiniSom maps of 18 features", ours_s, theirs_s)


def _round_trip_s() -> float:
    """Return the CPU time of sending a scan's worth of bytes through a gRPC stream, and getting an answer."""
    echo = grpc.stream_stream_rpc_method_handler(lambda requests, _: (each[:100] for each in requests))
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("bare", {"echo": echo})]
    )
    port, requests = server.add_insecure_port("127.0.0.1:0"), SimpleQueue[bytes | None]()
    server.start()
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        replies = channel.stream_stream("/bare/echo")(iter(requests.get, None))
        cost = cost_of(lambda: (requests.put(bytes(3000)), next(replies)), 3000)
        requests.put(None)
    server.stop(0).wait()
    return cost.cpu_s


def _replayed_scans(count: int = 2000) -> Comparison:
    source, readings = real_scans(count / 10)
    with (
        local_services(["gateway", "tracker"]) as services,
        GatewayClient(services["gateway"].address) as client,
    ):
        cost = cost_of(lambda: list(client.stream("bench", readings, Mode.REPLAY, batched=True))).each(count)
    work = f"a replayed scan through every process, {source}"
    return Comparison(work, "a bare gRPC round trip", cost.cpu_s, _round_trip_s())


def measure(folder: Path) -> Iterator[Table]:
    filters = *_filters(20, 40, folder), *_filters(200, 8, folder)
    yield _table("single-steps", [*filters, *_matchers(), _replayed_scans()])
    yield _table("networks", _networks(folder))
