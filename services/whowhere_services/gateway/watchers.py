"""Those who watch robots' results."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from whowhere.v1 import gateway_pb2
from whowhere_services.gateway.mailbox import Mailbox

_UNWATCHED_RESULTS = 64
# Scenes hold pictures, so fewer of them wait.
_UNWATCHED_SCENES = 8
_SCENE_EVERY_S = 0.08


@dataclass(eq=False)
class _Watcher:
    robot: str
    with_scene: bool
    mailbox: Mailbox[tuple[gateway_pb2.People, gateway_pb2.Scene | None]]
    shown: dict[str, int] = field(default_factory=dict)
    """The stamp of the picture that it has of each robot."""

    async def responses(self) -> AsyncIterator[gateway_pb2.WatchResponse]:
        async for people, scene in self.mailbox:
            if scene and scene.HasField("color"):
                if self.shown.get(people.robot) == scene.color.stamp_ns:
                    scene = gateway_pb2.Scene(points=scene.points, calibrations=scene.calibrations)
                else:
                    self.shown[people.robot] = scene.color.stamp_ns
            yield gateway_pb2.WatchResponse(people=people, scene=scene)


class Watchers:
    def __init__(self) -> None:
        self._watchers: set[_Watcher] = set()
        self._scene_at: dict[str, float] = {}

    @contextmanager
    def watching(self, robot: str, with_scene: bool) -> Iterator[AsyncIterator[gateway_pb2.WatchResponse]]:
        """Of one robot, or of all if `robot` is empty."""
        size = _UNWATCHED_SCENES if with_scene and robot else _UNWATCHED_RESULTS
        watcher = _Watcher(robot, with_scene, Mailbox(size, "result", "slow_watcher"))
        self._watchers.add(watcher)
        try:
            yield watcher.responses()
        finally:
            self._watchers.remove(watcher)

    def show(self, people: gateway_pb2.People, make_scene: Callable[[], gateway_pb2.Scene]) -> None:
        own = [watcher for watcher in self._watchers if watcher.robot in ("", people.robot)]
        scene, now = None, time.monotonic()
        is_due = now - self._scene_at.get(people.robot, 0) >= _SCENE_EVERY_S
        if is_due and any(watcher.with_scene for watcher in own):
            self._scene_at[people.robot], scene = now, make_scene()
        for watcher in own:
            watcher.mailbox.put((people, scene if watcher.with_scene else None))

    def forget(self, robot: str) -> None:
        self._scene_at.pop(robot, None)
        for watcher in self._watchers:
            watcher.shown.pop(robot, None)
