"""Pairs the colour, depth and thermal frames that show the same moment."""

from collections import deque

from whowhere.readings import CAMERAS, Frame, SensorKind
from whowhere_services.common.checks import Finding
from whowhere_services.common.checks.clocks import skew_finding
from whowhere_services.common.sensor_health import SILENT_AFTER_NS

# These bound each camera's buffer. They are large, because a replay adds frames a second before their turn.
_MOST_FRAMES = 128
_MOST_BYTES = 64 * 2**20
_KEPT_NS = 2_500_000_000
# Frames this near in time are paired. A walker moves 0.1 m in 0.1 s. A thermopile gets longer, because it is
# slower than a camera and its pixels are wide.
_SAME_MOMENT_NS = {SensorKind.DEPTH: 100_000_000, SensorKind.THERMAL: 200_000_000}
# If the newest depth frame is older than a colour frame by more than this, it belongs to an earlier one.
_DEPTH_IS_BEHIND_NS = 20_000_000


def _preferred_to(kind: SensorKind) -> tuple[SensorKind, ...]:
    return CAMERAS[: CAMERAS.index(kind)]


def _less_preferred_than(kind: SensorKind) -> tuple[SensorKind, ...]:
    return CAMERAS[CAMERAS.index(kind) + 1 :]


class FrameSynchronizer:
    """Buffers the recent frames of cameras that look the same way, one of each kind.

    One camera is the primary: its frames start a detection, and the others' matching frames go along.
    Colour is preferred. While colour is silent, depth is the primary, and then thermal.
    """

    def __init__(self) -> None:
        self._buffers: dict[SensorKind, deque[tuple[Frame, int]]] = {kind: deque() for kind in CAMERAS}
        """Each camera's frames, oldest first, with their sizes in bytes."""
        self._bytes = dict.fromkeys(CAMERAS, 0)
        self._heard: set[SensorKind] = set()
        self._last_secondary_ns: dict[SensorKind, int] = {}
        """Each camera's newest stamp when a preferred camera was last heard. This needs no common clock."""

    def clear(self) -> None:
        """Drop every buffered frame."""
        for kind in CAMERAS:
            self._buffers[kind].clear()
            self._bytes[kind] = 0
        self._last_secondary_ns.clear()

    def add(self, frame: Frame) -> None:
        """Buffer a frame, and drop its camera's oldest ones if they are past a limit."""
        buffer, size = self._buffers[frame.kind], frame.image.byte_count
        self._heard.add(frame.kind)
        buffer.append((frame, size))
        for kind in _less_preferred_than(frame.kind):
            if newest := self._newest(kind):
                self._last_secondary_ns[kind] = newest.stamp_ns
        self._bytes[frame.kind] += size
        while buffer and (
            len(buffer) > _MOST_FRAMES
            or self._bytes[frame.kind] > _MOST_BYTES
            or buffer[0][0].stamp_ns < frame.stamp_ns - _KEPT_NS
        ):
            self._bytes[frame.kind] -= buffer.popleft()[1]

    def is_from_preferred_camera(self, frame: Frame) -> bool:
        """Say whether no camera has ever been heard that is preferred to this frame's."""
        return self._heard.isdisjoint(_preferred_to(frame.kind))

    def is_primary(self, frame: Frame) -> bool:
        """Say whether this frame should start a detection, because every preferred camera is silent."""
        last_secondary_ns = self._last_secondary_ns.get(frame.kind)
        if last_secondary_ns is not None and frame.stamp_ns - last_secondary_ns < SILENT_AFTER_NS:
            return False
        preferred = _preferred_to(frame.kind)
        return not any(self._nearest(kind, frame.stamp_ns, SILENT_AFTER_NS) for kind in preferred)

    def matching_frames(self, primary: Frame) -> list[Frame]:
        """Return the other cameras' frames that show the same moment as a primary frame."""
        others = _less_preferred_than(primary.kind)
        nearest = (self._nearest(kind, primary.stamp_ns, _SAME_MOMENT_NS[kind]) for kind in others)
        return [frame for frame in nearest if frame]

    def awaits_depth(self, primary: Frame) -> bool:
        """Say whether a depth camera is running, and its frame for this moment has yet to come."""
        depth = self._newest(SensorKind.DEPTH)
        return depth is not None and _DEPTH_IS_BEHIND_NS < primary.stamp_ns - depth.stamp_ns < SILENT_AFTER_NS

    def clock_fault(self, secondary: Frame) -> Finding | None:
        """Return a fault if a secondary camera's stamps are too far from the primary's to be paired."""
        own = self._newest(secondary.kind)
        primary = next(filter(None, map(self._newest, _preferred_to(secondary.kind))), None)
        if not own or not primary or abs(skew_ns := own.stamp_ns - primary.stamp_ns) < _KEPT_NS:
            return None
        return skew_finding(skew_ns, primary.sensor)

    def _newest(self, kind: SensorKind) -> Frame | None:
        return self._buffers[kind][-1][0] if self._buffers[kind] else None

    def _nearest(self, kind: SensorKind, stamp_ns: int, within_ns: int) -> Frame | None:
        near = (frame for frame, _ in self._buffers[kind] if abs(frame.stamp_ns - stamp_ns) <= within_ns)
        return min(near, key=lambda frame: abs(frame.stamp_ns - stamp_ns), default=None)
