"""Runs a ROS 2 robot inside the test's own process."""

import socket
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from support.bags import BagWriter
from support.helpers import legs_scan
from whowhere import Pose, Transform
from whowhere_tools.ros import output_messages
from whowhere_tools.ros.convert.codecs import decoded
from whowhere_tools.ros.dds.node import Publication

WALK = [legs_scan(0, [(2.5, y)], field=4) for y in np.linspace(-1, 1, 21)]
ODOMETRY = Transform(x=10)
_CLAIMS = []


class RosRobot(BagWriter):
    """Publishes what a bag would hold: best-effort, as drivers do, and /tf_static latched."""

    def __init__(self, node):
        super().__init__(None, is_ros1=False)
        self.node, self.heard, self.senders = node, defaultdict(list), {}

    def write(self, topic, ns, message, cut=None):
        if topic not in self._connections:
            self._connections[topic] = Publication(topic, message.__msgtype__, topic == "/tf_static")
            self.node.advertise(self._connections[topic], reliable=False)
        self.node.publish(topic, message)

    def restart(self, topic):
        """Remove a topic's publisher. The next message creates a new one."""
        del self.node._writers[topic], self._connections[topic]

    def drive(self, stop):
        step = 0
        while not stop.wait(0.1):
            step += 1
            for send in list(self.senders.values()):
                send(time.time_ns(), step)
            for topic, _, data in self.node.take(0):
                self.heard[topic].append(decoded(data, output_messages.TOPICS[topic.removeprefix("/r1")]))

    def walker(self, ns, step):
        self.robot([Pose(ns, ODOMETRY), replace(WALK[abs(step % 40 - 20)], stamp_ns=ns)])

    def camera(self, ns, _):
        self.image("/cam/image_raw", ns, np.full((480, 640, 3), 128, "u1"), "bgr8")


def free_domain():
    """Return a DDS domain that no other test uses. It stays claimed, since a node may outlive its test."""
    _CLAIMS.append(claim := socket.socket(socket.AF_UNIX))
    for domain in range(60, 100):
        with suppress(OSError):
            claim.bind(f"\0whowhere-test-domain-{domain}")
            return domain
    raise RuntimeError("every DDS domain for tests is in use")


@contextmanager
def driving(node):
    """Yield a running robot. Each of its `senders` is called ten times a second."""
    robot, stop = RosRobot(node), threading.Event()
    robot.tf("/tf_static", time.time_ns(), "base_link", "laser", Transform(z=0.3))
    thread = threading.Thread(target=robot.drive, args=(stop,))
    thread.start()
    try:
        yield robot
    finally:
        stop.set()
        thread.join()
