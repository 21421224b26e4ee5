"""Listens to a live ROS 2 robot for a fixed time, so that it can be read like a recording."""

import threading
from collections.abc import Callable, Iterator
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
    return listener, listener.readings(stop)
