"""Passes robots' results on to the callers of `Watch`. A slow watcher loses results, and delays nobody."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from whowhere.readings import Frame
from whowhere.v1 import gateway_pb2
from whowhere_services.gateway.scheduling.queue import DropOldestQueue

_MOST_QUEUED_RESULTS = 64
# A scene is of use only while it is fresh, so fewer of them wait.
_MOST_QUEUED_SCENES = 8
_SCENE_EVERY_S = 0.08


class Snapshot(NamedTuple):
    """A scene without its picture, and the picture for as long as the robot's stream keeps it.

    The reference is weak, so that a slow watcher holds no frame in memory.
    """

    scene: gateway_pb2.Scene
    color: Callable[[], Frame | None] | None


@dataclass(eq=False)
class _Watcher:
    """One call of `Watch`."""

    robot: str
    with_scene: bool
    queue: DropOldestQueue[tuple[gateway_pb2.People, Snapshot | None]]
    shown: dict[str, int] = field(default_factory=dict)
    """The stamp of the last picture that it was sent of each robot, so that none is sent twice."""

    async def responses(self) -> AsyncIterator[gateway_pb2.WatchResponse]:
        async for people, snapshot in self.queue:
            yield self._response(people, snapshot)

    def _response(self, people: gateway_pb2.People, snapshot: Snapshot | None) -> gateway_pb2.WatchResponse:
        response = gateway_pb2.WatchResponse(people=people, scene=snapshot.scene if snapshot else None)
        color = snapshot.color() if snapshot and snapshot.color else None
        if color and self.shown.get(people.robot) != color.stamp_ns:
            self.shown[people.robot] = color.stamp_ns
            response.scene.color.CopyFrom(color.to_proto())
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
