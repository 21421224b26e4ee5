"""Times the commands that stream live at 10 Hz. ROS traffic stays on loopback."""

import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from inputs import TIMES, color_frames, denser, larger, simulated_drive, with_one_camera
from support.helpers import filmed
from support.ros_robot import RosRobot
from tables import Table, duration
from timing import cost_of, running
from whowhere import Frame, Scan
from whowhere_tools.ros import output_messages
from whowhere_tools.ros.convert.codecs import decoded
from whowhere_tools.ros.dds.node import Node, Publication

_ROS_DOMAIN = 101
_POSES_TYPE = output_messages.TOPICS[output_messages.POSES]
_RESULTS = 30


def _camera_cpu_s(frames: Sequence[Frame], video: Path) -> float:
    """Return the CPU time of the command and its services for one result."""
    filmed(video, frames)
    with running("camera", video) as process:
        return cost_of(lambda: next(process.stdout), _RESULTS, warm_up=True).cpu_s


def _ros_latency_s(node: Node, scans: Sequence[Scan]) -> float:
    """Return the median time from publishing a scan until its people come back on a topic."""
    robot, latencies_s = RosRobot(node), []
    with running("ros", "--loopback", "--domain", _ROS_DOMAIN):
        for scan in [*scans, *scans]:
            robot.scan(replace(scan, stamp_ns=time.time_ns()))
            next_s = time.monotonic() + 0.1
            while (left_s := next_s - time.monotonic()) > 0:
                for _, _, data in node.take(left_s):
                    now_ns, stamp = time.time_ns(), decoded(data, _POSES_TYPE).header.stamp
                    latencies_s.append((now_ns - stamp.sec * 10**9 - stamp.nanosec) / 1e9)
            if len(latencies_s) >= _RESULTS:
                return statistics.median(latencies_s)
    raise RuntimeError("whowhere ros gave too few results")


def measure(folder: Path) -> Iterator[Table]:
    drive = with_one_camera(simulated_drive())
    frames, scans = color_frames(drive)[: 2 * _RESULTS], [each for each in drive if isinstance(each, Scan)]
    cpu_s = [_camera_cpu_s([larger(each, times) for each in frames], folder / "door.mp4") for times in TIMES]
    node = Node(_ROS_DOMAIN, loopback=True)
    node.subscribe(Publication(output_messages.POSES, _POSES_TYPE, is_latched=False), depth=10)
    latencies_s = [_ros_latency_s(node, [denser(each, times) for each in scans]) for times in TIMES]
    yield Table(
        "streams",
        ("work", "sizes", "usual", "ten times"),
        [
            ("`camera`: CPU for a result", "0.3, 3 megapixels", *map(duration, cpu_s)),
            ("`ros`: from a scan to its topics", "720, 7,200 beams", *map(duration, latencies_s)),
        ],
    )
