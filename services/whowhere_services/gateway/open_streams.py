"""The streams that are open on this gateway, by robot."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from whowhere import limits
from whowhere.results import People
from whowhere_services.gateway.session import RobotSession


@dataclass(eq=False)
class OpenStream:
    robot: str
    pipeline: RobotSession
    is_live: bool
    newest: People | None = None
    is_replaced: bool = False


class OpenStreams:
    """A robot has one live stream at most. Any number of replays may run under its name, beside that."""

    def __init__(self) -> None:
        self._by_robot: dict[str, list[OpenStream]] = {}

    @contextmanager
    def opened(self, stream: OpenStream) -> Iterator[None]:
        own = self._by_robot.get(stream.robot, [])
        # The newer live stream wins: after a lost link, a robot reconnects before its old one times out.
        replaced = [other for other in own if other.is_live and stream.is_live]
        count = sum(map(len, self._by_robot.values())) - len(replaced) + 1
        limits.at_most(limits.ROBOTS, count, "robots on one gateway")
        for other in replaced:
            other.is_replaced = True
        self._by_robot[stream.robot] = [*(other for other in own if not other.is_replaced), stream]
        try:
            yield
        finally:
            if rest := [other for other in self._by_robot.pop(stream.robot, []) if other is not stream]:
                self._by_robot[stream.robot] = rest

    def shown(self, robot: str) -> OpenStream | None:
        """Return the stream that watchers see of a robot: the live one, or else the newest replay."""
        return max(reversed(self._by_robot.get(robot, [])), key=lambda each: each.is_live, default=None)

    def find(self, robot: str, stream_id: str) -> OpenStream | None:
        own = self._by_robot.get(robot, [])
        return next((each for each in own if each.pipeline.following.stream_id == stream_id), None)

    def newest_results(self) -> list[People | None]:
        # Scrapes come on another thread, hence the copy.
        return [stream.newest for stream in map(self.shown, list(self._by_robot)) if stream]
