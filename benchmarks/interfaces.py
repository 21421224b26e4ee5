"""Times every RPC through the SDK, and every command, on a usual input and on one ten times as large.

The inputs are simulated. Calls give the median of their repeats; commands include their start-up.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import psutil

import whowhere
from inputs import SEED
from whowhere import Frame, Image, Mode, Scan, SensorKind
from whowhere_services import NAMES
from whowhere_tools.enrolment import crops_by_person
from whowhere_tools.local import local_services
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation, introductions

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from bags import writing


def row(work: str, sizes: str, figures: Iterable[str]) -> str:
    return f"| {work} | {sizes} | {' | '.join(figures)} |"


def milliseconds(work: Callable[[], object], items: int = 1, repeats: int = 9) -> str:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return f"{1000 * statistics.median(times) / items:.2f} ms"


def command(*args: object) -> str:
    """Wall time, and the most memory that its processes held together."""
    start, peak = time.perf_counter(), 0
    line = [Path(sys.executable).with_name("whowhere"), *map(str, args)]
    process = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"whowhere {args[0]} failed")
    return f"{time.perf_counter() - start:.1f} s, {peak / 1e6:.0f} MB"


def denser(scan: Scan, times: int) -> Scan:
    step = scan.angle_increment / times
    ranges = scan.ranges.repeat(times)
    return replace(
        scan, ranges=ranges, angle_increment=step, angle_max=scan.angle_min + step * (len(ranges) - 1)
    )


def larger(frame: Frame, times: int) -> Frame:
    return Frame.color(frame.stamp_ns, cv2.resize(frame.pixels(), None, fx=times**0.5, fy=times**0.5))


def looped(readings: list[whowhere.Reading], times: int) -> Iterator[whowhere.Reading]:
    yield from (each for each in readings if not each.stamp_ns)
    for lap in range(times):
        yield from (
            replace(each, stamp_ns=each.stamp_ns + lap * 10**10) for each in readings if each.stamp_ns
        )


def time_calls(readings: list[whowhere.Reading], crops: list[Image], folder: Path) -> Iterator[str]:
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

        yield row("`Track`, a scan", "720, 7,200 beams", streamed(tracker.track, scan_sets))
        yield row("`Stream`, a scan", "720, 7,200 beams", streamed(replayed, scan_sets))
        yield row(
            "`Stream` and `Watch`, a scan",
            "720, 7,200 beams",
            streamed(watched, [own[:60] for own in scan_sets]),
        )
        yield row(
            "`DetectStream`, a frame", "0.3, 3 megapixels", streamed(detector.detect_stream, frame_sets)
        )
        single = (lambda own=own: detector.detect(own[-1].image) for own in frame_sets)
        yield row("`Detect`, colour", "0.3, 3 megapixels", map(milliseconds, single))
        enrolments = (lambda n=n: identity.enroll(str(time.time_ns()), crops[:n]) for n in (50, 500))
        yield row("`Enroll`", "50, 500 crops", (milliseconds(each, repeats=3) for each in enrolments))
        yield row(
            "`Identify`",
            "10, 100 crops",
            (milliseconds(lambda n=n: identity.identify(crops[:n])) for n in (10, 100)),
        )

        def identify_among(people: range) -> str:
            for number in people:
                identity.enroll(str(number), [crops[number % len(crops)]])
            identity.identify(crops[:1])
            return milliseconds(lambda: identity.identify(crops[:1]), repeats=99)

        yield row(
            "`Identify`, one crop",
            "10, 1,000 people",
            map(identify_among, (range(6, 10), range(10, 1000))),
        )


def time_commands(readings: list[whowhere.Reading], crops: list[Image], folder: Path) -> Iterator[str]:
    frame = next(each for each in readings if each.kind is SensorKind.COLOR and isinstance(each, Frame))
    places = [folder / str(times) for times in (1, 10)]
    for times, place in zip((1, 10), places, strict=True):
        (place / "frames").mkdir(parents=True)
        for number in range(10 * times):
            (place / "frames" / f"{number}.jpg").write_bytes(frame.image.message.file)
        for number in range(50 * times):
            person = place / "crops" / str(number // 10)
            person.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(person / f"{number}.png"), np.flip(crops[number].rgb(), axis=2))
        with writing(place / "bag") as bag:
            bag.robot(list(looped(readings, times)))

    for name, source, sizes in (
        ("enroll", "crops", "50, 500 crops"),
        ("identify", "crops", "50, 500 crops"),
        ("replay", "bag", "10, 100 s of four sensors"),
    ):
        yield row(
            f"`{name}`", sizes, (command(name, each / source, "--gallery", each / "g.db") for each in places)
        )
    yield row(
        "`replay --video`",
        "10, 100 s of four sensors",
        (command("replay", each / "bag", "--video", each / "v.mp4") for each in places),
    )
    yield row(
        "`detect`",
        "10, 100 frames",
        (command("detect", each / "frames") for each in places),
    )


def measure(folder: Path) -> Iterator[str]:
    readings = list(Simulation(SEED, 10).readings())
    crops = [crop for own in crops_by_person(*introductions(CAST, SEED), print).values() for crop in own]
    yield from ("| work | sizes | usual | ten times |", "| --- | --- | --- | --- |")
    yield from time_calls(readings, crops, folder)
    yield from time_commands(readings, crops, folder)
