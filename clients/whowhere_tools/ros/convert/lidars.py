"""Tells a 3D lidar's `PointCloud2` topic from other clouds, and reduces its messages to scans."""

import re
from dataclasses import replace

from whowhere.clouds import CloudReducer
from whowhere.readings import Scan
from whowhere_tools.ros.convert.codecs import Message
from whowhere_tools.ros.convert.mounts import Mounts

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"

# Depth cameras, mapping and navigation publish clouds too, and so does whowhere.
_OTHER_TOPICS = re.compile(
    "depth|camera|stereo|rgb|realsense|kinect|zed\\d|/zed|/oak|radar|map|voxel|registered|obstacle|ground|whowhere",
    re.IGNORECASE,
)
_OTHER_FRAMES = re.compile("optical|camera|(^|/)(map|odom|world)$", re.IGNORECASE)


def may_be_lidar(topic: str, frame_id: str = "") -> bool:
    """Say whether a cloud's topic may be used without the user naming it."""
    return not (_OTHER_TOPICS.search(topic) or _OTHER_FRAMES.search(frame_id))


class Lidars:
    """Keeps a `CloudReducer` for each 3D lidar, with the mount that tf or the rig file gives now."""

    def __init__(self, mounts: Mounts) -> None:
        self._mounts = mounts
        self._reducers: dict[str, CloudReducer] = {}

    def scan(self, cloud: Message, stamp_ns: int, sensor: str) -> Scan:
        """Reduce a cloud. `stamp_ns` is its corrected stamp."""
        if sensor not in self._reducers:
            self._reducers[sensor] = CloudReducer(sensor=sensor, base_frame=self._mounts.base or "base_link")
        reducer = self._reducers[sensor]
        reducer.mount = self._mounts.of_sensor(sensor)
        return replace(reducer.scan_from_ros(cloud), stamp_ns=stamp_ns)
