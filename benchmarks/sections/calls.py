"""Times RPCs through the SDK. Each figure is the median of its repeats."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import whowhere
from inputs import SEED, Row, denser, larger
from whowhere import Frame, Image, Mode, Scan, SensorKind
from whowhere_services import NAMES
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.simulator.simulation import Simulation


def milliseconds(work: Callable[[], object], items: int = 1, repeats: int = 9) -> str:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return f"{1000 * statistics.median(times) / items:.2f} ms"


def confirming(address: str, readings: list[whowhere.Reading]) -> str:
    """The track nearest to a live robot, with the crops that it has gathered."""
    with whowhere.Robot("confirming", address) as robot:
        for reading in readings:
            robot.send(reading)
            time.sleep(0.1 * isinstance(reading, Scan))
        result = robot.people()
        track = max((each.track for each in result.people if each.track.box), key=lambda each: each.box.area)
        return milliseconds(lambda: robot.confirm(result, track.number, str(time.time_ns())), repeats=5)


def measure(readings: list[whowhere.Reading], crops: list[Image], folder: Path) -> Iterator[Row]:
    scans = [each for each in readings if isinstance(each, Scan)]
    parked = Simulation(SEED, 3, kinds=[SensorKind.COLOR], parked=True).readings()
    frames = [each for each in parked if isinstance(each, Frame)]
    scan_sets = [[denser(scan, times) for scan in scans] for times in (1, 10)]
    frame_sets = [[larger(frame, times) for frame in frames] for times in (1, 10)]
    with (
        local_services(NAMES, folder / "calls.db") as services,
        whowhere.GatewayClient(services["gateway"].address) as gateway,
        whowhere.TrackerClient(services["tracker"].address) as tracker,
        whowhere.DetectorClient(services["detector"].address) as detector,
        whowhere.IdentityClient(services["identity"].address) as identity,
    ):

        def streamed(stream: Callable[[list], Iterable], sets: list[list]) -> Iterator[str]:
            return (milliseconds(lambda own=own: list(stream(own)), len(own), 3) for own in sets)

        def replayed(own: list[whowhere.Reading]) -> Iterable:
            return gateway.stream("bench", own, Mode.REPLAY)

        def watched(own: list[Scan]) -> list:
            watch = gateway.watch("bench")
            return [next(watch) for _ in replayed(own)]

        yield Row("`Track`, a scan", "720, 7,200 beams", streamed(tracker.track, scan_sets))
        yield Row("`Stream`, a scan", "720, 7,200 beams", streamed(replayed, scan_sets))
        yield Row(
            "`Stream` and `Watch`, a scan",
            "720, 7,200 beams",
            streamed(watched, [own[:60] for own in scan_sets]),
        )
        yield Row(
            "`DetectStream`, a frame", "0.3, 3 megapixels", streamed(detector.detect_stream, frame_sets)
        )
        single = (lambda own=own: detector.detect(own[-1].image) for own in frame_sets)
        yield Row("`Detect`, colour", "0.3, 3 megapixels", map(milliseconds, single))
        enrolments = (lambda n=n: identity.enroll(str(time.time_ns()), crops[:n]) for n in (50, 500))
        yield Row("`Enroll`", "50, 500 crops", (milliseconds(each, repeats=3) for each in enrolments))
        yield Row(
            "`Identify`",
            "10, 100 crops",
            (milliseconds(lambda n=n: identity.identify(crops[:n])) for n in (10, 100)),
        )

        def identify_among(people: range) -> str:
            for number in people:
                identity.enroll(str(number), [crops[number % len(crops)]])
            identity.identify(crops[:1])
            return milliseconds(lambda: identity.identify(crops[:1]), repeats=99)

        def verify() -> str:
            return milliseconds(lambda: identity.verify("6", crops[:1]), repeats=99)

        figures = [
            (identify_among(people), verify(), confirming(gateway.address, readings[:200]))
            for people in (range(6, 100), range(100, 1000))
        ]
        for work, *times in zip(
            ("`Identify`, one crop", "`Verify`, one crop", "`Confirm`"), *figures, strict=True
        ):
            yield Row(work, "100, 1,000 people", times)
