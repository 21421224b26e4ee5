"""Sends a stream's results to the files and the terminal output that the user asked for."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from whowhere.errors import InvalidInputError
from whowhere.maps import Area
from whowhere.results import People
from whowhere_tools.output import file_kinds, text_output
from whowhere_tools.output.files import OutputFile
from whowhere_tools.output.terminal import say, show
from whowhere_tools.sources.recording import Recording, has_bag_name

if TYPE_CHECKING:
    from whowhere_tools.output.video import VideoRenderer

Sink = Callable[[People], None]


@dataclass(frozen=True)
class Outputs:
    """Describes where the results of `demo`, `replay`, `camera` or `ros` go."""

    out: Path | None
    """The results file: ROS 2 messages if it ends in .mcap, and otherwise JSON lines."""
    narrate: bool
    """Whether to print who is where in words, once a second."""
    video: Path | None = None
    json_by_default: bool = True
    """Whether JSON lines go to standard output when there is neither `out` nor `narrate`."""
    areas: Sequence[Area] = ()
    """These areas, which lie on maps, are drawn in the video."""
    alerts: Callable[[People], Sequence[str]] = lambda _: ()
    """This gives the alerts that a result raises. They are printed, and shown in the video."""

    def check(self, *inputs: Path | str | None) -> None:
        """Refuse, before any work is done, a file that must not or cannot be written."""
        taken = [Path(path).resolve() for path in inputs if path]
        for file in self._files:
            is_misnamed = has_bag_name(file.path) and file.kind is not file_kinds.RESULT_BAG
            if file.path.resolve() in taken or is_misnamed:
                raise InvalidInputError(
                    f"{file.path} is a recording's name, an input or the other output; choose another"
                )
            file.check()
            taken.append(file.path.resolve())

    def video_renderer(self, recording: Recording) -> "VideoRenderer | None":
        """Return a renderer for the recording's video, or None if no video is wanted."""
        if not self.video:
            return None
        # This is imported only now, so that a replay without a video does not wait for OpenCV to load.
        from whowhere_tools.output.video import VideoRenderer

        return VideoRenderer(recording, self.areas)

    @contextmanager
    def opened(
        self, renderer: "VideoRenderer | None", *, flush: bool, is_live: bool = False
    ) -> Iterator[Sink]:
        """Yield the function that writes one result to every output.

        The files are opened by the first result, so a run that has none leaves earlier files as they are.
        With `flush`, each JSON line is flushed at once. With `is_live`, a new file grows under its own
        name, so that another program can follow it.
        """
        sinks: list[Sink] | None = None

        def write(result: People) -> None:
            nonlocal sinks
            if sinks is None:
                sinks = self._open(stack, renderer, flush=flush, is_live=is_live)
            for text in self.alerts(result):
                say(f"ALERT: {text}")
                if renderer:
                    renderer.announce(f"ALERT: {text}", result.stamp_ns)
            for sink in sinks:
                sink(result)

        with ExitStack() as stack:
            yield write
        if sinks is not None and self._files:
            say(f"Wrote {' and '.join(str(file.path) for file in self._files)}.")

    def _open(
        self, stack: ExitStack, renderer: "VideoRenderer | None", *, flush: bool, is_live: bool
    ) -> list[Sink]:
        # The stack unwinds in reverse, so every writer is closed before any file gets its final name.
        # If one writer fails, no earlier file is replaced.
        paths = {
            file.kind: stack.enter_context(file.writing(keeps_partial=True, is_open_ended=is_live))
            for file in self._files
        }
        sinks: list[Sink] = [_Narrator()] if self.narrate else []
        if renderer:
            sinks.append(stack.enter_context(renderer.writing(paths[file_kinds.VIDEO])))
        if bag := paths.get(file_kinds.RESULT_BAG):
            from whowhere_tools.ros.bag.writer import ResultBag

            bag_file = stack.enter_context(bag.open("ab"))
            sinks.append(stack.enter_context(closing(ResultBag(bag_file))).add)
        elif (path := paths.get(file_kinds.RESULT_LINES)) or (self.json_by_default and not self.narrate):
            text = stack.enter_context(path.open("a")) if path else sys.stdout
            sinks.append(lambda result: print(text_output.people_json(result), file=text, flush=flush))
        return sinks

    @property
    def _files(self) -> list[OutputFile]:
        is_bag = self.out and self.out.suffix.lower() == ".mcap"
        kinds = (
            (self.out, file_kinds.RESULT_BAG if is_bag else file_kinds.RESULT_LINES),
            (self.video, file_kinds.VIDEO),
        )
        return [OutputFile(path, kind) for path, kind in kinds if path]


class _Narrator:
    """Prints who is where in words, once for each second of sensor time."""

    def __init__(self) -> None:
        self._first_ns: int | None = None
        self._printed_time = ""

    def __call__(self, result: People) -> None:
        # Until a stream's first reading, the gateway does not know the robot's time, and stamps with 0.
        if result.blind and not result.stamp_ns:
            time = "-"
        else:
            if self._first_ns is None:
                self._first_ns = result.stamp_ns
            time = str((result.stamp_ns - self._first_ns) // 10**9)
        if time != self._printed_time:
            self._printed_time = time
            show(f"{time:>4} s  {text_output.people_text(result)}")
