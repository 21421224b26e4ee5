"""Streams a recording through a gateway in replay mode, in which no reading is dropped."""

import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

from whowhere import limits
from whowhere.credentials import own_name
from whowhere.errors import InvalidInputError
from whowhere.gateway import GatewayClient
from whowhere.readings import CAMERAS, Pose, Reading, SensorKind
from whowhere.results import Mode
from whowhere_tools.operations.connect import Endpoint, endpoint_of
from whowhere_tools.output.sinks import Outputs
from whowhere_tools.output.terminal import ProblemLog, say, with_progress
from whowhere_tools.sources.recording import Recording, without_problems


@contextmanager
def replay_gateway(
    recording: Recording,
    running: Endpoint | None,
    gallery: str | Path | None,
    overrides: Sequence[str],
    *,
    record: bool,
) -> Iterator[Endpoint]:
    """Use the `running` gateway, or start one with only the services that this recording needs.

    The gallery is opened read-only, unless `record` asks to store sightings in it. Without a gallery, the
    identity service still describes people's appearance for tracking, so it gets an empty temporary one.
    """
    needs = ["tracker"]
    if set(CAMERAS) & set(recording.kinds):
        needs.append("detector")
    if gallery and not record:
        overrides = [*overrides, "identity.access=read"]
    with tempfile.TemporaryDirectory() as folder:
        if not (gallery or running) and SensorKind.COLOR in recording.kinds:
            gallery, overrides = Path(folder, "gallery.db"), [*overrides, "gateway.strangers-need-gallery"]
        if gallery:
            needs.append("identity")
        with endpoint_of("gateway", running, gallery=gallery, needs=needs, overrides=overrides) as endpoint:
            yield endpoint


def replay_robot_name(gateway: Endpoint, recording: Path) -> str:
    """Return a replay's robot name: the only one that its credentials allow, or else the recording's."""
    visible = "".join(filter(str.isprintable, recording.absolute().name))[: limits.NAME_CHARACTERS // 3]
    return own_name(visible.strip() or "replay", gateway.credentials)


def stream_recording(
    gateway: Endpoint,
    robot: str,
    recording: Recording,
    outputs: Outputs,
    greeting: str,
    rate: float | None,
    *,
    record: bool = False,
    recorded_unix_ns: int = 0,
    map_name: str | None = None,
) -> None:
    """Send all of a recording's readings, and write each result to `outputs`.

    `greeting` is printed when the first result arrives. `rate` is the playback speed, where 1 is real
    time and None is as fast as possible. With `record`, the gateway stores sightings and events.
    `recorded_unix_ns` is as in `GatewayClient.stream`, and `map_name` as in `Pose`.
    """
    with ExitStack() as stack:
        problems = stack.enter_context(closing(ProblemLog()))
        client = stack.enter_context(gateway.open(GatewayClient))
        readings = without_problems(recording.readings(), problems.report)
        if map_name:
            name = limits.checked_name(map_name, "the map's name")
            readings = (replace(each, map_name=name) if isinstance(each, Pose) else each for each in readings)
        if video := outputs.video_renderer(recording):
            readings = video.observe(readings)
        if rate:
            readings = paced(readings, rate)
        outcomes = client.stream(
            robot, readings, Mode.REPLAY, record=record, batched=not rate, recorded_unix_ns=recorded_unix_ns
        )
        results = without_problems(outcomes, problems.report)
        if (first := next(results, None)) is None:
            raise InvalidInputError("no reading of the recording could be used")
        started_s, count = time.monotonic(), 0
        write = stack.enter_context(outputs.opened(video, flush=bool(rate)))
        say(greeting)
        for result in with_progress(chain([first], results), "replaying", recording.result_count):
            count += 1
            write(result)
        if map_name and not result.map_name:
            say("--map-name had no effect, because the robot has no pose.")
        say(f"{count} results in {time.monotonic() - started_s:.1f} s.")


def paced(readings: Iterable[Reading], rate: float) -> Iterator[Reading]:
    """Yield the readings at `rate` times the speed at which they were recorded.

    Only the stamps of the first sensor set the pace, because another sensor's clock may be far from it.
    """
    pacing_sensor, last_ns, due_s = None, 0, time.monotonic()
    for reading in readings:
        if pacing_sensor is None and reading.stamp_ns:
            pacing_sensor, last_ns = reading.sensor, reading.stamp_ns
        if reading.sensor == pacing_sensor:
            due_s += max(reading.stamp_ns - last_ns, 0) / 1e9 / rate
            last_ns = reading.stamp_ns
            time.sleep(max(due_s - time.monotonic(), 0))
        yield reading
