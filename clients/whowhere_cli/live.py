"""`camera` and `ros`."""

import logging
import math
import re
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from whowhere.credentials import own_name
from whowhere.errors import InvalidInputError
from whowhere.readings import Reading
from whowhere.results import People, Problem
from whowhere.robot import Connection, Robot
from whowhere_cli.streaming import Services
from whowhere_services import NAMES
from whowhere_tools.operations.connect import address_of, existing_gallery
from whowhere_tools.operations.local_services import local_services
from whowhere_tools.output.sinks import Outputs
from whowhere_tools.output.terminal import ProblemLog, say
from whowhere_tools.sources.recording import Choices, without_problems
from whowhere_tools.sources.rig_file import read_rig

if TYPE_CHECKING:
    from whowhere_tools.output.video import VideoRenderer

_QUIET_S = 1.0
_QUIET_TOO_LONG = 5
_SAY_AGAIN_S = 60.0
# A person who watches would rather see a late result than none; a robot must not steer by one.
WATCHING_EXPIRY_S, _ROS_EXPIRY_S = 60.0, 1.0

Source = Callable[[threading.Event], Iterator[Reading | Problem]]


class Session(NamedTuple):
    services: Services
    robot: str | None
    outputs: Outputs
    seconds: float | None


def camera(source: str, fps: float, rig: Path | None, session: Session) -> None:
    from whowhere_tools.sources.webcam import open_camera

    session.outputs.check(source, rig, existing_gallery(session.services.gallery))
    opened = open_camera(source, read_rig(rig), fps)
    with _gateway(session.services) as address:
        stream_live(address, opened.readings, session, f"Streaming {opened.name}.", WATCHING_EXPIRY_S)


def ros(
    choices: Choices, rig: Path | None, domain: int, namespace: str, session: Session, *, loopback: bool
) -> None:
    from whowhere_tools.ros import output_messages
    from whowhere_tools.ros.dds.listener import Listener
    from whowhere_tools.ros.dds.node import Node, Publication

    prefix = f"/{namespace.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[A-Za-z]\w*)*", prefix, re.ASCII):
        raise InvalidInputError(f"--namespace {namespace} is no ROS name, such as /robot1")
    session.outputs.check(rig, existing_gallery(session.services.gallery))
    rig_file, node, reporter = read_rig(rig), Node(domain, loopback=loopback), output_messages.Reporter()
    for topic, name in output_messages.TOPICS.items():
        node.advertise(Publication(prefix + topic, name, is_latched=False))

    def publish(result: People | None) -> None:
        messages = (
            reporter.messages(result)
            if result
            else [(output_messages.BLIND, output_messages.blindness(True))]
        )
        for topic, message in messages:
            node.publish(prefix + topic, message)

    source, greeting = Listener(node, choices, rig_file, say).readings, f"Listening in ROS domain {domain}."
    with _gateway(session.services) as address:
        stream_live(address, source, session, greeting, _ROS_EXPIRY_S, publish)


@contextmanager
def _gateway(services: Services) -> Iterator[str]:
    """Services that are started here come with the live view."""
    if services.gateway:
        with address_of("gateway", services.gateway, services.gallery, changes=services.changes) as address:
            yield address
        return
    from whowhere_tools.web_view import serving

    with (
        tempfile.TemporaryDirectory() as folder,
        local_services(
            NAMES, services.gallery or Path(folder, "gallery.db"), changes=services.changes, restarts=True
        ) as running,
        serving(running["gateway"].address, running["identity"].address) as page,
    ):
        say(f"Watch it at {page}")
        yield running["gateway"].address


def stream_live(
    address: str,
    source: Source,
    session: Session,
    greeting: str,
    expiry_s: float,
    publish: Callable[[People | None], None] = lambda _: None,
    film: "VideoRenderer | None" = None,
) -> None:
    """Send a source's readings to the gateway at `address`, until it ends or the user stops the command."""
    # The SDK would log what is said here.
    logging.getLogger("whowhere").setLevel(logging.CRITICAL)
    stop = threading.Event()
    terminated: SystemExit | None = None
    with ExitStack() as stack:
        write = stack.enter_context(session.outputs.opened(film, promptly=True, is_live=True))
        problems = stack.enter_context(closing(ProblemLog(_SAY_AGAIN_S)))
        name = session.robot or own_name(socket.gethostname())
        robot = stack.enter_context(Robot(name, address, expiry_s=expiry_s))

        def send() -> None:
            readings = without_problems(source(stop), problems.report)
            for reading in film.noting(readings) if film else readings:
                robot.send(reading)
            # The last results are still on their way.
            stop.wait(_QUIET_S / 2)

        sending = stack.enter_context(ThreadPoolExecutor(1)).submit(send)
        stack.callback(stop.set)
        end_s = time.monotonic() + (session.seconds or math.inf)
        # Ctrl-C and SIGTERM are how a live stream ends, so its files are then finished as usual.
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
    """Each result, and None for each second without one. It says what becomes of the link."""
    last_s, quiet_count, is_lost, has_answered = time.monotonic(), 0, False, False
    while not is_over():
        outcome = robot.receive(0.1)
        if isinstance(outcome, People):
            last_s, quiet_count, has_answered = time.monotonic(), 0, True
            yield outcome
        elif outcome:
            problems.report(outcome)
        if time.monotonic() - last_s > _QUIET_S:
            last_s, quiet_count = time.monotonic(), 0 if is_lost else quiet_count + 1
            yield None
            if quiet_count == _QUIET_TOO_LONG and robot.state is Connection.CONNECTED:
                problems.report(
                    Problem("gateway", 0, "no result comes in time; send fewer or smaller images")
                )
        if is_lost and robot.state is Connection.CONNECTED:
            is_lost = False
            say("The gateway answers again.")
        elif not is_lost and robot.state is not Connection.CONNECTED and (error := robot.error):
            is_lost = True
            say(f"Trying again: {error}")
    if not has_answered and (error := robot.error):
        raise error
