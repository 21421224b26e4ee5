"""Assigns the messages of a topic to sensors by their frame_id, since several sensors may share a topic."""

from whowhere.faults import Fault, FaultCode
from whowhere.readings import SensorKind
from whowhere_tools.ros.convert.mounts import Mounts

_SEPARATOR = "@"
# If a sensor's frame_id is absent for this long, its driver is taken to have restarted with another.
_FRAME_TIMEOUT_NS = 10**9
# The fault stays set for this long after the last message that was left out.
_FAULT_HOLD_NS = 2 * 10**9


def topic_of(sensor: str) -> str:
    """Return the topic of a sensor, whose name is either TOPIC or TOPIC@FRAME."""
    return sensor.partition(_SEPARATOR)[0]


class SharedTopic:
    """Keeps the sensors of one topic. The first has the topic's name, and a further laser is TOPIC@FRAME.

    A further camera, or a laser with no mount, is left out.
    """

    def __init__(self, topic: str, kind: SensorKind, frame_id: str, mounts: Mounts) -> None:
        self._topic, self._kind, self._mounts = topic, kind, mounts
        self.frame_ids = {topic: frame_id}
        """The frame_id of each sensor."""
        self.fault: Fault | None = None
        """It is set while messages are being left out."""
        self._first_sensor_seen_ns: int | None = None
        self._left_out_ns = 0

    def sensor(self, frame_id: str, arrived_ns: int) -> str | None:
        """Return the sensor that a message with this frame_id is from, or None if it must be left out."""
        first_id, mounts = self.frame_ids[self._topic], self._mounts
        if self._first_sensor_seen_ns is None:
            self._first_sensor_seen_ns = arrived_ns
        if self.fault and arrived_ns - self._left_out_ns > _FAULT_HOLD_NS:
            self.fault = None
        is_laser = self._kind is SensorKind.LASER
        # A camera's frame_id means nothing unless tf knows it, and some drivers put a counter there.
        if frame_id == first_id or not (is_laser or mounts.is_in_tf(frame_id) or mounts.is_in_tf(first_id)):
            self._first_sensor_seen_ns = arrived_ns
            return self._topic
        if is_laser and mounts.of_sensor(self._topic) and mounts.of_frame(frame_id):
            return self._assign(f"{self._topic}{_SEPARATOR}{frame_id}", frame_id)
        if arrived_ns - self._first_sensor_seen_ns > _FRAME_TIMEOUT_NS:
            self._first_sensor_seen_ns = arrived_ns
            return self._assign(self._topic, frame_id)
        self._left_out_ns = arrived_ns
        self.fault = self.fault or Fault(
            FaultCode.MIXED_FRAMES,
            f"it has messages in the frame {frame_id!r} as well as {first_id!r}, and those are left out; "
            "give each sensor a topic of its own, and a mount on this robot",
        )
        return None

    def _assign(self, sensor: str, frame_id: str) -> str:
        self.frame_ids[sensor] = frame_id
        self._mounts.set_frame_id(sensor, frame_id)
        return sensor
