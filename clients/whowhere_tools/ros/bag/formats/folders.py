"""Finds the files that make up a bag."""

import re
from contextlib import suppress
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from whowhere.errors import InvalidInputError

METADATA = "metadata.yaml"
_SUFFIX_PATTERN = r"\.(bag|bag\.active|(mcap|db3)(\.zstd)?)$"
# The parts of a split bag are named like "hall_0.mcap". ROS 1 also puts the time before the number.
_NUMBER_LAST_PATTERN = r"[-\d]*_\d+"
# Newer releases of rosbag2 name them like "0_hall_2026_01_31-14_05_09.mcap".
_NUMBER_FIRST_PATTERN = r"(?P<number>\d+)_(?P<name>.*)_\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d"


def has_bag_name(path: Path) -> bool:
    """Say whether a file is named like one of a bag's files."""
    return bool(re.search(_SUFFIX_PATTERN, path.name, re.IGNORECASE)) or path.name == METADATA


def files_of(path: Path) -> list[Path]:
    """Return the files of a bag, which is given as one file, a folder, or the folder's `metadata.yaml`.

    A file that the metadata lists is returned even if it is missing, so that its loss can be reported.
    """
    if not (path.is_dir() or path.name == METADATA):
        return [path]
    folder = path if path.is_dir() else path.parent
    # The recorder writes this file last, so after a crash it is missing or empty.
    with suppress(OSError, YAMLError, LookupError, TypeError):
        names = YAML(typ="safe").load(folder / METADATA)["rosbag2_bagfile_information"]["relative_file_paths"]
        listed = [folder / Path(name).name for name in names]
        if any(file.exists() for file in listed):
            return listed
    files = sorted(file for file in folder.glob("[!.]*") if has_bag_name(file) and file.name != METADATA)
    if not files:
        raise InvalidInputError(f"{folder} cannot be read as a bag: it holds no .mcap, .db3 or .bag file")
    if not _are_one_bag([file.name for file in files]):
        names = ", ".join(file.name for file in files)
        raise InvalidInputError(f"{folder} cannot be read as a bag: it holds several, so choose one: {names}")
    return files


def _are_one_bag(names: list[str]) -> bool:
    """Say whether these are the names of one file, or of the parts of one split bag."""
    parts = [re.match(_NUMBER_FIRST_PATTERN + _SUFFIX_PATTERN, name) for name in names]
    if all(parts):
        # Each part has a time of its own, so only a repeated number shows two recordings under one name.
        numbers, bags = ({part[group] for part in parts if part} for group in ("number", "name"))
        return len(bags) == 1 and len(numbers) == len(names)
    return len({re.sub(_NUMBER_LAST_PATTERN + _SUFFIX_PATTERN, "", name) for name in names}) == 1
