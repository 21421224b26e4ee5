"""Which of one sensor's picture files goes with which of another's."""

from collections import defaultdict
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere_tools.sources.image_files import image_paths


class Partners:
    """Two single files are a pair. Otherwise partners share a stem, and a subfolder if the stem recurs."""

    def __init__(self, own: Path, other: Path) -> None:
        self._own, self._other = own, other
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in image_paths(other):
            self._by_stem[path.stem.casefold()].append(path)
        self._are_single = own.is_file() and other.is_file()
        if not self._are_single and not any(
            path.stem.casefold() in self._by_stem for path in image_paths(own)
        ):
            raise InvalidInputError(f"no picture at {other} has the file stem of one at {own}")

    def of(self, file: Path) -> Path:
        if self._are_single:
            return self._other
        named = self._by_stem.get(file.stem.casefold(), [])
        folder = self._other / file.relative_to(self._own).parent
        # Only a flat folder serves every subfolder: frame 1 of one recording is not frame 1 of another.
        fitting = [path for path in named if path.parent == folder] or [
            path for path in named if self._own in (file, file.parent) or self._other in (path, path.parent)
        ]
        if len(fitting) != 1:
            raise InvalidInputError(f"{self._other} has {len(fitting) or 'no'} pictures called {file.stem}")
        return fitting[0]
