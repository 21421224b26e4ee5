"""A command's pictures, of which some may be bad."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere.images import Image
from whowhere.readings import SensorKind
from whowhere_tools.output.terminal import say, with_progress
from whowhere_tools.sources.image_files import image_paths, read_image


class Pictures:
    """The pictures at a path. A bad one is reported and skipped, and fails the command at the end."""

    def __init__(self, path: Path, doing: str, kind: SensorKind = SensorKind.COLOR) -> None:
        self._paths: Sequence[Path] = image_paths(path)
        self._doing, self._kind, self._failures = doing, kind, 0

    def __iter__(self) -> Iterator[tuple[Path, Image]]:
        for path in with_progress(self._paths, self._doing, len(self._paths)):
            try:
                yield path, read_image(path, self._kind)
            except InvalidInputError as error:
                self.fail(str(error))

    def fail(self, message: str) -> None:
        self._failures += 1
        say(f"whowhere: {message}")

    def finish(self) -> None:
        if self._failures:
            raise SystemExit(1)
