"""Listens to a live ROS 2 robot for a fixed time, so that it can be read like a recording."""

import threading
from collections.abc import Callable, Iterator
from queue import Queue
from typing import TYPE_CHECKING

from whowhere.readings import Reading
from whowhere.results import Problem
from whowhere_tools.output.terminal import say
from whowhere_tools.sources.recording import Choices
from whowhere_tools.sources.rig_file import RigFile

if TYPE_CHECKING:
    from whowhere_tools.ros.dds.listener import Listener

# DDS discovery, and the wait for topics that belong together, take this long before readings arrive.
_START_S = 3
# With this many readings waiting, listening pauses, and DDS drops the oldest messages.
_MOST_WAITING = 500


def listen(
    topics: Choices, rig: RigFile, domain: int, loopback: bool, seconds: float, note: Callable[[str], None]
) -> tuple["Listener", Iterator[Reading | Problem]]:
    """Return a listener, and about `seconds` of its readings. `note` is told which topics it chooses."""
    # They are imported here, so that reading a recording does not load DDS.
    from whowhere_tools.ros.dds.listener import Listener
    from whowhere_tools.ros.dds.node import Node

    listener, stop = Listener(Node(domain, loopback=loopback), topics, rig, note), threading.Event()
    say(f"Listening in ROS domain {domain} for {seconds + _START_S:g} s.")
    timer = threading.Timer(seconds + _START_S, stop.set)
    timer.daemon = True
    timer.start()
    return listener, _read_ahead(listener.readings(stop))


def _read_ahead(items: Iterator[Reading | Problem]) -> Iterator[Reading | Problem]:
    """Take the items in a thread of their own, so that slow work on one does not delay the next's arrival."""
    waiting: Queue[Reading | Problem | Exception | None] = Queue(_MOST_WAITING)

    def take() -> None:
        try:
            for item in items:
                waiting.put(item)
        except Exception as error:
            waiting.put(error)
        waiting.put(None)

    threading.Thread(target=take, daemon=True).start()
    while (item := waiting.get()) is not None:
        if isinstance(item, Exception):
            raise item
        yield item
