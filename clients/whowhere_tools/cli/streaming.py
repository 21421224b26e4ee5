"""`replay` and `demo`."""

import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere.gateway import GatewayClient
from whowhere.readings import CAMERAS, Reading, SensorKind
from whowhere.results import Mode
from whowhere_services import NAMES
from whowhere_tools import lines
from whowhere_tools.cli.gallery import enroll_all
from whowhere_tools.cli.services import address_of, existing_gallery
from whowhere_tools.cli.terminal import ProblemLog, say, with_progress
from whowhere_tools.enrolment import crops_by_person
from whowhere_tools.film import Film
from whowhere_tools.local import local_services
from whowhere_tools.playback import without_problems
from whowhere_tools.recordings import Recording, has_bag_name, open_recording
from whowhere_tools.recordings.topics import Choices
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import Simulation, introductions


@dataclass(frozen=True)
class Outputs:
    out: Path | None
    video: Path | None
    narrate: bool
    rate: float | None
    record: bool = False


def replay(
    path: Path,
    topics: Choices,
    rig: Path | None,
    gallery: Path | None,
    gateway: str | None,
    changes: Sequence[str],
    outputs: Outputs,
) -> None:
    if outputs.record and not (gallery or gateway):
        raise InvalidInputError("--record needs a place to store: give --gallery or --gateway")
    recording = open_recording(path, topics, rig)
    _refuse_to_overwrite([path, existing_gallery(gallery)], outputs)
    needs = ["tracker"]
    needs += ["detector"] if set(CAMERAS) & set(recording.kinds) else []
    needs += ["identity"] if gallery else []
    with address_of("gateway", gateway, gallery, needs, changes) as address:
        _stream(address, recording, outputs, f"Replaying {recording.summary}.")
    _say_written(outputs)


def demo(seed: int, seconds: float, changes: Sequence[str] | None, outputs: Outputs) -> None:
    _refuse_to_overwrite([], outputs)
    stranger = CAST[1]
    with (
        tempfile.TemporaryDirectory() as folder,
        local_services(NAMES, Path(folder, "gallery.db"), changes=changes) as services,
    ):
        say(f"The four services are up. Enrolling the simulated people, all but {stranger.name}.")
        readings, labels = introductions([figure for figure in CAST if figure is not stranger], seed)
        enroll_all(services["identity"].address, crops_by_person(readings, labels, ProblemLog().report))
        gateway = services["gateway"].address
        _stream(gateway, Simulation(seed, seconds), outputs, "The simulated robot sets off.")
        parked = Simulation(seed, seconds, kinds=[SensorKind.COLOR], parked=True)
        greeting = "Now it is parked with only its colour camera, so the detector finds the people."
        _stream(gateway, parked, replace(outputs, out=None, video=None), greeting)
    _say_written(outputs)


def _say_written(outputs: Outputs) -> None:
    if written := [str(path) for path in (outputs.out, outputs.video) if path]:
        say(f"Wrote {' and '.join(written)}.")


def _refuse_to_overwrite(inputs: Iterable[Path | None], outputs: Outputs) -> None:
    taken = [path.resolve() for path in inputs if path]
    for output in filter(None, (outputs.out, outputs.video)):
        if has_bag_name(output) or output.resolve() in taken:
            raise InvalidInputError(
                f"{output} is a recording's name, an input or the other output; choose another"
            )
        taken.append(output.resolve())


def _paced(readings: Iterable[Reading], rate: float) -> Iterator[Reading]:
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


def _stream(address: str, recording: Recording, outputs: Outputs, greeting: str) -> None:
    with ExitStack() as stack:
        problems = stack.enter_context(closing(ProblemLog()))
        client = stack.enter_context(GatewayClient(address))
        readings = without_problems(recording.readings(), problems.report)
        if outputs.rate:
            readings = _paced(readings, outputs.rate)
        # A name of its own, so that it never takes over a real robot's stream.
        outcomes = client.stream(
            f"replay-{uuid.uuid4().hex[:8]}", readings, Mode.REPLAY, record=outputs.record
        )
        results = without_problems(outcomes, problems.report)
        # The outputs open only once there is a result, so a failed start leaves earlier files whole.
        if (first := next(results, None)) is None:
            raise InvalidInputError("no reading of the recording could be used")
        started = time.monotonic()
        film = outputs.video and stack.enter_context(closing(Film(outputs.video, recording)))
        file = stack.enter_context(outputs.out.open("w")) if outputs.out else None
        say(greeting)
        count, told_second = 0, None
        for result in with_progress(chain([first], results), "replaying", recording.result_count):
            count += 1
            if file or not outputs.narrate:
                print(lines.people_json(result), file=file, flush=bool(outputs.rate))
            if film:
                film.add(result)
            if outputs.narrate and told_second != (second := (result.stamp_ns - first.stamp_ns) // 10**9):
                told_second = second
                print(f"{second:4} s  {lines.people_text(result)}", flush=True)
    say(f"{count} results in {time.monotonic() - started:.1f} s.")
