"""Goes through the image files that a command was given, of which some may be bad."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere.images import Image
from whowhere.readings import SensorKind
from whowhere_tools.output.terminal import say, with_progress
from whowhere_tools.sources.image_files import image_paths, read_image


class Pictures:
    """Yields each image at a path, with a progress bar that has the label `doing`.

    A bad image is reported and skipped, and makes `finish` fail the command.
    """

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
        """Report that one image could not be used."""
        self._failures += 1
        say(f"whowhere: {message}")

    def finish(self) -> None:
        """Exit with status 1 if any image could not be used."""
        if self._failures:
            raise SystemExit(1)
