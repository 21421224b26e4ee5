"""Writes output files safely. Every command writes its files through `OutputFile` or `OutputFolder`.

Only its owner can read the file, it appears whole or not at all, and it replaces nothing but an earlier
output of its own kind. `file_kinds.py` says how each kind is recognised.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from whowhere.errors import InvalidInputError
from whowhere_tools.output.terminal import say

_OWNER_ONLY = 0o600
_OWNER_ONLY_FOLDER = 0o700
_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


@dataclass(frozen=True)
class FileKind:
    """Describes a kind of file that whowhere writes."""

    name: str
    """The name completes the error message "The file exists, and is not ..."."""
    is_earlier_output: Callable[[Path], bool]
    """This says whether an existing file may be replaced. For another kind, it may raise any exception."""


@dataclass(frozen=True)
class OutputFile:
    """Stands for a file that a command is going to write. Call `check` before any long work."""

    path: Path
    kind: FileKind

    @property
    def is_stream(self) -> bool:
        """Say whether the path is a pipe or a device, such as /dev/stdout, which is written to directly."""
        return self.path.is_fifo() or self.path.is_char_device() or self._is_descriptor

    @property
    def _is_descriptor(self) -> bool:
        """Say whether the path names an open file descriptor that the shell redirected to a file."""
        return self.path.parent in _DESCRIPTOR_FOLDERS and self.path.is_file()

    def check(self) -> None:
        """Raise an error if the file cannot be written, or if writing it would destroy something."""
        if self.is_stream:
            return
        target = self.path.resolve()
        if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
            raise InvalidInputError(f"cannot write {self.path}: its folder must exist, and be writable")
        if not target.exists():
            return
        if not self._may_replace(target):
            raise InvalidInputError(
                f"{self.path} exists, and is not {self.kind.name}; choose another name, or delete it first"
            )
        if not os.access(target, os.W_OK):
            raise InvalidInputError(f"{self.path} is write-protected; choose another name")

    def write(self, data: bytes) -> None:
        """Write the whole file at once."""
        with self.writing() as path, path.open("ab") as file:
            file.write(data)

    @contextmanager
    def writing(self, *, keeps_partial: bool = False, is_open_ended: bool = False) -> Iterator[Path]:
        """Yield the path to write to. The result takes the file's name when the block ends without error.

        With `keeps_partial`, what was written before an error or Ctrl-C is kept under a name beside it.
        An output that `is_open_ended`, as a live stream's is, grows under its own name unless there is an
        earlier file to protect, so that another program can follow it.
        """
        self.check()
        if self.is_stream:
            yield self.path
            return
        target = self.path.resolve()
        if is_open_ended and not target.exists():
            target.touch(_OWNER_ONLY, exist_ok=False)
            yield target
            return
        # The suffix stays last, because OpenCV and other libraries choose a format by it.
        descriptor, name = tempfile.mkstemp(self.path.suffix, f"{target.stem[:50]}.partial-", target.parent)
        partial = Path(name)
        try:
            yield partial
            os.fsync(descriptor)
            # Another program may have written a file of this name during a long run.
            self.check()
            partial.replace(target)
        except BaseException:
            if keeps_partial and partial.stat().st_size:
                say(f"{self.path} was not finished. What was done is in {partial}.")
            else:
                partial.unlink(missing_ok=True)
            raise
        finally:
            os.close(descriptor)

    def _may_replace(self, target: Path) -> bool:
        try:
            return target.is_file() and (not target.stat().st_size or self.kind.is_earlier_output(target))
        # Each library that reads a format has errors of its own, and all of them mean "not this kind".
        except Exception:
            return False


@dataclass(frozen=True)
class OutputFolder:
    """Stands for a folder that a command is going to fill. It replaces nothing but an empty folder."""

    path: Path

    def check(self) -> None:
        """Raise an error if the folder cannot be written, or if writing it would destroy something."""
        target = self.path.resolve()
        if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
            raise InvalidInputError(f"cannot write {self.path}: its parent must exist, and be writable")
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InvalidInputError(f"{self.path} exists, and is not an empty folder; choose another name")
        if target == Path.cwd() or target.is_mount():
            raise InvalidInputError(f"{self.path} is in use, and cannot be replaced; name a folder inside it")

    def write(self, files: Iterable[tuple[Path, bytes]]) -> None:
        """Write all files, each by its path in a subfolder. The folder appears whole or not at all."""
        self.check()
        target = self.path.resolve()
        partial = Path(tempfile.mkdtemp(prefix=f"{target.name[:50]}.partial-", dir=target.parent))
        try:
            for name, data in files:
                (partial / name).parent.mkdir(_OWNER_ONLY_FOLDER, exist_ok=True)
                (partial / name).touch(_OWNER_ONLY)
                (partial / name).write_bytes(data)
            # This fails, and replaces nothing, if another program has put a file there meanwhile.
            partial.rename(target)
        except BaseException:
            shutil.rmtree(partial)
            raise
