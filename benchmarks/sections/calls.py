"""Times the services' main calls through the SDK, on simulated inputs."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import whowhere
from inputs import (
    SEED,
    TIMES,
    color_frames,
    denser,
    first_seconds,
    larger,
    simulated_crops,
    simulated_drive,
    with_one_camera,
)
from tables import Growth, Table, growth_table
from timing import Cost, cost_of
from whowhere import Image, Mode, Reading, Scan, SensorKind
from whowhere_services import NAMES
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.simulation import Simulation

_BEAMS, _PIXELS, _PEOPLE = "720, 7,200 beams", "0.3, 3 megapixels", "100, 1,000 people"
_NEW_NAMES = (f"new {number}" for number in itertools.count())


def _streamed(stream: Callable[[Sequence], Iterable], inputs: Iterable[Sequence]) -> list[Cost]:
    """Stream each input, and return the cost of one of its readings."""
    return [cost_of(lambda own=own: list(stream(own)), 2, warm_up=True).each(len(own)) for own in inputs]


def _scan_calls(gateway: whowhere.GatewayClient, tracker: whowhere.TrackerClient) -> Iterator[Growth]:
    inputs = [
        [denser(each, times) for each in simulated_drive() if isinstance(each, Scan)] for times in TIMES
    ]

    def replayed(scans: Sequence[Scan]) -> Iterable:
        return gateway.stream("bench", scans, Mode.REPLAY)

    def watched(scans: Sequence[Scan]) -> Iterable:
        watch = gateway.watch("bench")
        return (next(watch) for _ in replayed(scans))

    yield Growth("`Track`, a scan", _BEAMS, _streamed(tracker.track, inputs))
    yield Growth("`Stream`, a scan", _BEAMS, _streamed(replayed, inputs))
    yield Growth("`Stream` and `Watch`, a scan", _BEAMS, _streamed(watched, [own[:60] for own in inputs]))


def _image_calls(detector: whowhere.DetectorClient) -> Iterator[Growth]:
    frames = color_frames(list(Simulation(SEED, 2, kinds=[SensorKind.COLOR], parked=True).readings()))
    inputs = [[larger(frame, times) for frame in frames] for times in TIMES]
    yield Growth("`DetectStream`, a frame", _PIXELS, _streamed(detector.detect_stream, inputs))
    costs = [cost_of(partial(detector.detect, own[-1].image), 9, warm_up=True) for own in inputs]
    yield Growth("`Detect`, colour", _PIXELS, costs)


def _crop_calls(identity: whowhere.IdentityClient, crops: Sequence[Image]) -> Iterator[Growth]:
    costs = [cost_of(lambda n=n: identity.enroll(next(_NEW_NAMES), crops[: 50 * n])) for n in TIMES]
    yield Growth("`Enroll`", "50, 500 crops", costs)
    costs = [cost_of(partial(identity.identify, crops[: 10 * times]), 3, warm_up=True) for times in TIMES]
    yield Growth("`Identify`", "10, 100 crops", costs)


def _confirming(address: str, readings: Sequence[Reading]) -> Cost:
    """Time naming the track that is nearest to a live robot, with the crops that it has gathered."""
    with whowhere.Robot("confirming", address) as robot:
        for reading in readings:
            robot.send(reading)
            if isinstance(reading, Scan):
                time.sleep(0.1)
        result = robot.people()
        track = max((each.track for each in result.people if each.track.box), key=lambda each: each.box.area)
        return cost_of(partial(robot.confirm, result, track.number, next(_NEW_NAMES)), 3)


def _calls_among_many(
    identity: whowhere.IdentityClient, gateway: str, crops: Sequence[Image]
) -> Iterator[Growth]:
    identifying, verifying, confirming = [], [], []
    for numbers in (range(100), range(100, 1000)):
        for number in numbers:
            identity.enroll(f"person {number}", [crops[number % len(crops)]])
        identifying.append(cost_of(partial(identity.identify, crops[:1]), 50, warm_up=True))
        verifying.append(cost_of(partial(identity.verify, "person 0", crops[:1]), 50))
        confirming.append(_confirming(gateway, first_seconds(with_one_camera(simulated_drive()), 3)))
    yield Growth("`Identify`, one crop", _PEOPLE, identifying)
    yield Growth("`Verify`, one crop", _PEOPLE, verifying)
    yield Growth("`Confirm`", _PEOPLE, confirming)


def measure(folder: Path) -> Iterator[Table]:
    crops = list(itertools.islice(itertools.cycle(itertools.chain(*simulated_crops().values())), 500))
    with (
        local_services(NAMES, folder / "gallery.db") as services,
        whowhere.GatewayClient(services["gateway"].address) as gateway,
        whowhere.TrackerClient(services["tracker"].address) as tracker,
        whowhere.DetectorClient(services["detector"].address) as detector,
        whowhere.IdentityClient(services["identity"].address) as identity,
    ):
        growths = [*_scan_calls(gateway, tracker), *_image_calls(detector), *_crop_calls(identity, crops)]
        growths += _calls_among_many(identity, gateway.address, crops)
    yield growth_table("calls", growths)
