"""Times the commands that stream live, at 10 Hz. DDS stays on loopback."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from commands import running

from inputs import Row, denser, larger
from support.helpers import filmed
from support.ros_robot import RosRobot
from whowhere import Frame, Reading, Scan, SensorKind
from whowhere_tools.ros import output_messages
from whowhere_tools.ros.convert.codecs import decoded
from whowhere_tools.ros.dds.node import Node, Publication

_DOMAIN = 101
_RESULTS = 40


def _camera(frames: list[Frame], video: Path) -> str:
    """The CPU time of the command and its services for each result."""
    filmed(video, frames)
    with running("camera", video) as process:
        spent_s = [
            sum(sum(each.cpu_times()[:2]) for each in (process, *process.children()))
            for _, _ in zip(range(_RESULTS + 1), process.stdout, strict=False)
        ]
    return f"{1000 * (spent_s[_RESULTS] - spent_s[0]) / _RESULTS:.0f} ms of CPU"


def _ros(node: Node, scans: list[Scan]) -> str:
    """From publishing a scan until its people come back as a topic."""
    robot, latencies_ms = RosRobot(node), []
    with running("ros", "--loopback", "--domain", _DOMAIN):
        for scan in scans * 2:
            robot.scan(replace(scan, stamp_ns=time.time_ns()))
            next_s = time.monotonic() + 0.1
            while (left_s := next_s - time.monotonic()) > 0:
                for _, _, data in node.take(left_s):
                    now_ns, stamp = (
                        time.time_ns(),
                        decoded(data, output_messages.TOPICS[output_messages.POSES]).header.stamp,
                    )
                    latencies_ms.append((now_ns - stamp.sec * 10**9 - stamp.nanosec) / 1e6)
            if len(latencies_ms) >= _RESULTS:
                return f"{statistics.median(latencies_ms):.1f} ms"
    raise SystemExit("whowhere ros gave too few results")


def measure(readings: list[Reading], folder: Path) -> Iterator[Row]:
    frames = [each for each in readings if isinstance(each, Frame) and each.kind is SensorKind.COLOR]
    videos = ([larger(frame, times) for frame in frames] for times in (1, 10))
    yield Row("`camera`, a frame", "0.3, 3 megapixels", [_camera(each, folder / "v.mp4") for each in videos])
    node = Node(_DOMAIN, loopback=True)
    node.subscribe(
        Publication(output_messages.POSES, output_messages.TOPICS[output_messages.POSES], is_latched=False),
        depth=10,
    )
    scan_sets = ([denser(each, times) for each in readings if isinstance(each, Scan)] for times in (1, 10))
    yield Row(
        "`ros`, from a scan to its topics", "720, 7,200 beams", [_ros(node, each) for each in scan_sets]
    )
