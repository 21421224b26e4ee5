"""Keeps the list of the streams that are open on this gateway, by robot."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from whowhere import limits
from whowhere.results import People
from whowhere_services.gateway.session import RobotSession


@dataclass(eq=False)
class OpenStream:
    """One call of `Stream` that is in progress."""

    session: RobotSession
    newest_result: People | None = None
    is_replaced: bool = False
    """A newer live stream of the same robot has taken over, so this one must end."""

    @property
    def is_exclusive(self) -> bool:
        """Whether its robot can have no second stream of this mode."""
        return self.session.policy.replaces_older_stream


class OpenStreams:
    """A robot has one live stream at most. Any number of replays may run under its name, beside that."""

    def __init__(self) -> None:
        self._by_robot: dict[str, list[OpenStream]] = {}

    @contextmanager
    def opened(self, stream: OpenStream) -> Iterator[None]:
        """List a stream until the block ends. Raises LimitError if the gateway is full."""
        robot = stream.session.robot
        own = self._by_robot.get(robot, [])
        # The newer live stream wins: after a lost link, a robot reconnects before its old one times out.
        replaced = [other for other in own if other.is_exclusive and stream.is_exclusive]
        count = sum(map(len, self._by_robot.values())) - len(replaced) + 1
        limits.at_most(limits.ROBOTS, count, "robots on one gateway")
        for other in replaced:
            other.is_replaced = True
        self._by_robot[robot] = [*(other for other in own if not other.is_replaced), stream]
        try:
            yield
        finally:
            if rest := [other for other in self._by_robot.pop(robot, []) if other is not stream]:
                self._by_robot[robot] = rest

    def shown(self, robot: str) -> OpenStream | None:
        """Return the stream that watchers see of a robot: the live one, or else the newest replay."""
        return max(reversed(self._by_robot.get(robot, [])), key=lambda each: each.is_exclusive, default=None)

    def find(self, robot: str, stream_id: str) -> OpenStream | None:
        """Return the robot's stream with this id, if it is open here."""
        own = self._by_robot.get(robot, [])
        return next((each for each in own if each.session.stream_id == stream_id), None)

    def newest_results(self) -> list[People | None]:
        """Return each robot's newest result, or None for a robot that has had none yet."""
        # The keys are copied because Prometheus calls this on another thread.
        return [stream.newest_result for stream in map(self.shown, list(self._by_robot)) if stream]
