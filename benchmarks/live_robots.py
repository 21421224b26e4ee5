"""Streams many live robots to a gateway at once, and counts how their results came back.

A result's latency runs from when its scan was due to be sent, so that every queue shows in it.
"""

import asyncio
import gc
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from inputs import SEED
from light_stream import LightStream, framed
from whowhere import Reading, Scan
from whowhere.readings import to_request
from whowhere.v1 import gateway_pb2

NAMED_WITHIN_S = 1
_WARM_UP_S = 1
_PERIOD_S = 0.1
# The robots have this long to connect, before the first reading is due.
_CONNECTING_S = 0.5

Answers = Sequence[tuple[float, bytes]]
"""This has one robot's serialised answers, each with the seconds from the robot's start to its arrival."""


class Script(NamedTuple):
    """Holds one robot's requests. They are encoded beforehand, since a robot's own computer does that."""

    requests: list[tuple[float, bytes]]
    """Each request comes with the seconds after the start at which it is due."""
    due_s_by_scan: dict[int, float]
    """The keys are the scans' stamps."""

    @classmethod
    def of(cls, readings: Sequence[Reading]) -> "Script":
        first_ns = next(each.stamp_ns for each in readings if each.stamp_ns)
        pairs = [(max(each.stamp_ns - first_ns, 0) / 1e9, each) for each in readings]
        return cls(
            [(due_s, framed(to_request(each).SerializeToString())) for due_s, each in pairs],
            {each.stamp_ns: due_s for due_s, each in pairs if isinstance(each, Scan)},
        )

    @property
    def seconds(self) -> float:
        return len(self.due_s_by_scan) * _PERIOD_S

    @property
    def megabits_per_s(self) -> float:
        return 8e-6 * sum(len(request) for _, request in self.requests) / self.seconds


@dataclass
class Tally:
    """Adds up the results of all robots."""

    latencies_s: list[float] = field(default_factory=list)
    dropped_scans: int = 0
    naming_s: list[float] = field(default_factory=list)
    """For each track that got a name, this is the time since its first box."""
    unnamed: int = 0
    """This counts the tracks that were in view for `NAMED_WITHIN_S`, and never got a name."""

    def add(self, script: Script, answers: Answers) -> None:
        in_view_s: dict[int, tuple[float, float]] = {}
        named, answered = set(), set()
        for arrived_s, response in answers:
            result = gateway_pb2.StreamResponse.FromString(response).people
            if (due_s := script.due_s_by_scan.get(result.stamp_ns)) is None or result.blind:
                continue
            answered.add(result.stamp_ns)
            if due_s >= _WARM_UP_S:
                self.latencies_s.append(arrived_s - due_s)
            for person in result.people:
                number = person.track.number
                first_s, _ = in_view_s.get(number, (due_s, due_s))
                if person.track.HasField("box"):
                    in_view_s[number] = first_s, due_s
                if person.name and number not in named:
                    named.add(number)
                    self.naming_s.append(arrived_s - first_s)
        self.dropped_scans += len(script.due_s_by_scan) - len(answered)
        spans_s = (last_s - first_s for number, (first_s, last_s) in in_view_s.items() if number not in named)
        self.unnamed += sum(each >= NAMED_WITHIN_S for each in spans_s)


async def _drive(address: str, name: str, script: Script, start: float) -> Answers:
    host, port = address.split(":")
    _, stream = await asyncio.get_running_loop().create_connection(
        lambda: LightStream(address, "/whowhere.v1.Gateway/Stream"), host, int(port)
    )
    stream.send(framed(gateway_pb2.StreamRequest(open=gateway_pb2.Open(robot=name)).SerializeToString()))
    for due_s, request in script.requests:
        if (wait_s := start + due_s - time.monotonic()) > 0:
            await asyncio.sleep(wait_s)
        if stream.ended.is_set():
            raise RuntimeError(f"the gateway ended the stream of {name} after {due_s:.1f} s")
        stream.send(request)
    stream.finish_sending()
    await stream.ended.wait()
    return [(arrived - start, answer) for arrived, answer in stream.answers]


def drive_fleet(address: str, scripts: Sequence[Script]) -> list[Answers]:
    """Stream one robot for each script in real time, and return each robot's answers."""

    async def drive_all() -> list[Answers]:
        # Real robots are out of step with each other.
        offsets_s = np.random.default_rng(SEED).uniform(0, _PERIOD_S, len(scripts))
        starts = (time.monotonic() + _CONNECTING_S + offsets_s).tolist()
        drives = (_drive(address, f"robot {k}", scripts[k], start) for k, start in enumerate(starts))
        return await asyncio.gather(*drives)

    # A pause for the garbage collector here would count as the services' latency.
    gc.disable()
    try:
        return asyncio.run(drive_all())
    finally:
        gc.enable()
