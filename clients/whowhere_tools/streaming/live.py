"""Streams live readings through a gateway, as a robot does, and reconnects when the link is lost."""

import logging
import math
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from whowhere.credentials import NO_CREDENTIALS, own_name
from whowhere.readings import Reading
from whowhere.results import People, Problem
from whowhere.robot import Connection, Robot
from whowhere_services import NAMES
from whowhere_tools.operations.connect import Endpoint, endpoint_of, is_missing_file
from whowhere_tools.operations.local_services import LocalService, local_services
from whowhere_tools.output.sinks import Outputs
from whowhere_tools.output.terminal import ProblemLog, say
from whowhere_tools.sources.recording import without_problems

if TYPE_CHECKING:
    from whowhere_tools.output.video import VideoRenderer

WATCHING_EXPIRY_S = 60.0
"""Results expire late when a person watches them, since a late result is better than none."""
STEERING_EXPIRY_S = 1.0
"""Results expire soon when they go to a robot, which must not steer by a late one."""

# A period of this length without a result counts as silent.
_SILENT_PERIOD_S = 1.0
# After this many silent periods in a row on a working link, the user is warned.
_SILENT_PERIODS_TO_WARN = 5
# A problem that goes on is printed again after this time.
_REPEAT_PROBLEM_S = 60.0

Source = Callable[[threading.Event], Iterator[Reading | Problem]]
"""A source yields readings until it ends, or until the event is set."""


class LiveOptions(NamedTuple):
    """Holds the settings of one live stream."""

    robot: str | None
    """The robot's name. None takes the name in the credentials, or else the host name."""
    seconds: float | None
    """How long to stream. None streams until the source ends or the user stops the command."""
    expiry_s: float
    """A result expires this long after its reading was sent."""


@contextmanager
def services_with_view(
    gallery: str | None, overrides: Sequence[str] | None, *, restarts: bool
) -> Iterator[tuple[dict[str, LocalService], str]]:
    """Start all four services and the live view. Yield the services and the page's address.

    Without a gallery, an empty temporary one is used. A gallery's file that does not exist is made.
    """
    # A stream to a running gateway does not need this module, which loads a web server.
    from whowhere_tools.web_view import serving

    if gallery and is_missing_file(gallery):
        # This makes a mistyped name plain, which would otherwise only show as nobody being named.
        say(f"The gallery {gallery} does not exist, so it starts empty.")
    with (
        tempfile.TemporaryDirectory() as folder,
        local_services(
            NAMES, gallery or Path(folder, "gallery.db"), changes=overrides, restarts=restarts
        ) as services,
        serving(
            services["gateway"].address, services["identity"].address, credentials=NO_CREDENTIALS
        ) as page,
    ):
        yield services, page


@contextmanager
def live_gateway(
    running: Endpoint | None, gallery: str | None, overrides: Sequence[str] | None
) -> Iterator[Endpoint]:
    """Yield the `running` gateway, or start all four services with the live view and yield theirs."""
    if running:
        with endpoint_of("gateway", running, gallery=gallery, overrides=overrides) as endpoint:
            yield endpoint
    else:
        with services_with_view(gallery, overrides, restarts=True) as (services, page):
            say(f"Watch it at {page}")
            yield Endpoint.local(services["gateway"])


def stream_live(
    gateway: Endpoint,
    source: Source,
    options: LiveOptions,
    outputs: Outputs,
    greeting: str,
    *,
    publish: Callable[[People | None], None] = lambda _: None,
    video: "VideoRenderer | None" = None,
) -> None:
    """Send a source's readings to the gateway, until the source ends or the user stops the command.

    Each result goes to `publish` and to `outputs`. `publish` also gets None for each second without one.
    """
    # This function reports the link's state itself, so the SDK's log would only repeat it.
    logging.getLogger("whowhere").setLevel(logging.CRITICAL)
    stop = threading.Event()
    terminated: SystemExit | None = None
    with ExitStack() as stack:
        write = stack.enter_context(outputs.opened(video, flush=True, is_live=True))
        problems = stack.enter_context(closing(ProblemLog(_REPEAT_PROBLEM_S)))
        name = options.robot or own_name(socket.gethostname(), gateway.credentials)
        robot = stack.enter_context(
            Robot(name, gateway.address, credentials=gateway.credentials, expiry_s=options.expiry_s)
        )

        def send() -> None:
            readings = without_problems(source(stop), problems.report)
            for reading in video.observe(readings) if video else readings:
                robot.send(reading)
            # The results of the last readings need a moment to arrive.
            stop.wait(_SILENT_PERIOD_S / 2)

        sending = stack.enter_context(ThreadPoolExecutor(1)).submit(send)
        stack.callback(stop.set)
        end_s = time.monotonic() + (options.seconds or math.inf)
        # Ctrl-C and SIGTERM are the normal end of a live stream. They are caught inside the block,
        # so that the output files are finished as usual.
        try:
            say(f"{greeting} Ctrl-C stops it.")
            for result in _results(robot, problems, lambda: sending.done() or time.monotonic() > end_s):
                publish(result)
                if result:
                    write(result)
            stop.set()
            sending.result()
        except KeyboardInterrupt:
            pass
        except SystemExit as signalled:
            terminated = signalled
    if terminated:
        raise terminated


def _results(robot: Robot, problems: ProblemLog, is_over: Callable[[], bool]) -> Iterator[People | None]:
    """Yield each result, and None for each silent period. Tell the user when the link is lost or back."""
    period_start_s, silent_periods = time.monotonic(), 0
    is_link_lost = has_answered = False
    while not is_over():
        outcome = robot.receive(0.1)
        if isinstance(outcome, People):
            period_start_s, silent_periods, has_answered = time.monotonic(), 0, True
            yield outcome
        elif outcome:
            problems.report(outcome)
        if time.monotonic() - period_start_s > _SILENT_PERIOD_S:
            period_start_s = time.monotonic()
            silent_periods = 0 if is_link_lost else silent_periods + 1
            yield None
            if silent_periods == _SILENT_PERIODS_TO_WARN and robot.state is Connection.CONNECTED:
                problems.report(
                    Problem("gateway", 0, "no result comes in time; send fewer or smaller images")
                )
        if is_link_lost and robot.state is Connection.CONNECTED:
            is_link_lost = False
            say("The gateway answers again.")
        elif not is_link_lost and robot.state is not Connection.CONNECTED and (error := robot.error):
            is_link_lost = True
            say(f"Trying again: {error}")
    if not has_answered and (error := robot.error):
        raise error
