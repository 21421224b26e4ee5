"""A robot's recent frames, from which those of one moment are put together."""

from collections import deque

from whowhere.readings import CAMERAS, Frame, SensorKind
from whowhere_services.common.checks import Finding
from whowhere_services.common.checks.clocks import skew_finding
from whowhere_services.common.sensor_health import SILENT_AFTER_NS

# A replay takes in frames a second before their turn.
_MOST_FRAMES, _MOST_BYTES = 128, 64 * 2**20
_KEPT_NS = 2_500_000_000
# A walker moves 0.1 m in this time. A thermopile is slower than a camera, and its pixels are wide.
_SAME_MOMENT_NS = {SensorKind.DEPTH: 100_000_000, SensorKind.THERMAL: 200_000_000}


class FrameSynchronizer:
    def __init__(self) -> None:
        self._frames: dict[SensorKind, deque[tuple[Frame, int]]] = {kind: deque() for kind in CAMERAS}
        self._bytes = dict.fromkeys(CAMERAS, 0)
        self._heard: set[SensorKind] = set()
        self._outranked_ns: dict[SensorKind, int] = {}
        """A camera's newest stamp when a better camera was last heard, whatever that one's clock."""

    def clear(self) -> None:
        for kind in CAMERAS:
            self._frames[kind].clear()
            self._bytes[kind] = 0
        self._outranked_ns.clear()

    def is_best(self, frame: Frame) -> bool:
        """Say whether no better kind of camera than this frame's has been heard."""
        return self._heard.isdisjoint(CAMERAS[: CAMERAS.index(frame.kind)])

    def add(self, frame: Frame) -> None:
        own, size = self._frames[frame.kind], frame.image.byte_count
        self._heard.add(frame.kind)
        own.append((frame, size))
        for worse in CAMERAS[CAMERAS.index(frame.kind) + 1 :]:
            if self._frames[worse]:
                self._outranked_ns[worse] = self._frames[worse][-1][0].stamp_ns
        self._bytes[frame.kind] += size
        while own and (
            len(own) > _MOST_FRAMES
            or self._bytes[frame.kind] > _MOST_BYTES
            or own[0][0].stamp_ns < frame.stamp_ns - _KEPT_NS
        ):
            self._bytes[frame.kind] -= own.popleft()[1]

    def leads(self, frame: Frame) -> bool:
        """Colour leads; while it is silent, depth does; and then thermal."""
        if (
            frame.kind in self._outranked_ns
            and frame.stamp_ns - self._outranked_ns[frame.kind] < SILENT_AFTER_NS
        ):
            return False
        better = CAMERAS[: CAMERAS.index(frame.kind)]
        return not any(self._nearest(kind, frame.stamp_ns, SILENT_AFTER_NS) for kind in better)

    def companions(self, leader: Frame) -> list[Frame]:
        """The other cameras' frames of the same moment."""
        others = CAMERAS[CAMERAS.index(leader.kind) + 1 :]
        return [
            frame for kind in others if (frame := self._nearest(kind, leader.stamp_ns, _SAME_MOMENT_NS[kind]))
        ]

    def awaits_depth(self, leader: Frame) -> bool:
        """Whether a depth camera is running, and its frame for this moment has yet to come."""
        depth = self._frames[SensorKind.DEPTH]
        return bool(depth) and 20_000_000 < leader.stamp_ns - depth[-1][0].stamp_ns < SILENT_AFTER_NS

    def clock_fault(self, frame: Frame) -> Finding | None:
        """Of a frame that does not lead: why it is of no use, if its stamps are far from the leader's."""
        leaders = (own for kind in CAMERAS[: CAMERAS.index(frame.kind)] if (own := self._frames[kind]))
        own, leading = self._frames[frame.kind], next(leaders, None)
        if not own or not leading or abs(skew_ns := own[-1][0].stamp_ns - leading[-1][0].stamp_ns) < _KEPT_NS:
            return None
        return skew_finding(skew_ns, leading[-1][0].sensor)

    def _nearest(self, kind: SensorKind, stamp_ns: int, within_ns: int) -> Frame | None:
        near = (frame for frame, _ in self._frames[kind] if abs(frame.stamp_ns - stamp_ns) <= within_ns)
        return min(near, key=lambda frame: abs(frame.stamp_ns - stamp_ns), default=None)
