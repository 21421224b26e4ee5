"""Writes results as a ROS 2 bag in one MCAP file."""

from pathlib import Path
from typing import BinaryIO

from mcap.reader import NonSeekingReader
from mcap.writer import Writer

from whowhere.results import People
from whowhere_tools.ros import output_messages

_LIBRARY = "whowhere"


def holds_results(path: Path) -> bool:
    """Say whether whowhere wrote an MCAP file. Any other may be a recording, and must not be overwritten."""
    with path.open("rb") as file:
        return NonSeekingReader(file).get_header().library == _LIBRARY


class ResultBag:
    """Writes the messages of `output_messages` under each result's stamp, with their types' definitions."""

    def __init__(self, file: BinaryIO) -> None:
        self._writer, self._reporter = Writer(file), output_messages.Reporter()
        self._writer.start("ros2", _LIBRARY)
        schemas = {
            name: self._writer.register_schema(
                name, "ros2msg", output_messages.types().generate_msgdef(name, ros_version=2)[0].encode()
            )
            for name in dict.fromkeys(output_messages.TOPICS.values())
        }
        self._channels = {
            topic: self._writer.register_channel(topic, "cdr", schemas[name], {"offered_qos_profiles": ""})
            for topic, name in output_messages.TOPICS.items()
        }

    def add(self, result: People) -> None:
        time_ns = max(result.stamp_ns, 0)
        for topic, message in self._reporter.messages(result):
            self._writer.add_message(
                self._channels[topic], time_ns, output_messages.encoded(message), time_ns
            )

    def close(self) -> None:
        """Write the index. The file itself stays open."""
        self._writer.finish()  # type: ignore[no-untyped-call]
