"""Writes ROS bags for tests."""

from contextlib import contextmanager

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from whowhere import Calibration, Frame, Pose, Scan, SensorKind
from whowhere_tools.sources.recording import open_recording

START = 1_700_000_000 * 10**9
IMAGE_TOPICS = {
    SensorKind.COLOR: "/camera/color/image_raw",
    SensorKind.DEPTH: "/camera/depth/image_raw",
    SensorKind.THERMAL: "/thermal/image_raw",
}


def image_topic(reading):
    """Return the topic of a simulated camera: under /camera for "color", and /camera2 for "color2"."""
    number = reading.sensor[-1] if reading.sensor[-1].isdigit() else ""
    return (
        IMAGE_TOPICS[reading.kind]
        .replace("/camera/", f"/camera{number}/")
        .replace("/thermal/", f"/thermal{number}/")
    )


class BagWriter:
    """Builds ROS messages from the SDK's values, and writes each under its stamp unless told otherwise."""

    def __init__(self, writer, is_ros1):
        self._writer, self._is_ros1, self._connections = writer, is_ros1, {}
        self._store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
        if is_ros1:
            self._store.register(
                get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
            )

    def make(self, kind, *values):
        return self._store.types[kind.replace("/", "/msg/")](*values)

    def header(self, ns, frame):
        stamp = self.make("builtin_interfaces/Time", *divmod(ns, 10**9))
        return self.make("std_msgs/Header", *([0] if self._is_ros1 else []), stamp, frame)

    def write(self, topic, ns, message, cut=None):
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, message.__msgtype__, typestore=self._store
            )
        serialize = self._store.serialize_ros1 if self._is_ros1 else self._store.serialize_cdr
        self._writer.write(self._connections[topic], ns, serialize(message, message.__msgtype__)[:cut])

    def tf(self, topic, ns, parent, child, pose):
        parts = (
            self.make("geometry_msgs/Vector3", *pose.translation),
            self.make("geometry_msgs/Quaternion", *pose.quaternion),
        )
        stamped = self.make(
            "geometry_msgs/TransformStamped",
            self.header(ns, parent),
            child,
            self.make("geometry_msgs/Transform", *parts),
        )
        self.write(topic, ns, self.make("tf2_msgs/TFMessage", [stamped]))

    def odometry(self, ns, pose, topic="/odom"):
        parts = (
            self.make("geometry_msgs/Point", *pose.translation),
            self.make("geometry_msgs/Quaternion", *pose.quaternion),
        )
        still = self.make("geometry_msgs/Vector3", 0.0, 0.0, 0.0)
        place = self.make(
            "geometry_msgs/PoseWithCovariance", self.make("geometry_msgs/Pose", *parts), np.zeros(36)
        )
        twist = self.make(
            "geometry_msgs/TwistWithCovariance", self.make("geometry_msgs/Twist", still, still), np.zeros(36)
        )
        self.write(
            topic, ns, self.make("nav_msgs/Odometry", self.header(ns, "odom"), "base_link", place, twist)
        )

    def scan(self, scan, topic="/scan", frame="laser", cut=None, arrived_ns=None):
        geometry = (
            scan.angle_min,
            scan.angle_max,
            scan.angle_increment,
            0.0,
            0.0,
            scan.range_min,
            scan.range_max,
        )
        message = self.make(
            "sensor_msgs/LaserScan",
            self.header(scan.stamp_ns, frame),
            *geometry,
            scan.ranges,
            np.zeros(0, "f4"),
        )
        self.write(topic, arrived_ns or scan.stamp_ns, message, cut)

    def image(self, topic, ns, pixels, encoding, frame="color", padding=0, arrived_ns=None, height=None):
        rows = np.pad(
            np.ascontiguousarray(pixels).view("u1").reshape(len(pixels), -1), ((0, 0), (0, padding))
        )
        layout = (
            height or len(pixels),
            pixels.shape[1],
            encoding,
            int(pixels.dtype.byteorder == ">"),
            rows.shape[1],
        )
        self.write(
            topic,
            arrived_ns or ns,
            self.make("sensor_msgs/Image", self.header(ns, frame), *layout, rows.ravel()),
        )

    def compressed(self, topic, ns, data, form, frame="color"):
        self.write(
            topic,
            ns,
            self.make("sensor_msgs/CompressedImage", self.header(ns, frame), form, np.frombuffer(data, "u1")),
        )

    def camera_info(self, topic, ns, lens, frame="color", model="plumb_bob"):
        k = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1.0]])
        matrices = (
            np.array(lens.distortion, float),
            k.ravel(),
            np.eye(3).ravel(),
            np.c_[k, np.zeros(3)].ravel(),
        )
        region = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        size = lens.height, lens.width
        self.write(
            topic,
            ns,
            self.make(
                "sensor_msgs/CameraInfo", self.header(ns, frame), *size, model, *matrices, 0, 0, region
            ),
        )

    def robot(self, readings, odometry="tf"):
        """Write the simulator's readings under the topics that a real robot would have."""
        start = next(reading.stamp_ns for reading in readings if reading.stamp_ns)
        for reading in readings:
            if isinstance(reading, Calibration):
                self.tf("/tf_static", start, "base_link", reading.sensor, reading.mount)
                if reading.intrinsics:
                    topic = image_topic(reading).replace("image_raw", "camera_info")
                    self.camera_info(topic, start, reading.intrinsics, reading.sensor)
            elif isinstance(reading, Pose) and odometry == "tf":
                self.tf("/tf", reading.stamp_ns, "odom", "base_link", reading.base)
            elif isinstance(reading, Pose):
                self.odometry(reading.stamp_ns, reading.base)
            elif isinstance(reading, Scan):
                self.scan(reading)
            else:
                self._frame(reading)

    def _frame(self, frame: Frame):
        topic = image_topic(frame)
        if frame.kind is SensorKind.COLOR:
            self.compressed(
                f"{topic}/compressed", frame.stamp_ns, frame.image.message.file, "jpeg", frame.sensor
            )
        else:
            encoding = "16UC1" if frame.kind is SensorKind.DEPTH else "32FC1"
            self.image(topic, frame.stamp_ns, frame.pixels(), encoding, frame.sensor)


@contextmanager
def writing(path, storage="mcap", compression=None):
    """Yield a `BagWriter` for a ROS 1 bag if the path ends in .bag, and otherwise for a ROS 2 folder.

    `compression` is "bz2" or "lz4" for ROS 1, and "file", "message" or "storage" for ROS 2.
    """
    is_ros1 = path.suffix == ".bag"
    plugin = rosbag2.StoragePlugin[storage.upper()]
    writer = rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=8, storage_plugin=plugin)
    if compression and is_ros1:
        writer.set_compression(writer.CompressionFormat[compression.upper()])
    elif compression:
        writer.set_compression(rosbag2.CompressionMode[compression.upper()], rosbag2.CompressionFormat.ZSTD)
    with writer:
        yield BagWriter(writer, is_ros1)


def read(path, kind=object, rig=None, **topics):
    """Return a recording's readings and problems of one type. `rig` is the text of a rig file."""
    if rig is not None:
        path.with_name("rig.yaml").write_text(rig, encoding="utf-8")
    choices = {SensorKind[name.upper()]: topic for name, topic in topics.items()}
    recording = open_recording(path, choices, None if rig is None else path.with_name("rig.yaml"))
    return [each for each in recording.readings() if isinstance(each, kind)]
