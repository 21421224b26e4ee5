"""Pairs the colour, depth and thermal frames that show the same moment."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from whowhere.readings import CAMERAS, Frame, SensorKind
from whowhere_services.common.checks import Finding
from whowhere_services.common.checks.clocks import skew_finding
from whowhere_services.common.sensor_health import SILENT_AFTER_NS
from whowhere_services.common.sensor_id import SensorId, sensor_id

# These bound each sensor's buffer. They are large, because a replay adds frames a second before their turn.
_MOST_FRAMES = 128
_MOST_BYTES = 64 * 2**20
_KEPT_NS = 2_500_000_000
# However many cameras a robot has, their buffers together take no more than those of one camera may.
_MOST_BYTES_IN_ALL = len(CAMERAS) * _MOST_BYTES
# Frames this near in time are paired. A walker moves 0.1 m in 0.1 s. A thermopile gets longer, because it is
# slower than a camera and its pixels are wide.
_SAME_MOMENT_NS = {SensorKind.DEPTH: 100_000_000, SensorKind.THERMAL: 200_000_000}
# If the newest depth frame is older than a colour frame by more than this, it belongs to an earlier one.
_DEPTH_IS_BEHIND_NS = 20_000_000


def _preferred_to(kind: SensorKind) -> tuple[SensorKind, ...]:
    return CAMERAS[: CAMERAS.index(kind)]


def _less_preferred_than(kind: SensorKind) -> tuple[SensorKind, ...]:
    return CAMERAS[CAMERAS.index(kind) + 1 :]


@dataclass
class _Buffer:
    """One sensor's recent frames."""

    frames: deque[tuple[Frame, int]] = field(default_factory=deque)
    """They are oldest first, each with its size in bytes."""
    byte_count: int = 0
    last_secondary_ns: int | None = None
    """Its newest stamp when a preferred sensor was last heard. This needs no common clock."""

    @property
    def newest(self) -> Frame | None:
        return self.frames[-1][0] if self.frames else None

    def add(self, frame: Frame, most_bytes: int) -> None:
        """Buffer a frame, and drop the oldest ones if they are past a limit."""
        self.frames.append((frame, size := frame.image.byte_count))
        self.byte_count += size
        while self.frames and (
            len(self.frames) > _MOST_FRAMES
            or self.byte_count > most_bytes
            or self.frames[0][0].stamp_ns < frame.stamp_ns - _KEPT_NS
        ):
            self.byte_count -= self.frames.popleft()[1]

    def nearest(self, stamp_ns: int, within_ns: int) -> Frame | None:
        near = (frame for frame, _ in self.frames if abs(frame.stamp_ns - stamp_ns) <= within_ns)
        return min(near, key=lambda frame: abs(frame.stamp_ns - stamp_ns), default=None)


class FrameSynchronizer:
    """Buffers the recent frames of a robot's cameras, and pairs those that belong to one camera.

    One sensor of each camera is the primary: its frames start a detection, and the others' matching frames go
    along. Colour is preferred. While colour is silent, depth is the primary, and then thermal.
    """

    def __init__(self, camera_of: Callable[[SensorId], str] = lambda _: "") -> None:
        """`camera_of` returns the name of a sensor's camera. By default, all sensors are one camera."""
        self._camera_of = camera_of
        self._buffers: dict[SensorId, _Buffer] = {}

    def clear(self, like: Frame | None = None) -> None:
        """Drop every buffered frame or, with `like`, those of that frame's camera."""
        for sensor in self._buffers:
            if like is None or self._camera_of(sensor) == self._camera_of(sensor_id(like)):
                self._buffers[sensor] = _Buffer()

    def add(self, frame: Frame) -> None:
        """Buffer a frame."""
        buffer = self._buffers.setdefault(sensor_id(frame), _Buffer())
        buffer.add(frame, min(_MOST_BYTES, _MOST_BYTES_IN_ALL // len(self._buffers)))
        for _, other in self._companions(frame, _less_preferred_than(frame.kind)):
            if other.newest:
                other.last_secondary_ns = other.newest.stamp_ns

    def is_from_preferred_camera(self, frame: Frame) -> bool:
        """Say whether no sensor of this frame's camera has ever been heard that is preferred to its own."""
        return not any(self._companions(frame, _preferred_to(frame.kind)))

    def is_primary(self, frame: Frame) -> bool:
        """Say whether this frame should start a detection, because every preferred sensor is silent."""
        last_secondary_ns = self._buffers[sensor_id(frame)].last_secondary_ns
        if last_secondary_ns is not None and frame.stamp_ns - last_secondary_ns < SILENT_AFTER_NS:
            return False
        preferred = self._companions(frame, _preferred_to(frame.kind))
        return not any(buffer.nearest(frame.stamp_ns, SILENT_AFTER_NS) for _, buffer in preferred)

    def matching_frames(self, primary: Frame) -> list[Frame]:
        """Return the frames of the camera's other sensors that show the same moment as a primary frame."""
        others = self._companions(primary, _less_preferred_than(primary.kind))
        nearest = (buffer.nearest(primary.stamp_ns, _SAME_MOMENT_NS[kind]) for kind, buffer in others)
        return [frame for frame in nearest if frame]

    def later_frames(self, primary: Frame, period_ns: int) -> list[Frame]:
        """Return the sensor's first frame that is at least this much later, and its matching frames.

        The list is empty if no such frame has arrived.
        """
        for frame, _ in self._buffers[sensor_id(primary)].frames:
            if frame.stamp_ns - primary.stamp_ns >= max(period_ns, 1):
                return [frame, *self.matching_frames(frame)]
        return []

    def awaits_depth(self, primary: Frame) -> bool:
        """Say whether the camera's depth sensor is running, and its frame for this moment has yet to come."""
        depth = self._newest(primary, (SensorKind.DEPTH,))
        return depth is not None and _DEPTH_IS_BEHIND_NS < primary.stamp_ns - depth.stamp_ns < SILENT_AFTER_NS

    def clock_fault(self, secondary: Frame) -> Finding | None:
        """Return a fault if a secondary sensor's stamps are too far from the primary's to be paired."""
        own = self._buffers[sensor_id(secondary)].newest
        primary = self._newest(secondary, _preferred_to(secondary.kind))
        if not own or not primary or abs(skew_ns := own.stamp_ns - primary.stamp_ns) < _KEPT_NS:
            return None
        return skew_finding(skew_ns, primary.sensor)

    def _companions(
        self, frame: Frame, kinds: tuple[SensorKind, ...]
    ) -> Iterator[tuple[SensorKind, _Buffer]]:
        """Yield the buffers of those sensors of a frame's camera that have these kinds, in their order."""
        camera = self._camera_of(sensor_id(frame))
        for kind in kinds:
            for sensor, buffer in self._buffers.items():
                if sensor[0] is kind and self._camera_of(sensor) == camera:
                    yield kind, buffer

    def _newest(self, frame: Frame, kinds: tuple[SensorKind, ...]) -> Frame | None:
        return next((buffer.newest for _, buffer in self._companions(frame, kinds) if buffer.newest), None)
