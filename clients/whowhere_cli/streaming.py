"""`replay`."""

import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from whowhere.credentials import own_name
from whowhere.errors import InvalidInputError
from whowhere.gateway import GatewayClient
from whowhere.readings import CAMERAS, Reading
from whowhere.results import Mode
from whowhere_tools.operations.connect import address_of, existing_gallery
from whowhere_tools.output.sinks import Outputs
from whowhere_tools.output.terminal import ProblemLog, say, with_progress
from whowhere_tools.sources.recording import Choices, Recording, open_recording, without_problems


class Services(NamedTuple):
    """A running gateway, or what those that are started get."""

    gateway: str | None
    gallery: str | None
    changes: Sequence[str]


def replay(
    path: Path,
    topics: Choices,
    rig: Path | None,
    services: Services,
    outputs: Outputs,
    rate: float | None,
    *,
    record: bool,
) -> None:
    if record and not (services.gallery or services.gateway):
        raise InvalidInputError("--record needs a place to store: give --gallery or --gateway")
    recording = open_recording(path, topics, rig)
    outputs.check(path, rig, existing_gallery(services.gallery))
    needs = ["tracker"]
    needs += ["detector"] if set(CAMERAS) & set(recording.kinds) else []
    needs += ["identity"] if services.gallery else []
    changes = [*services.changes, *([] if record or not services.gallery else ["identity.access=read"])]
    with address_of("gateway", services.gateway, services.gallery, needs, changes) as address:
        robot = own_name(f"replay-{uuid.uuid4().hex[:8]}")
        stream(address, robot, recording, outputs, f"Replaying {recording.summary}.", rate, record=record)


def stream(
    address: str,
    robot: str,
    recording: Recording,
    outputs: Outputs,
    greeting: str,
    rate: float | None,
    *,
    record: bool = False,
) -> None:
    with ExitStack() as stack:
        problems = stack.enter_context(closing(ProblemLog()))
        client = stack.enter_context(GatewayClient(address))
        readings = without_problems(recording.readings(), problems.report)
        if film := outputs.film(recording):
            readings = film.noting(readings)
        outcomes = client.stream(
            robot, paced(readings, rate) if rate else readings, Mode.REPLAY, record=record, batched=not rate
        )
        results = without_problems(outcomes, problems.report)
        if (first := next(results, None)) is None:
            raise InvalidInputError("no reading of the recording could be used")
        started, count = time.monotonic(), 0
        write = stack.enter_context(outputs.opened(film, promptly=bool(rate)))
        say(greeting)
        for result in with_progress(chain([first], results), "replaying", recording.result_count):
            count += 1
            write(result)
        say(f"{count} results in {time.monotonic() - started:.1f} s.")


def paced(readings: Iterable[Reading], rate: float) -> Iterator[Reading]:
    """By the stamps of the first sensor heard: another's clock may lie far from it."""
    clock, last_ns, due = None, 0, time.monotonic()
    for reading in readings:
        if clock is None and reading.stamp_ns:
            clock, last_ns = reading.sensor, reading.stamp_ns
        if reading.sensor == clock:
            due += max(reading.stamp_ns - last_ns, 0) / 1e9 / rate
            last_ns = reading.stamp_ns
            time.sleep(max(due - time.monotonic(), 0))
        yield reading
