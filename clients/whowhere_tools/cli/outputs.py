"""Where the streaming commands put their results."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere.results import People
from whowhere_tools import lines
from whowhere_tools.cli.terminal import say
from whowhere_tools.recordings import has_bag_name

Sink = Callable[[People], None]


@dataclass(frozen=True)
class Outputs:
    out: Path | None
    narrate: bool
    video: Path | None = None
    json_by_default: bool = True

    @property
    def _is_bag(self) -> bool:
        return self.out is not None and self.out.suffix.lower() == ".mcap"

    def refuse_to_overwrite(self, *inputs: Path | str | None) -> None:
        taken = [Path(path).resolve() for path in inputs if path]
        for output in self._files:
            if output.resolve() in taken or (has_bag_name(output) and not self._is_own_bag(output)):
                raise InvalidInputError(
                    f"{output} is a recording's name, an input or the other output; choose another"
                )
            taken.append(output.resolve())

    @contextmanager
    def opened(self, *, promptly: bool) -> Iterator[list[Sink]]:
        """All but the video."""
        with ExitStack() as stack:
            sinks: list[Sink] = [_Narrator()] if self.narrate else []
            if self.out and self._is_bag:
                from whowhere_tools.ros.bag_out import ResultBag

                sinks.append(
                    stack.enter_context(closing(ResultBag(stack.enter_context(self.out.open("wb"))))).add
                )
            elif self.out or (self.json_by_default and not self.narrate):
                file = stack.enter_context(self.out.open("w")) if self.out else sys.stdout
                sinks.append(lambda result: print(lines.people_json(result), file=file, flush=promptly))
            yield sinks

    def say_written(self) -> None:
        if self._files:
            say(f"Wrote {' and '.join(map(str, self._files))}.")

    @property
    def _files(self) -> list[Path]:
        return [path for path in (self.out, self.video) if path]

    def _is_own_bag(self, path: Path) -> bool:
        from whowhere_tools.ros.bag_out import holds_results

        return path == self.out and self._is_bag and (not path.exists() or holds_results(path))


class _Narrator:
    def __init__(self) -> None:
        self._first_ns: int | None = None
        self._told_second: int | None = None

    def __call__(self, result: People) -> None:
        self._first_ns = result.stamp_ns if self._first_ns is None else self._first_ns
        if self._told_second != (second := (result.stamp_ns - self._first_ns) // 10**9):
            self._told_second = second
            print(f"{second:4} s  {lines.people_text(result)}", flush=True)
