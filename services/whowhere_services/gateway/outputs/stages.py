"""The stages that each result passes through on its way to the robot.

To act on results in a new way, implement `ResultStage`, and add it to the list in `gateway/servicer.py`.
"""

from functools import partial
from typing import Protocol

from whowhere.results import People
from whowhere.v1 import gateway_pb2
from whowhere_services.gateway.open_streams import OpenStream, OpenStreams
from whowhere_services.gateway.outputs.event_writer import EventWriter
from whowhere_services.gateway.outputs.events import EventGenerator
from whowhere_services.gateway.outputs.robot_status import StatusReporter
from whowhere_services.gateway.outputs.watchers import Watchers
from whowhere_services.gateway.session import RobotSession


class ResultStage(Protocol):
    """Acts on one stream's results. It must not wait for anything, because the robot's result would too."""

    def on_result(self, result: People, message: gateway_pb2.People) -> None:
        """Act on a result. `message` is the same result, which is converted only once for all stages."""

    def close(self) -> None:
        """Finish, because the stream has ended."""


class RecordingStage:
    """Turns results into events and sightings, and queues those to be stored."""

    def __init__(self, session: RobotSession, writer: EventWriter, recorded_unix_ns: int = 0) -> None:
        generator = EventGenerator(session.site.linger_s, recorded_unix_ns)
        self._generator, self._writer = generator, writer
        self._former_labels = session.resolver.former_labels
        session.resolver.on_late_name = lambda track, name: writer.add(generator.name_departed(track, name))

    def on_result(self, result: People, message: gateway_pb2.People) -> None:
        self._writer.add(self._generator.update(result, self._former_labels))

    def close(self) -> None:
        self._writer.add(self._generator.close())


class StatusStage:
    """Queues reports of whether a live robot is online and can see."""

    def __init__(self, writer: EventWriter) -> None:
        self._reporter, self._writer = StatusReporter(), writer

    def on_result(self, result: People, message: gateway_pb2.People) -> None:
        self._writer.add(self._reporter.update(result))

    def close(self) -> None:
        self._writer.add(self._reporter.close())


class WatchingStage:
    """Shows results to the callers of `Watch` and to the metrics, unless a live stream hides this replay."""

    def __init__(self, stream: OpenStream, streams: OpenStreams, watchers: Watchers) -> None:
        self._stream, self._streams, self._watchers = stream, streams, watchers

    def on_result(self, result: People, message: gateway_pb2.People) -> None:
        self._stream.newest_result = result
        if self._streams.shown(result.robot) is self._stream:
            self._watchers.publish(message, partial(self._stream.session.snapshot, result))

    def close(self) -> None:
        if not self._streams.shown(robot := self._stream.session.robot):
            self._watchers.forget(robot)
