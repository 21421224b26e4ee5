"""Sorts the messages of a topic by their frames, since several sensors may publish on one topic."""

from whowhere.faults import Fault, FaultCode
from whowhere.readings import SensorKind
from whowhere_tools.ros.convert.mounts import Mounts

_SEPARATOR = "@"
# A frame that has not been heard for this long has gone, as when a driver is restarted with another.
_GONE_AFTER_NS = 10**9
_FAULT_LINGERS_NS = 2 * 10**9


def topic_of(sensor: str) -> str:
    return sensor.partition(_SEPARATOR)[0]


class SharedTopic:
    """The sensors on one topic. The first has the topic's name, and a further laser is called TOPIC@FRAME."""

    def __init__(self, topic: str, kind: SensorKind, frame: str, mounts: Mounts) -> None:
        self._topic, self._kind, self._mounts = topic, kind, mounts
        self.frames = {topic: frame}
        """The frame of each sensor."""
        self.fault: Fault | None = None
        """It is set while messages are left out."""
        self._heard_ns: int | None = None
        self._left_out_ns = 0

    def sensor(self, frame: str, arrived_ns: int) -> str | None:
        """Return the sensor that a message in this frame is from, or None if it must be left out."""
        first, mounts = self.frames[self._topic], self._mounts
        self._heard_ns = arrived_ns if self._heard_ns is None else self._heard_ns
        if self.fault and arrived_ns - self._left_out_ns > _FAULT_LINGERS_NS:
            self.fault = None
        is_laser = self._kind is SensorKind.LASER
        # Without tf, a camera's frame places nothing, and some drivers put a counter there.
        if frame == first or not (is_laser or mounts.knows(frame) or mounts.knows(first)):
            self._heard_ns = arrived_ns
            return self._topic
        if is_laser and mounts.of(self._topic) and mounts.of_frame(frame):
            return self._place(f"{self._topic}{_SEPARATOR}{frame}", frame)
        if arrived_ns - self._heard_ns > _GONE_AFTER_NS:
            self._heard_ns = arrived_ns
            return self._place(self._topic, frame)
        text = f"it has messages in the frame {frame!r} as well as {first!r}, and those are left out"
        fix = "give each sensor a topic of its own, and a mount on this robot"
        self.fault, self._left_out_ns = (
            self.fault or Fault(FaultCode.MIXED_FRAMES, f"{text}; {fix}"),
            arrived_ns,
        )
        return None

    def _place(self, sensor: str, frame: str) -> str:
        self.frames[sensor] = frame
        self._mounts.set_frame(sensor, frame)
        return sensor
