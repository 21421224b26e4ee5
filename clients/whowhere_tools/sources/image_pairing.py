"""Pairs the image files of two sensors by their names."""

from collections import defaultdict
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere_tools.sources.image_files import image_paths


class Partners:
    """Finds the image at the path `other` that belongs to each image at the path `own`.

    Two single files are a pair. Otherwise a pair has the same file stem, and also the same subfolder if both
    sides have subfolders.
    """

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
        """Return the partner of a file, or raise `InvalidInputError` unless there is exactly one."""
        if self._are_single:
            return self._other
        named = self._by_stem.get(file.stem.casefold(), [])
        folder = self._other / file.relative_to(self._own).parent
        fitting = [path for path in named if path.parent == folder]
        if not fitting:
            # Images in different subfolders never pair, because image 1 of one recording is not image 1 of
            # another. One that is in no subfolder may pair with any.
            is_own_flat = self._own in (file, file.parent)
            fitting = [path for path in named if is_own_flat or self._other in (path, path.parent)]
        if len(fitting) != 1:
            raise InvalidInputError(f"{self._other} has {len(fitting) or 'no'} pictures called {file.stem}")
        return fitting[0]
