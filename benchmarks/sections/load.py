"""Many live robots at once, with the load generator on the same cores as the services.

A result's latency counts from when its scan was due to be sent, so that every queue shows.
"""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

from inputs import SEED, real_scans
from whowhere import DetectorClient, IdentityClient, Reading, Scan
from whowhere.readings import to_request
from whowhere.transport import open_async_channel
from whowhere.v1 import gateway_pb2
from whowhere_services import NAMES
from whowhere_tools.gallery.enrolment import crops_by_person
from whowhere_tools.operations.local_services import LocalService, local_services
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation, introductions

_SECONDS, _WARM_UP_S = 20, 1
_PERIOD_S = 0.1
_WORLDS = 4
_NAMED_WITHIN_S = 1


@dataclass
class _Script:
    """One robot's requests, encoded beforehand as the robot's own computer would."""

    requests: list[tuple[float, bytes]]
    scans: dict[int, float]
    """Each scan's stamp, and when it is due."""

    @classmethod
    def of(cls, readings: Sequence[Reading]) -> "_Script":
        first_ns = next(each.stamp_ns for each in readings if each.stamp_ns)
        due = [max(each.stamp_ns - first_ns, 0) / 1e9 for each in readings]
        pairs = list(zip(due, readings, strict=True))
        scans = {each.stamp_ns: at for at, each in pairs if isinstance(each, Scan)}
        return cls([(at, to_request(each).SerializeToString()) for at, each in pairs], scans)


@dataclass
class _Tally:
    latencies_s: list[float] = field(default_factory=list)
    naming_s: list[float] = field(default_factory=list)
    unnamed: int = 0
    """Tracks that were in view for long enough, and never got a name."""
    scans: int = 0
    answered: int = 0


async def _drive(address: str, name: str, script: _Script, start: float, tally: _Tally) -> None:
    async with open_async_channel(address) as channel:
        call = channel.stream_stream("/whowhere.v1.Gateway/Stream")()

        async def send() -> None:
            await call.write(gateway_pb2.StreamRequest(open=gateway_pb2.Open(robot=name)).SerializeToString())
            for due, request in script.requests:
                if (wait := start + due - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                await call.write(request)
            await call.done_writing()

        sending, answers = asyncio.create_task(send()), []
        async for response in call:
            answers.append((time.monotonic() - start, response))
        await sending
    # Reading the answers is the robot's work too, so it waits until the load is over.
    await asyncio.sleep(1)
    _count(script, answers, tally)


def _count(script: _Script, answers: Sequence[tuple[float, bytes]], tally: _Tally) -> None:
    in_view: dict[int, tuple[float, float]] = {}
    named = set()
    tally.scans += len(script.scans)
    for at, response in answers:
        result = gateway_pb2.StreamResponse.FromString(response).people
        if (due := script.scans.get(result.stamp_ns)) is None or result.blind:
            continue
        tally.answered += 1
        if due >= _WARM_UP_S:
            tally.latencies_s.append(at - due)
        for person in result.people:
            number = person.track.number
            if person.track.HasField("box"):
                in_view[number] = in_view.get(number, (due,))[0], due
            if person.name and number not in named:
                named.add(number)
                tally.naming_s.append(at - in_view.get(number, (due,))[0])
    tally.unnamed += sum(
        last - first >= _NAMED_WITHIN_S for n, (first, last) in in_view.items() if n not in named
    )


def _run(services: Mapping[str, LocalService], scripts: Sequence[_Script], robots: int) -> str:
    tally, processes = _Tally(), {name: psutil.Process(each.process.pid) for name, each in services.items()}
    before = {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}

    async def fleet() -> None:
        start = time.monotonic() + 0.5
        # Real robots are out of step with each other.
        offsets = np.random.default_rng(SEED).uniform(0, _PERIOD_S, robots)
        await asyncio.gather(
            *(
                _drive(
                    services["gateway"].address,
                    f"robot {k}",
                    scripts[k % len(scripts)],
                    start + offset,
                    tally,
                )
                for k, offset in enumerate(offsets.tolist())
            )
        )

    asyncio.run(fleet())
    median, worst = 1000 * np.percentile(tally.latencies_s, [50, 99])
    naming = ""
    if tally.naming_s:
        in_time = sum(each <= _NAMED_WITHIN_S for each in tally.naming_s)
        naming = (
            f"{in_time} of {len(tally.naming_s) + tally.unnamed}, median {np.median(tally.naming_s):.1f} s"
        )
    cores = (
        f"{name} {(sum(process.cpu_times()[:2]) - before[name]) / _SECONDS:.2f}, "
        f"{process.memory_info().rss / 1e6:.0f}"
        for name, process in processes.items()
    )
    sent = np.mean([sum(len(request) for _, request in script.requests) for script in scripts])
    figures = (
        f"{median:.1f}, {worst:.1f} ms",
        tally.scans - tally.answered,
        naming,
        f"{8e-6 * sent / _SECONDS:.1f}",
    )
    return " | ".join(map(str, (robots, *figures, "; ".join(cores))))


def measure(folder: Path) -> Iterator[str]:
    yield (
        "| sensors | robots | latency: median, p99 | scans dropped | named within 1 s "
        "| Mbit/s a robot | each service's cores, MB |"
    )
    yield "| --- " * 7 + "|"
    source, readings = real_scans(_SECONDS)
    with local_services(("gateway", "tracker")) as services:
        for robots in (30, 60):
            yield f"| laser, {source} | {_run(services, [_Script.of(readings)], robots)} |"
    worlds = [Simulation(SEED + k, _SECONDS, CAST[k : k + 3]).readings() for k in range(_WORLDS)]
    scripts = [_Script.of(list(world)) for world in worlds]
    with (
        local_services(NAMES, folder / "load.db") as services,
        IdentityClient(services["identity"].address) as identity,
        DetectorClient(services["detector"].address) as detector,
    ):
        for name, crops in crops_by_person(*introductions(CAST, SEED), print, detector.detect).items():
            identity.enroll(name, crops)
        for robots in (8, 16):
            yield f"| all four, simulated | {_run(services, scripts, robots)} |"
