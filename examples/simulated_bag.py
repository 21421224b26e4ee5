"""Records the simulated robot as a ROS 2 bag, so that you can try the guides without a robot.

The robot has a laser, an RGB-D camera and odometry, and drives among six people. Run:
python examples/simulated_bag.py hall.mcap
"""

import argparse
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from mcap.writer import Writer

import whowhere as ww
from whowhere_tools.ros.convert.codecs import Message
from whowhere_tools.ros.output_messages import encoded, new, types
from whowhere_tools.simulator.figures import CAST
from whowhere_tools.simulator.simulation import STEP_S, SimulatedRobot
from whowhere_tools.simulator.world import World

SENSORS = ww.SensorKind.LASER, ww.SensorKind.COLOR, ww.SensorKind.DEPTH, ww.SensorKind.ODOMETRY


def header(stamp_ns: int, frame: str) -> Message:
    return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame)


def tf(stamp_ns: int, parent: str, child: str, pose: ww.Transform) -> Message:
    translation = new("geometry_msgs/Vector3", *pose.translation)
    transform = new("geometry_msgs/Transform", translation, new("geometry_msgs/Quaternion", *pose.quaternion))
    stamped = new("geometry_msgs/TransformStamped", header(stamp_ns, parent), child, transform)
    return new("tf2_msgs/TFMessage", [stamped])


def camera_info(stamp_ns: int, frame: str, lens: ww.Intrinsics) -> Message:
    k = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1.0]])
    matrices = np.zeros(5), k.ravel(), np.eye(3).ravel(), np.c_[k, np.zeros(3)].ravel()
    whole_image = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    fields = lens.height, lens.width, "plumb_bob", *matrices, 0, 0, whole_image
    return new("sensor_msgs/CameraInfo", header(stamp_ns, frame), *fields)


def as_messages(reading: ww.Reading, stamp_ns: int, error: ww.Transform) -> Iterator[tuple[str, Message]]:
    """Yield what a real robot would publish, by topic. `error` moves the camera's mount on tf."""
    match reading:
        case ww.Calibration(sensor=sensor, mount=ww.Transform() as mount, intrinsics=lens):
            yield "/tf_static", tf(stamp_ns, "base_link", sensor, error @ mount if lens else mount)
            if lens:
                yield f"/camera/{sensor}/camera_info", camera_info(stamp_ns, sensor, lens)
        case ww.Pose():
            yield "/tf", tf(stamp_ns, "odom", "base_link", reading.base)
        case ww.Scan():
            angles = reading.angle_min, reading.angle_max, reading.angle_increment
            fields = (
                *angles,
                0.0,
                0.0,
                reading.range_min,
                reading.range_max,
                reading.ranges,
                np.zeros(0, "f4"),
            )
            yield "/scan", new("sensor_msgs/LaserScan", header(stamp_ns, reading.sensor), *fields)
        case ww.Frame(kind=ww.SensorKind.COLOR):
            jpeg = np.frombuffer(reading.image.message.file, np.uint8)
            image = new("sensor_msgs/CompressedImage", header(stamp_ns, reading.sensor), "jpeg", jpeg)
            yield "/camera/color/image_raw/compressed", image
        case ww.Frame(kind=ww.SensorKind.DEPTH):
            millimetres = reading.pixels().astype("<u2")
            height, width = millimetres.shape
            layout = height, width, "16UC1", 0, 2 * width, millimetres.view(np.uint8).ravel()
            image = new("sensor_msgs/Image", header(stamp_ns, reading.sensor), *layout)
            yield "/camera/depth/image_raw", image


def record(file: BinaryIO, robot: SimulatedRobot, seconds: float, error: ww.Transform) -> None:
    writer, channels, start_ns = Writer(file), dict[str, int](), robot.stamp_ns
    writer.start("ros2")
    for _ in range(round(seconds / STEP_S)):
        for reading in robot.step():
            # A calibration has no stamp of its own.
            stamp_ns = reading.stamp_ns or start_ns
            for topic, message in as_messages(reading, stamp_ns, error):
                if topic not in channels:
                    definition, _ = types().generate_msgdef(message.__msgtype__, ros_version=2)
                    schema = writer.register_schema(message.__msgtype__, "ros2msg", definition.encode())
                    channels[topic] = writer.register_channel(
                        topic, "cdr", schema, {"offered_qos_profiles": ""}
                    )
                writer.add_message(channels[topic], stamp_ns, encoded(message), stamp_ns)
    writer.finish()  # type: ignore[no-untyped-call]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=Path, help="the MCAP file to write, which must not exist")
    parser.add_argument("--seed", type=int, default=0, help="sets the furniture, the walks and the noise")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--yaw-error-deg", type=float, default=0, help="makes the camera's yaw on tf wrong")
    options = parser.parse_args()

    robot = SimulatedRobot(World(options.seed, CAST), options.seed, SENSORS, steps_per_image=2)
    error = ww.Transform.planar(0, 0, math.radians(options.yaw_error_deg))
    try:
        with options.bag.open("xb") as file:
            record(file, robot, options.seconds, error)
    except OSError as failure:
        sys.exit(f"cannot write {options.bag}: {failure.strerror}")
    print(f"Wrote {options.seconds:g} s to {options.bag}.")


if __name__ == "__main__":
    main()
