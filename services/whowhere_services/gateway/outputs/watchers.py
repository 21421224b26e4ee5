"""Passes robots' results on to the callers of `Watch`. A slow watcher loses results, and delays nobody."""

import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from whowhere import limits
from whowhere.readings import Calibration, Frame
from whowhere.tracker import PlacedScan
from whowhere.v1 import gateway_pb2
from whowhere_services.gateway.scheduling.queue import DropOldestQueue

_MOST_QUEUED_RESULTS = 64
# A scene is of use only while it is fresh, so fewer of them wait.
_MOST_QUEUED_SCENES = 8
_SCENE_EVERY_S = 0.08


class Snapshot(NamedTuple):
    """A scene without its pictures, and each picture for as long as the robot's stream keeps it.

    The references are weak, so that a slow watcher holds no frame in memory.
    """

    scene: gateway_pb2.Scene
    color: Callable[[], Frame | None] | None
    other_colors: Sequence[Callable[[], Frame | None]] = ()

    @classmethod
    def of(
        cls, scans: Sequence[PlacedScan], calibrations: Sequence[Calibration], frames: Sequence[Frame | None]
    ) -> "Snapshot":
        """`frames` has each colour camera's last frame, starting with the first camera's."""
        points = [placed.laser.apply(placed.scan.points())[:, :2] for placed in scans]
        scene = gateway_pb2.Scene(
            points=np.concatenate(points).astype("<f4").tobytes() if points else b"",
            calibrations=[each.to_proto() for each in calibrations],
        )
        first, *others = frames or [None]
        return cls(
            scene, weakref.ref(first) if first else None, [weakref.ref(each) for each in others if each]
        )


@dataclass(eq=False)
class _Watcher:
    """One call of `Watch`."""

    robot: str
    with_scene: bool
    queue: DropOldestQueue[tuple[gateway_pb2.People, Snapshot | None]]
    shown: dict[str, dict[str, int]] = field(default_factory=dict)
    """The stamp of the last picture that it was sent of each robot's cameras, so that none is sent twice."""

    async def responses(self) -> AsyncIterator[gateway_pb2.WatchResponse]:
        async for people, snapshot in self.queue:
            yield self._response(people, snapshot)

    def _response(self, people: gateway_pb2.People, snapshot: Snapshot | None) -> gateway_pb2.WatchResponse:
        response = gateway_pb2.WatchResponse(people=people, scene=snapshot.scene if snapshot else None)
        if snapshot is None:
            return response
        shown, first = self.shown.setdefault(people.robot, {}), snapshot.color and snapshot.color()
        frames = [frame for frame in (first, *(color() for color in snapshot.other_colors)) if frame]
        # If the pictures do not all fit in one message, those of the cameras that have waited longest go.
        room = limits.MESSAGE_BYTES // 2
        for frame in sorted(frames, key=lambda frame: shown.get(frame.sensor, 0)):
            is_empty = not (response.scene.HasField("color") or response.scene.other_colors)
            if shown.get(frame.sensor) != frame.stamp_ns and (is_empty or frame.image.byte_count <= room):
                shown[frame.sensor], room = frame.stamp_ns, room - frame.image.byte_count
                place = response.scene.color if frame is first else response.scene.other_colors.add()
                place.CopyFrom(frame.to_proto())
        return response


class Watchers:
    """Holds a queue for each caller who is watching this gateway."""

    def __init__(self) -> None:
        self._watchers: set[_Watcher] = set()
        self._scene_at: dict[str, float] = {}

    @contextmanager
    def watching(self, robot: str, with_scene: bool) -> Iterator[AsyncIterator[gateway_pb2.WatchResponse]]:
        """Give one robot's results until the block ends, or every robot's if `robot` is empty."""
        size = _MOST_QUEUED_SCENES if with_scene and robot else _MOST_QUEUED_RESULTS
        watcher = _Watcher(robot, with_scene, DropOldestQueue(size, "result", "slow_watcher"))
        self._watchers.add(watcher)
        try:
            yield watcher.responses()
        finally:
            self._watchers.remove(watcher)

    def publish(self, people: gateway_pb2.People, make_scene: Callable[[], Snapshot]) -> None:
        """Queue a result for its watchers. `make_scene` is called only if a scene is wanted and due."""
        own = [watcher for watcher in self._watchers if watcher.robot in ("", people.robot)]
        scene, now = None, time.monotonic()
        is_due = now - self._scene_at.get(people.robot, 0) >= _SCENE_EVERY_S
        if is_due and any(watcher.with_scene for watcher in own):
            self._scene_at[people.robot], scene = now, make_scene()
        for watcher in own:
            watcher.queue.put((people, scene if watcher.with_scene else None))

    def forget(self, robot: str) -> None:
        """Drop what is kept about a robot whose last stream has ended."""
        self._scene_at.pop(robot, None)
        for watcher in self._watchers:
            watcher.shown.pop(robot, None)
